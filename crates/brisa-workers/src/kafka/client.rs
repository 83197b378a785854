//! Makes librdkafka's clients, and keeps the reasons that they give for their troubles.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use brisa_runtime::{Error, Result};
use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext, TopicPartitionList};

/// A call that fails says only that it has timed out. The cause comes here, as an event.
#[derive(Clone, Default)]
pub(super) struct Troubles(Arc<Heard>);

#[derive(Default)]
struct Heard {
    latest: Mutex<Option<(Code, String)>>,
    has_worked: AtomicBool,
    commit_has_failed: AtomicBool,
    has_warned: AtomicBool,
}

impl Troubles {
    pub fn client<C: FromClientConfigAndContext<Self>>(&self, config: &ClientConfig) -> Result<C> {
        config.create_with_context(self.clone()).map_err(Error::fatal)
    }

    pub fn all_is_well(&self) {
        self.0.has_worked.store(true, Relaxed);
        *self.0.latest.lock() = None;
    }

    /// Brokers that are down are waited for. A login or a certificate that has never worked is a mistake.
    pub fn explain(&self, failure: impl Display) -> Error {
        match &*self.0.latest.lock() {
            Some((Code::Authentication | Code::SSL, reason))
                if !self.0.has_worked.load(Relaxed) =>
            {
                Error::fatal(reason)
            }
            Some((_, reason)) => Error::retry(format_args!("{failure}: {reason}")),
            None => Error::retry(failure),
        }
    }

    /// Whether one has since the last call.
    pub fn commit_has_failed(&self) -> bool {
        self.0.commit_has_failed.swap(false, Relaxed)
    }
}

impl ClientContext for Troubles {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka: {facility} {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // That one only sums up the others.
        if let Some(code) = error.rdkafka_error_code().filter(|code| *code != Code::AllBrokersDown)
        {
            *self.0.latest.lock() = Some((code, reason.to_owned()));
        }
    }
}

impl ConsumerContext for Troubles {
    fn commit_callback(&self, outcome: KafkaResult<()>, _: &TopicPartitionList) {
        let Err(error) = outcome else { return };
        self.0.commit_has_failed.store(true, Relaxed);
        if !self.0.has_warned.swap(true, Relaxed) {
            tracing::warn!("the Kafka group's offsets are behind the checkpoint's: {error}");
        }
    }
}
