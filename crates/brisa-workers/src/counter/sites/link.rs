//! What a replicated counter and its companions share, and what goes between sites.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use brisa_nats::{Connection, Publication, Server, token};
use brisa_record::RecordKey;
use brisa_runtime::{Error, Place, Result, Time};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::watch;

use crate::nats::{connected, trouble};

/// No more is on its way at a time than surely fits the outbox, so that a broker which is down never holds up the counter.
const MOST_WAITING_BYTES: usize = 1 << 20;
const NEWS_BYTES: usize = 128;
/// The stream keeps so many messages. A site that has missed more asks for all counts again.
const KEPT_MESSAGES: u32 = 10_000;

#[derive(Default)]
pub(super) struct Link {
    /// Set by `peers`, whose position holds it.
    pub author: OnceLock<Arc<str>>,
    /// How often all counts have been asked for.
    pub resends: watch::Sender<u64>,
    is_up: AtomicBool,
    waiting_bytes: AtomicUsize,
}

fn weight(key: &RecordKey) -> usize {
    NEWS_BYTES + key.values().map(|value| value.to_text().len()).sum::<usize>()
}

impl Link {
    pub fn of(place: &Place) -> Arc<Self> {
        place.lasting(Self::default)
    }

    pub fn is_up(&self) -> bool {
        self.is_up.load(Relaxed)
    }

    pub fn set_up(&self, is_up: bool) {
        self.is_up.store(is_up, Relaxed);
    }

    /// Gives the author, if there is room for news of this key.
    pub fn reserve(&self, key: &RecordKey) -> Option<Arc<str>> {
        let author = self
            .author
            .get()
            .filter(|_| self.is_up() && self.waiting_bytes.load(Relaxed) < MOST_WAITING_BYTES)?;
        self.waiting_bytes.fetch_add(weight(key), Relaxed);
        Some(author.clone())
    }

    /// What a restored outbox held was never reserved.
    pub fn release(&self, key: &RecordKey) {
        let _ = self
            .waiting_bytes
            .fetch_update(Relaxed, Relaxed, |bytes| Some(bytes.saturating_sub(weight(key))));
    }
}

/// As MessagePack, in a stream that all sites read.
#[derive(Serialize, Deserialize)]
pub(super) enum Message {
    Counts {
        author: Arc<str>,
        /// As its site has them, since a bound holds only if all agree.
        terms: String,
        counts: Vec<Count>,
    },
    Resend,
}

/// A key, the start of its period, the count's version, and the count.
pub(super) type Count = (RecordKey, Option<Time>, u64, Total);

/// Nearly all fit 64 bits, which MessagePack can shorten.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Total {
    Short(i64),
    Halves(i64, u64),
}

impl From<i128> for Total {
    fn from(total: i128) -> Self {
        total.try_into().map_or(Self::Halves((total >> 64) as i64, total as u64), Self::Short)
    }
}

impl From<Total> for i128 {
    fn from(total: Total) -> Self {
        match total {
            Total::Short(total) => total.into(),
            Total::Halves(high, low) => Self::from(high) << 64 | Self::from(low),
        }
    }
}

/// The options that the companions need.
#[derive(Clone)]
pub(super) struct Shared {
    pub server: Server,
    pub site: String,
    /// The options that all sites must agree on.
    pub terms: String,
}

/// A companion's way to the stage's stream.
pub(super) struct Channel {
    pub stream: String,
    subject: String,
    connection: Option<Connection>,
}

impl Channel {
    pub fn new(place: &Place) -> Self {
        let stage = token(place.host().expect("it is a companion"));
        Self {
            stream: format!("BRISA_SITES_{stage}"),
            subject: format!("brisa.sites.{stage}"),
            connection: None,
        }
    }

    /// Connects, and makes the stream if no site has yet.
    pub async fn open(&mut self, server: &Server) -> Result<Connection> {
        let connection = connected(&mut self.connection, server).await?;
        let config = json!({ "subjects": [self.subject], "max_msgs": KEPT_MESSAGES });
        connection.ensure_stream(&self.stream, config).await.map_err(trouble)?;
        Ok(connection.clone())
    }

    pub async fn send(&mut self, server: &Server, message: &Message) -> Result {
        let publication = Publication { payload: rmp_serde::to_vec(message)?.into(), id: None };
        let connection = connected(&mut self.connection, server).await?;
        let too_large = connection.publish(&self.subject, [publication]).await.map_err(trouble)?;
        too_large.into_iter().next().map_or(Ok(()), |(_, reason)| Err(Error::reject(reason)))
    }
}
