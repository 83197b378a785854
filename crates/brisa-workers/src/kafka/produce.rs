use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use brisa_record::{Field, Record};
use brisa_runtime::{Declaration, Error, Items, Place, Result, Sink};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord, Producer};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::client::Troubles;
use super::settings::Settings;

/// With no message delivered for this long, the brokers are shown as down.
const PATIENCE: Duration = Duration::from_secs(2);

const DEFAULTS: [(&str, &str); 3] = [
    // So the client's own retries neither repeat nor reorder messages, and all replicas acknowledge.
    ("enable.idempotence", "true"),
    ("message.timeout.ms", "0"),
    // As Java's clients do.
    ("partitioner", "murmur2_random"),
];

/// Sends each record as JSON to a Kafka topic, once a checkpoint holds it.
///
/// Each arrives at least once. A repeat has the same `brisa-id` header.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Produce {
    /// Such as "localhost:9092", or several with commas between them.
    brokers: String,
    /// It is waited for if there is none yet.
    topic: String,
    /// The field whose text is each message's key, which picks its partition. Where it is missing, the key is null.
    key_field: Option<String>,
    /// librdkafka's own, such as { "compression.type" = "zstd" }.
    #[serde(default)]
    #[schemars(with = "Option<BTreeMap<String, Value>>")]
    settings: Settings,
    #[serde(skip)]
    troubles: Troubles,
    #[serde(skip)]
    producer: Option<FutureProducer<Troubles>>,
    #[serde(skip)]
    batch: Progress,
}

/// The client goes on trying between calls, so a retry of a batch takes up where the last try left off. Records go by
/// their index in it.
#[derive(Default)]
struct Progress {
    /// The id of the first record.
    id: String,
    unsent: VecDeque<usize>,
    in_flight: VecDeque<(usize, DeliveryFuture)>,
    /// A broker refuses a whole batch for one message's sake, or for its size. So these are sent again one at a time.
    suspects: VecDeque<usize>,
    is_one_by_one: bool,
    refused: Vec<(usize, Code)>,
}

/// Whether the fault is in the message, so that sending it again is of no use.
fn refusal(error: &KafkaError) -> Option<Code> {
    error
        .rdkafka_error_code()
        .filter(|code| matches!(code, Code::MessageSizeTooLarge | Code::InvalidRecord))
}

impl Produce {
    fn connect(&mut self) -> Result {
        self.producer =
            Some(self.troubles.client(&self.settings.config(&self.brokers, &DEFAULTS))?);
        Ok(())
    }

    fn trouble(&self, cause: impl std::fmt::Display) -> Error {
        self.troubles.explain(format_args!("cannot write to topic `{}`: {cause}", self.topic))
    }

    /// Hands records to the client until its queue is full.
    fn send(&mut self, items: &Items<'_, Record>) -> Result {
        let producer = self.producer.as_ref().expect("`start` runs first");
        let (key_field, mut json) = (self.key_field.as_deref().map(Field::new), Vec::new());
        while let Some(&index) = self.batch.unsent.front() {
            json.clear();
            items[index].write_json(&mut json);
            let key = key_field.as_ref().and_then(|field| field.get(&items[index]));
            let key = key.filter(|key| !key.is_null()).map(|key| key.to_text());
            let id = Header { key: "brisa-id", value: Some(&items.id(index)) };
            let message = FutureRecord::to(&self.topic)
                .payload(&json)
                .headers(OwnedHeaders::new().insert(id));
            match producer.send_result(FutureRecord { key: key.as_deref(), ..message }) {
                Ok(delivery) => self.batch.in_flight.push_back((index, delivery)),
                Err((error, _)) => match refusal(&error) {
                    Some(code) => self.batch.refused.push((index, code)),
                    None if self.batch.in_flight.is_empty() => return Err(self.trouble(error)),
                    None => break,
                },
            }
            self.batch.unsent.pop_front();
        }
        Ok(())
    }

    /// Awaits what is in flight. What has failed is to be sent again.
    async fn settle(&mut self) -> Result {
        let mut failure = None;
        while let Some((index, delivery)) = self.batch.in_flight.front_mut() {
            let Ok(outcome) = tokio::time::timeout(PATIENCE, delivery).await else {
                return Err(self.trouble("no broker has taken it"));
            };
            match outcome.map_or(Err(KafkaError::Canceled), |sent| sent.map_err(|(error, _)| error))
            {
                Ok(_) => self.troubles.all_is_well(),
                Err(error) => match refusal(&error) {
                    Some(code) if self.batch.is_one_by_one => {
                        self.batch.refused.push((*index, code))
                    }
                    Some(_) => self.batch.suspects.push_back(*index),
                    None => {
                        self.batch.unsent.push_back(*index);
                        failure = Some(error);
                    }
                },
            }
            self.batch.in_flight.pop_front();
        }
        failure.map_or(Ok(()), |error| Err(self.trouble(error)))
    }
}

impl Sink for Produce {
    type In = Record;
    type Position = ();

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.outbox();
        stage.portable();
        self.settings.check(&self.brokers, &self.topic, stage);
        self.key_field.iter().for_each(|name| stage.needs_field("key_field", name));
    }

    async fn start(&mut self, (): &mut (), _: &Place) -> Result {
        self.connect()
    }

    async fn write(&mut self, items: &Items<'_, Record>, (): &mut ()) -> Result {
        if self.batch.id != items.id(0) {
            self.batch = Progress {
                id: items.id(0),
                unsent: (0..items.len()).collect(),
                ..Progress::default()
            };
        }
        self.settle().await?;
        // An idempotent client that has lost track of its sequence takes no more.
        if self.producer.as_ref().is_some_and(|producer| producer.client().fatal_error().is_some())
        {
            self.connect()?;
        }
        while !(self.batch.unsent.is_empty() && self.batch.suspects.is_empty()) {
            if self.batch.unsent.is_empty() {
                self.batch.is_one_by_one = true;
                self.batch.unsent.extend(self.batch.suspects.pop_front());
            }
            self.batch.unsent.make_contiguous().sort_unstable();
            self.send(items)?;
            self.settle().await?;
        }
        for (index, code) in self.batch.refused.drain(..) {
            items.reject(index, format_args!("topic `{}` has refused it: {code}", self.topic));
        }
        Ok(())
    }
}
