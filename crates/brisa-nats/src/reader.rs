//! Reads a stream in order, from a bookmark.
//!
//! The server keeps no position for us, and is sent no ack. Its consumer is a throwaway, made again from the bookmark
//! whenever anything is in doubt.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use async_nats::{Message, StatusCode, Subject, Subscriber};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use crate::{Connection, Error};

/// Two pulls of this many messages and bytes are out at a time.
const PULL: (usize, usize) = (2048, 8 << 20);
/// The server ends a pull after this, so a wait that is much longer means that it is not there.
const EXPIRY: Duration = Duration::from_millis(300);
const SILENCE: Duration = Duration::from_millis(600);
const MOST_SILENCES: u32 = 4;
/// The server drops a consumer that has had no pull for this long.
const ABANDONED: Duration = Duration::from_secs(30);
/// Around an election, a replica that lags may answer for a stream. So one seems to have lost its end only after this.
const CATCHING_UP: Duration = Duration::from_secs(20);

/// The last message that was read. The default is before the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    /// 0 if only its time tells where it was.
    pub sequence: u64,
    /// When the stream stored it, in nanoseconds since 1970.
    pub stored_at: i64,
}

/// What a reader has come to.
pub enum Event {
    /// The reader's bookmark is now this message's.
    Message {
        /// What it was published to.
        subject: Subject,
        /// Its body.
        payload: Bytes,
    },
    /// The stream has dropped the messages with these numbers.
    Lost(Range<u64>),
    /// It has been made anew, or has lost its end, so its numbers stand for other messages. Reading goes on with those
    /// that it stored after the bookmark's time.
    Replaced,
}

/// One stream's messages.
pub struct Reader {
    connection: Connection,
    stream: String,
    subject: Option<String>,
    wants_bodies: bool,
    bookmark: Bookmark,
    consumer: Option<Consumer>,
    /// Each with the bookmark after it.
    ready: VecDeque<(Event, Bookmark)>,
    is_caught_up: bool,
    /// Since when the stream has not had the bookmark.
    doubted_since: Option<Instant>,
}

struct Consumer {
    name: String,
    inbox: String,
    messages: Subscriber,
    /// How many it has delivered, and how many more it has been asked for.
    delivered: u64,
    credit: usize,
    silences: u32,
}

/// What the reply subject of a delivery tells.
struct Delivery {
    bookmark: Bookmark,
    number: u64,
    pending: u64,
}

impl Delivery {
    /// `$JS.ACK.STREAM.CONSUMER.TRIES.SEQUENCE.NUMBER.TIME.PENDING`. Newer servers may put a domain and an account before
    /// the stream, and further words at the end.
    fn of(reply: &str) -> Option<Self> {
        let skipped = if reply.bytes().filter(|byte| *byte == b'.').count() == 8 { 5 } else { 7 };
        let mut numbers = reply.split('.').skip(skipped).map(|word| word.parse::<u64>().ok());
        let [sequence, number, time, pending] = [(); 4].map(|()| numbers.next().flatten());
        Some(Self {
            bookmark: Bookmark { sequence: sequence?, stored_at: time? as i64 },
            number: number?,
            pending: pending?,
        })
    }
}

impl Reader {
    /// It asks the server for nothing yet.
    pub fn new(connection: Connection, stream: &str, bookmark: Bookmark) -> Self {
        Self {
            connection,
            stream: stream.to_owned(),
            subject: None,
            wants_bodies: true,
            bookmark,
            consumer: None,
            ready: VecDeque::new(),
            is_caught_up: false,
            doubted_since: None,
        }
    }

    /// Has the server send only one subject's messages. Then nothing tells of any that are lost.
    #[must_use]
    pub fn of_subject(mut self, subject: &str) -> Self {
        self.subject = Some(subject.to_owned());
        self
    }

    /// Has the server leave each message's body out.
    #[must_use]
    pub fn without_bodies(mut self) -> Self {
        self.wants_bodies = false;
        self
    }

    /// Where the events that it has given lead to.
    pub fn bookmark(&self) -> Bookmark {
        self.bookmark
    }

    /// Whether the server has said just now that it has no more.
    pub fn is_caught_up(&self) -> bool {
        self.is_caught_up && self.ready.is_empty()
    }

    /// Waits a moment for the server, unless there is an event to [take](Self::take). After an error it can be called again.
    pub async fn wait(&mut self) -> Result<(), Error> {
        if !self.ready.is_empty() {
            return Ok(());
        }
        let outcome = self.receive().await;
        if outcome.is_err() {
            self.abandon();
        }
        outcome
    }

    /// The next event, if it has come.
    pub fn take(&mut self) -> Option<Event> {
        while self.ready.is_empty() {
            let message = self.consumer.as_mut()?.messages.next().now_or_never()??;
            self.accept(message);
        }
        let event;
        (event, self.bookmark) = self.ready.pop_front()?;
        Some(event)
    }

    async fn receive(&mut self) -> Result<(), Error> {
        self.connection.check()?;
        let Some(consumer) = &mut self.consumer else { return self.open().await };
        let client = &self.connection.client;
        while consumer.credit <= PULL.0 {
            let pull = json!({ "batch": PULL.0, "max_bytes": PULL.1.max(2 * client.max_payload()), "expires": EXPIRY.as_nanos() });
            let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{}", self.stream, consumer.name);
            let sent = client
                .publish_with_reply(subject, consumer.inbox.clone(), pull.to_string().into())
                .await;
            sent.map_err(|error| self.connection.unavailable(error))?;
            consumer.credit += PULL.0;
        }
        match timeout(SILENCE, consumer.messages.next()).await {
            Ok(Some(message)) => self.accept(message),
            Err(_) if consumer.silences < MOST_SILENCES => {
                (consumer.silences, self.is_caught_up) = (consumer.silences + 1, false)
            }
            _ => {
                return Err(self
                    .connection
                    .unavailable(format_args!("stream `{}` does not reply", self.stream)));
            }
        }
        Ok(())
    }

    /// Nothing is ready when this is called, so the bookmark is that of the last delivery.
    fn accept(&mut self, message: Message) {
        let consumer = self.consumer.as_mut().expect("it has brought this");
        consumer.silences = 0;
        if let Some(status) = message.status {
            let unused = message
                .headers
                .as_ref()
                .and_then(|headers| headers.get("Nats-Pending-Messages")?.as_str().parse().ok());
            // A pull that has brought nothing shows that there is no more.
            self.is_caught_up =
                status == StatusCode::TIMEOUT && (self.is_caught_up || unused == Some(PULL.0));
            match unused {
                Some(unused) => consumer.credit = consumer.credit.saturating_sub(unused),
                None if status == StatusCode::TIMEOUT => consumer.credit = 0,
                None => self.abandon(),
            }
            return;
        }
        let delivery = message.reply.as_deref().and_then(Delivery::of);
        let Some(Delivery { bookmark, pending, .. }) =
            delivery.filter(|delivery| delivery.number == consumer.delivered + 1)
        else {
            return self.abandon();
        };
        (consumer.delivered, consumer.credit) =
            (consumer.delivered + 1, consumer.credit.saturating_sub(1));
        self.is_caught_up = pending == 0;
        // A consumer on a replica that lags begins where that ends.
        if bookmark.sequence <= self.bookmark.sequence {
            return;
        } else if self.bookmark.sequence > 0 {
            self.lose_up_to(bookmark.sequence);
        }
        self.ready.push_back((
            Event::Message { subject: message.subject, payload: message.payload },
            bookmark,
        ));
    }

    fn lose_up_to(&mut self, next: u64) {
        let lost = self.bookmark.sequence + 1..next;
        if !lost.is_empty() && self.subject.is_none() {
            self.ready
                .push_back((Event::Lost(lost), Bookmark { sequence: next - 1, ..self.bookmark }));
        }
    }

    /// The server is told if it can be, so that a limit on its consumers is not used up.
    fn abandon(&mut self) {
        self.is_caught_up = false;
        let runtime = tokio::runtime::Handle::try_current().ok();
        if let Some((consumer, runtime)) = self.consumer.take().zip(runtime) {
            let (client, subject) = (
                self.connection.client.clone(),
                format!("$JS.API.CONSUMER.DELETE.{}.{}", self.stream, consumer.name),
            );
            runtime.spawn(timeout(
                SILENCE,
                async move { client.request(subject, Bytes::new()).await },
            ));
        }
    }

    /// If the bookmark does not hold, it makes that an event instead.
    async fn open(&mut self) -> Result<(), Error> {
        let (stream, Bookmark { sequence, stored_at }) = (self.stream.clone(), self.bookmark);
        let info: Value = self.connection.call(&format!("STREAM.INFO.{stream}"), json!({})).await?;
        if info["config"]["retention"] != "limits" {
            return Err(Error::Misconfigured(format!(
                "stream `{stream}` drops a message once it is delivered, so a restart could not read that again; give it `limits` retention"
            )));
        }
        let is_replicated = info["config"]["num_replicas"].as_u64() > Some(1);
        if is_replicated && info["cluster"]["leader"].as_str().is_none_or(str::is_empty) {
            self.doubted_since = None;
            return Err(self
                .connection
                .unavailable(format_args!("stream `{stream}` has no leader")));
        }
        let [first, last] =
            ["first_seq", "last_seq"].map(|name| info["state"][name].as_u64().unwrap_or(0));
        if sequence > 0 {
            if last < sequence
                || self
                    .connection
                    .fetch(&stream, sequence)
                    .await?
                    .is_some_and(|kept| kept.stored_at != stored_at)
            {
                if is_replicated
                    && self.doubted_since.get_or_insert_with(Instant::now).elapsed() < CATCHING_UP
                {
                    return Err(self.connection.unavailable(format_args!(
                        "stream `{stream}` lacks message {sequence}, which was read"
                    )));
                }
                self.ready.push_back((Event::Replaced, Bookmark { sequence: 0, stored_at }));
            } else {
                self.lose_up_to(first);
            }
            self.doubted_since = None;
            if !self.ready.is_empty() {
                return Ok(());
            }
        }
        let mut config = match (sequence, Timestamp::from_nanosecond(i128::from(stored_at) + 1)) {
            (0, Ok(after)) if stored_at > 0 => {
                json!({ "deliver_policy": "by_start_time", "opt_start_time": after })
            }
            _ => json!({ "deliver_policy": "by_start_sequence", "opt_start_seq": sequence + 1 }),
        };
        for (name, value) in [
            ("ack_policy", json!("none")),
            ("headers_only", json!(!self.wants_bodies)),
            ("mem_storage", json!(true)),
            ("num_replicas", json!(1)),
            ("inactive_threshold", json!(ABANDONED.as_nanos())),
        ] {
            config[name] = value;
        }
        self.subject.iter().for_each(|subject| config["filter_subject"] = subject.as_str().into());
        let made: Value = self
            .connection
            .call(
                &format!("CONSUMER.CREATE.{stream}"),
                json!({ "stream_name": stream, "config": config }),
            )
            .await?;
        let inbox = self.connection.client.new_inbox();
        let messages = self
            .connection
            .client
            .subscribe(inbox.clone())
            .await
            .map_err(|error| self.connection.unavailable(error))?;
        let name = made["name"].as_str().unwrap_or_default().to_owned();
        self.is_caught_up = made["num_pending"] == 0;
        self.consumer =
            Some(Consumer { name, inbox, messages, delivered: 0, credit: 0, silences: 0 });
        Ok(())
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.abandon();
    }
}
