//! The options that both workers hand to librdkafka.

use std::collections::BTreeMap;

use brisa_runtime::Declaration;
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use serde::Deserialize;
use serde_json::Value;

/// With another value, one of these would break a guarantee.
const RESERVED: [(&str, &str); 9] = [
    ("bootstrap.servers", "use `brokers`"),
    ("metadata.broker.list", "use `brokers`"),
    ("group.id", "use `group`"),
    ("auto.offset.reset", "a topic is read from its first message"),
    ("enable.auto.commit", "offsets are committed after each checkpoint"),
    ("enable.auto.offset.store", "offsets are committed after each checkpoint"),
    ("enable.partition.eof", "a topic has no end"),
    ("delivery.report.only.error", "each delivery is awaited"),
    ("transactional.id", "output is at least once, without transactions"),
];

/// librdkafka's own, by name.
#[derive(Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Value>")]
pub(super) struct Settings(BTreeMap<String, String>);

impl TryFrom<BTreeMap<String, Value>> for Settings {
    type Error = String;

    fn try_from(table: BTreeMap<String, Value>) -> Result<Self, String> {
        let (mut settings, mut left) = (BTreeMap::new(), Vec::from_iter(table));
        while let Some((name, value)) = left.pop() {
            match value {
                // TOML makes tables of a name with dots and no quotes.
                Value::Object(inner) => left.extend(
                    inner.into_iter().map(|(rest, value)| (format!("{name}.{rest}"), value)),
                ),
                Value::String(text) => _ = settings.insert(name, text),
                Value::Array(_) => {
                    return Err(format!("`{name}` takes one text, with commas in it"));
                }
                other => _ = settings.insert(name, other.to_string()),
            }
        }
        if ["acks", "request.required.acks"]
            .iter()
            .any(|name| settings.get(*name).is_some_and(|acks| acks == "0"))
        {
            return Err("with `acks` at 0, records could be lost".to_owned());
        }
        match RESERVED.iter().find(|(name, _)| settings.contains_key(*name)) {
            Some((name, reason)) => Err(format!("`{name}` cannot be set: {reason}")),
            None => Ok(Self(settings)),
        }
    }
}

impl Settings {
    /// The user's settings go over `defaults`.
    pub fn config(&self, brokers: &str, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", brokers).set("client.id", "brisa");
        let own = self.0.iter().map(|(name, value)| (&**name, &**value));
        defaults.iter().copied().chain(own).for_each(|(name, value)| _ = config.set(name, value));
        config
    }

    pub fn check<W>(&self, brokers: &str, topic: &str, stage: &mut Declaration<W>) {
        for (name, value) in &self.0 {
            match ClientConfig::new().set(name, value).create_native_config() {
                // The error's own text has the value, which may be a password.
                Err(KafkaError::ClientConfig(_, reason, ..)) => stage.refuse("settings", reason),
                Err(_) => stage.refuse("settings", format_args!("`{name}` holds a NUL")),
                Ok(_) => {}
            }
        }
        if brokers.trim().is_empty() || brokers.contains(['@', '\0']) {
            let form = "write host:port, with commas between several; a login goes in `settings`";
            stage.refuse("brokers", form);
        }
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if !(1..=249).contains(&topic.len()) || !topic.bytes().all(is_allowed) {
            stage.refuse("topic", "a topic's name is 1 to 249 letters, digits, `.`, `_` and `-`");
        }
    }
}
