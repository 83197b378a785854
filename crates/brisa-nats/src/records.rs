//! Single messages: storing one on a condition, fetching it and deleting it. And plain ones, which no stream keeps.

use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::PublishMessage;
use base64::Engine;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Connection, Error};

const NO_MESSAGE: u32 = 10037;

/// A message that a stream holds.
pub struct Kept {
    /// Its number there.
    pub sequence: u64,
    /// When it was stored, in nanoseconds since 1970.
    pub stored_at: i64,
    /// Its body.
    pub payload: Bytes,
}

impl Connection {
    /// Gives its number. With `after`, it is stored only if the subject's last message has that number, or for 0 if there is
    /// none; otherwise this gives `None`.
    pub async fn store(
        &self,
        subject: &str,
        payload: Bytes,
        after: Option<u64>,
    ) -> Result<Option<u64>, Error> {
        self.check()?;
        let message = after.into_iter().fold(
            PublishMessage::build().payload(payload),
            PublishMessage::expected_last_subject_sequence,
        );
        match async { self.context.send_publish(subject.to_owned(), message).await?.await }.await {
            Ok(ack) => Ok(Some(ack.sequence)),
            Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => Ok(None),
            Err(error) => {
                Err(self.unavailable(format_args!("cannot publish to `{subject}`: {error}")))
            }
        }
    }

    /// The message with this number. The stream's leader gives it, so it is not stale.
    pub async fn fetch(&self, stream: &str, sequence: u64) -> Result<Option<Kept>, Error> {
        self.get(stream, json!({ "seq": sequence })).await
    }

    /// Likewise the last one of a subject.
    pub async fn fetch_last(&self, stream: &str, subject: &str) -> Result<Option<Kept>, Error> {
        self.get(stream, json!({ "last_by_subj": subject })).await
    }

    async fn get(&self, stream: &str, request: Value) -> Result<Option<Kept>, Error> {
        #[derive(Deserialize)]
        struct Message {
            seq: u64,
            time: Timestamp,
            #[serde(default)]
            data: String,
        }

        let reply = match self.call::<Value>(&format!("STREAM.MSG.GET.{stream}"), request).await {
            Err(Error::Refused(NO_MESSAGE, _)) => return Ok(None),
            reply => reply?,
        };
        let Message { seq, time, data } =
            Message::deserialize(&reply["message"]).map_err(|error| self.unavailable(error))?;
        let payload = base64::engine::general_purpose::STANDARD
            .decode(data)
            .map_err(|error| self.unavailable(error))?;
        Ok(Some(Kept {
            sequence: seq,
            stored_at: time.as_nanosecond() as i64,
            payload: payload.into(),
        }))
    }

    /// Deletes one message.
    pub async fn delete(&self, stream: &str, sequence: u64) -> Result<(), Error> {
        self.call::<Value>(
            &format!("STREAM.MSG.DELETE.{stream}"),
            json!({ "seq": sequence, "no_erase": true }),
        )
        .await
        .map(drop)
    }

    /// Sends a plain message to whoever listens just now.
    pub async fn announce(&self, subject: &str, payload: Bytes) -> Result<(), Error> {
        self.check()?;
        self.client
            .publish(subject.to_owned(), payload)
            .await
            .map_err(|error| self.unavailable(error))
    }

    /// The plain messages of a subject, from now on.
    pub async fn listen(
        &self,
        subject: &str,
    ) -> Result<impl Stream<Item = Bytes> + Unpin + use<>, Error> {
        let messages = self
            .client
            .subscribe(subject.to_owned())
            .await
            .map_err(|error| self.unavailable(error))?;
        Ok(messages.map(|message| message.payload))
    }
}
