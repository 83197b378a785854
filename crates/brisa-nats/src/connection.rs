//! A connection: JetStream's API, and publishing.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::context::{ContextBuilder, PublishError, PublishErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::{self, ErrorCode};
use async_nats::{Client, Request, Subject};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Error;

const PATIENCE: Duration = Duration::from_secs(3);
const STREAM_NOT_FOUND: u32 = 10059;

/// It is cheap to clone.
#[derive(Clone)]
pub struct Connection {
    pub(crate) client: Client,
    pub(crate) context: jetstream::Context,
    name: Arc<str>,
}

/// A message to publish.
pub struct Publication {
    /// Its body.
    pub payload: Bytes,
    /// The stream drops one whose id it has had within its duplicate window.
    pub id: Option<String>,
}

impl Connection {
    /// How many to publish at a time, at most. Each must have its ack within 5 s.
    pub const MOST_IN_FLIGHT: usize = 4096;

    pub(crate) fn new(client: Client, name: String) -> Self {
        // Each publisher bounds itself. Under a shared bound, several could each hold a part of it and wait for the rest.
        let context = ContextBuilder::new().max_ack_inflight(1 << 24).build(client.clone());
        Self { context, client, name: name.into() }
    }

    pub(crate) fn unavailable(&self, what: impl std::fmt::Display) -> Error {
        Error::Unavailable(format!("{}: {what}", self.name))
    }

    /// Without this check, the client would hold whatever it is given until the server is back.
    pub fn check(&self) -> Result<(), Error> {
        (self.client.connection_state() == State::Connected)
            .then_some(())
            .ok_or_else(|| self.unavailable("the connection is lost"))
    }

    /// Calls `$JS.API.` and `path`.
    pub async fn call<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T, Error> {
        self.check()?;
        let request = Request::new().payload(body.to_string().into()).timeout(Some(PATIENCE));
        let sent = self.client.send_request(format!("$JS.API.{path}"), request).await;
        let reply = sent.map_err(|error| {
            self.unavailable(format_args!(
                "JetStream does not reply, and may not be enabled: {error}"
            ))
        })?;
        let reply: Value =
            serde_json::from_slice(&reply.payload).map_err(|error| self.unavailable(error))?;
        match (reply["error"]["err_code"].as_u64(), reply["error"]["description"].as_str()) {
            (code, Some(reason)) => Err(Error::Refused(
                code.unwrap_or(0) as u32,
                format!("{}: {path}: {reason}", self.name),
            )),
            _ => T::deserialize(reply).map_err(|error| self.unavailable(error)),
        }
    }

    /// Makes the stream with this config, unless there is one of its name.
    pub async fn ensure_stream(&self, name: &str, mut config: Value) -> Result<(), Error> {
        config["name"] = name.into();
        match self
            .call::<Value>(&format!("STREAM.INFO.{name}"), Value::Object(Default::default()))
            .await
        {
            Err(Error::Refused(STREAM_NOT_FOUND, _)) => {
                self.call::<Value>(&format!("STREAM.CREATE.{name}"), config).await.map(drop)
            }
            outcome => outcome.map(drop),
        }
    }

    /// Sends all, and then waits until a stream has stored each. Gives those that are too large, by their indexes.
    /// After an error any of them may have been stored.
    pub async fn publish(
        &self,
        subject: &str,
        all: impl IntoIterator<Item = Publication>,
    ) -> Result<Vec<(usize, String)>, Error> {
        self.check()?;
        let (subject, mut acks, mut too_large) = (Subject::from(subject), Vec::new(), Vec::new());
        for Publication { payload, id } in all {
            let message = id
                .into_iter()
                .fold(PublishMessage::build().payload(payload), PublishMessage::message_id);
            acks.push(self.context.send_publish(subject.clone(), message).await);
        }
        for (index, ack) in acks.into_iter().enumerate() {
            match async { ack?.await }.await {
                Ok(_) => {}
                Err(error) if is_too_large(&error) => {
                    too_large.push((index, format!("it is too large for {}: {error}", self.name)))
                }
                Err(error) if error.kind() == PublishErrorKind::StreamNotFound => {
                    return Err(
                        self.unavailable(format_args!("no stream takes the subject `{subject}`"))
                    );
                }
                Err(error) => {
                    return Err(
                        self.unavailable(format_args!("cannot publish to `{subject}`: {error}"))
                    );
                }
            }
        }
        Ok(too_large)
    }
}

fn is_too_large(error: &PublishError) -> bool {
    let refusal = error.source().and_then(|cause| cause.downcast_ref::<jetstream::Error>());
    error.kind() == PublishErrorKind::MaxPayloadExceeded
        || refusal.is_some_and(|refusal| {
            refusal.error_code() == ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM
        })
}
