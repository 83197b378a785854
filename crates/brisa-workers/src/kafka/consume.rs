use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use brisa_record::Record;
use brisa_runtime::{Commit, Declaration, Emitter, Error, Flow, Generator, Place, Result};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::clerk::{Bookmark, Clerk};
use super::reader::Reader;
use super::settings::Settings;
use crate::messages::{MessageFormat, Messages};
use crate::time_options::TimeOptions;

/// Reads every partition of a Kafka topic from its first message. Each counts exactly once.
///
/// Emits a record for each message. One with a null value is skipped, and the summary counts those. Messages that the
/// topic has dropped unread make a dead letter that says which.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Consume {
    /// Such as "localhost:9092", or several with commas between them.
    brokers: String,
    /// It is waited for if there is none yet.
    topic: String,
    /// The consumer group that is told the offsets after each checkpoint, for watching the lag. They are never read
    /// back. By default "brisa-STAGE".
    group: Option<String>,
    /// "json" for one object in each message, or "text", which gives `{line}`.
    #[serde(default)]
    format: MessageFormat,
    /// Puts each message's key, as text, in a field of this name.
    key_field: Option<String>,
    /// librdkafka's own, such as { "security.protocol" = "ssl" }.
    #[serde(default)]
    #[schemars(with = "Option<BTreeMap<String, Value>>")]
    settings: Settings,
    /// The field that holds each record's time. Without it, that is the message's timestamp.
    time: Option<String>,
    /// "s", "ms", "us", "ns" or a strftime pattern. By default RFC 3339 and its relatives are read, and epoch
    /// numbers whose unit follows from their size.
    time_format: Option<String>,
    /// Where times without an offset are, such as "Europe/Oslo". By default UTC.
    timezone: Option<String>,
    /// How far out of order the times within a partition may be. The watermark follows the slowest partition, that far
    /// behind. By default "1s".
    #[schemars(with = "Option<String>")]
    max_delay: Option<Duration>,
    /// A record whose time is more than this past the present is a dead letter. By default "1h".
    #[schemars(with = "Option<String>")]
    max_ahead: Option<Duration>,
    #[serde(skip)]
    reader: Option<Reader>,
}

/// The last checkpoint comes after the generator is gone.
fn clerk_of(place: &Place) -> Arc<Mutex<Option<Arc<Clerk>>>> {
    place.lasting(Mutex::default)
}

impl Consume {
    fn time_options(&self) -> TimeOptions<'_> {
        TimeOptions {
            time: self.time.as_deref(),
            time_format: self.time_format.as_deref(),
            timezone: self.timezone.as_deref(),
            max_ahead: self.max_ahead,
        }
    }
}

impl Generator for Consume {
    type Out = Record;
    /// By partition.
    type Position = Vec<Bookmark>;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.portable();
        stage.state_depends_on("topic", &self.topic);
        self.settings.check(&self.brokers, &self.topic, stage);
        self.time_options().declare_endless(self.max_delay, stage);
        if self.group.as_ref().is_some_and(|group| group.is_empty() || group.contains('\0')) {
            stage.refuse("group", "it is not a name");
        }
    }

    async fn start(&mut self, _: &Self::Position, place: &Place) -> Result {
        let time = self.time_options().field().map_err(|(_, reason)| Error::fatal(reason))?;
        let group = self.group.clone().unwrap_or_else(|| format!("brisa-{}", place.stage()));
        let defaults = [
            ("group.id", &*group),
            ("enable.auto.commit", "false"),
            ("auto.offset.reset", "error"),
            // By default a client whose queue has filled fetches nothing for a second.
            ("fetch.queue.backoff.ms", "10"),
        ];
        let config = self.settings.config(&self.brokers, &defaults);
        let clerk = Arc::new(Clerk::start(&config, &self.topic)?);
        let former = clerk_of(place).lock().replace(clerk.clone());
        tokio::task::spawn_blocking(|| drop(former));
        let messages = Messages::new(self.format, time);
        self.reader =
            Some(Reader::new(&config, &self.topic, clerk, messages, self.key_field.clone())?);
        Ok(())
    }

    async fn generate(
        &mut self,
        position: &mut Self::Position,
        out: &mut Emitter<Record>,
    ) -> Result<Flow> {
        self.reader
            .as_mut()
            .expect("`start` runs first")
            .read(position, out)
            .await
            .map(|()| Flow::More)
    }

    fn checkpoint(position: &Self::Position, place: &Place, commit: &mut Commit) {
        let (clerk, position) = (clerk_of(place).lock().clone(), position.clone());
        commit.after(move || _ = clerk.inspect(|clerk| clerk.commit(position)));
    }
}
