//! Takes a request in, within the limits on size, time and memory.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use brisa_http::{Gate, Handler, JSON_LINES, Refusal, Reply, reply, wrong_method};
use brisa_record::Record;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::CONTENT_ENCODING;
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, StatusCode};
use parking_lot::RwLock;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;

use super::body;
use super::desk::{Client, Desk, Request, receipt};
use super::keys::Claim;
use crate::time_options::TimeField;

const MOST_BODY_BYTES: usize = 16 << 20;
/// Each `{` and each `,` counts, which bounds the records before any is made.
const MOST_OBJECTS: usize = 1_000_000;
const MOST_COMMAS: usize = 2_000_000;
const LONGEST_KEY: usize = 255;
/// For all requests in hand. Each is charged for two copies of its body, for each comma, and for each object, each name
/// of a new shape and itself.
const MEMORY: usize = 192 << 20;
const COMMA_BYTES: usize = 8;
const OBJECT_BYTES: usize = 128;
const BODY_TIME: Duration = Duration::from_secs(30);
/// How long a request waits for a topology that takes no more.
const QUEUE_TIME: Duration = Duration::from_secs(5);
/// And how much longer for its reply, once it has been taken.
const REPLY_TIME: Duration = Duration::from_secs(10);

/// What a reload may change.
pub(super) struct Rules {
    pub gate: Gate,
    pub time: Option<TimeField>,
    pub is_answered: bool,
}

pub(super) struct Endpoint {
    pub desk: Arc<Desk>,
    pub rules: RwLock<Arc<Rules>>,
    memory: Arc<Semaphore>,
}

/// A reply keeps its request's memory until the client has read it.
struct Charged(Bytes, #[expect(dead_code)] OwnedSemaphorePermit);

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn too_large(limit: &str) -> Refusal {
    Refusal::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format_args!("a body holds at most {limit}; send it in parts"),
    )
}

impl Endpoint {
    pub fn new(desk: Arc<Desk>, rules: Arc<Rules>) -> Self {
        Self { desk, rules: rules.into(), memory: Arc::new(Semaphore::new(MEMORY)) }
    }

    /// Whether it has no request in hand, and no reply unsent.
    pub fn is_idle(&self) -> bool {
        self.memory.available_permits() == MEMORY
    }

    fn grant(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Refusal> {
        let granted = self.memory.clone().try_acquire_many_owned(bytes as u32);
        granted.map_err(|_| {
            Refusal::busy("too many requests are in hand; nothing of this one was taken")
        })
    }

    /// Memory is granted as the bytes come, so a client that only announces them holds none.
    async fn read(
        &self,
        body: &mut Incoming,
        memory: &mut OwnedSemaphorePermit,
    ) -> Result<Bytes, Refusal> {
        let (mut parts, mut length) = (Vec::new(), 0);
        while length + body.size_hint().lower().min(u32::MAX.into()) as usize <= MOST_BODY_BYTES {
            let Some(frame) = body.frame().await else { return Ok(parts.into()) };
            let part = frame
                .map_err(|error| Refusal::bad(format_args!("cannot read the body: {error}")))?;
            let part = part.into_data().unwrap_or_default();
            memory.merge(self.grant(2 * part.len())?);
            length += part.len();
            parts.extend_from_slice(&part);
        }
        Err(too_large("16 MiB"))
    }

    fn unpack(
        &self,
        headers: &HeaderMap,
        bytes: Bytes,
        memory: &mut OwnedSemaphorePermit,
    ) -> Result<Bytes, Refusal> {
        match headers
            .get(CONTENT_ENCODING)
            .map(|name| name.as_bytes().to_ascii_lowercase())
            .as_deref()
        {
            None | Some(b"identity") => return Ok(bytes),
            Some(b"gzip" | b"x-gzip") => {}
            Some(_) => {
                return Err(Refusal::new(
                    StatusCode::UNSUPPORTED_MEDIA_TYPE,
                    "the only `Content-Encoding` is gzip",
                ));
            }
        }
        let (mut packed, mut plain) = (
            flate2::bufread::MultiGzDecoder::new(&bytes[..]).take(MOST_BODY_BYTES as u64 + 1),
            Vec::new(),
        );
        packed
            .read_to_end(&mut plain)
            .map_err(|error| Refusal::bad(format_args!("the body is not valid gzip: {error}")))?;
        if plain.len() > MOST_BODY_BYTES {
            return Err(too_large("16 MiB, once it is unpacked"));
        }
        memory.merge(self.grant(2 * plain.len())?);
        Ok(plain.into())
    }
}

fn key_of(headers: &HeaderMap) -> Result<Option<Arc<str>>, Refusal> {
    let Some(value) = headers.get("idempotency-key") else { return Ok(None) };
    let key = value.to_str().ok().filter(|key| (1..=LONGEST_KEY).contains(&key.len()));
    let refusal = || {
        Refusal::bad(format_args!("an `Idempotency-Key` is 1 to {LONGEST_KEY} characters of ASCII"))
    };
    key.map(|key| Some(key.into())).ok_or_else(refusal)
}

impl Handler for Endpoint {
    async fn handle(&self, head: &Parts, body: &mut Incoming) -> Result<Reply, Refusal> {
        let rules = self.rules.read().clone();
        rules.gate.check(&head.headers)?;
        if head.uri.path() != "/" {
            return Err(Refusal::new(StatusCode::NOT_FOUND, "records are POSTed to `/`"));
        } else if head.method != Method::POST {
            return Ok(wrong_method("POST", "records are POSTed here"));
        }
        let (key, mut memory) = (key_of(&head.headers)?, self.grant(OBJECT_BYTES)?);
        let too_slow = |_| {
            Refusal::new(
                StatusCode::REQUEST_TIMEOUT,
                format_args!("the body took over {BODY_TIME:?} to come"),
            )
        };
        let bytes = timeout(BODY_TIME, self.read(body, &mut memory)).await.map_err(too_slow)??;
        let bytes = self.unpack(&head.headers, bytes, &mut memory)?;
        let [objects, commas] = [b'{', b','].map(|byte| memchr::memchr_iter(byte, &bytes).count());
        if objects > MOST_OBJECTS || commas > MOST_COMMAS {
            return Err(too_large("a million objects, and two million commas"));
        }
        memory.merge(self.grant(objects * OBJECT_BYTES + commas * COMMA_BYTES)?);
        let decoded = body::decode(&bytes, rules.time.as_ref()).map_err(Refusal::bad)?;
        let names: usize =
            Record::one_of_each_shape(&decoded.records).map(|record| record.fields().count()).sum();
        // With more than there is, it could never be taken.
        memory.merge(self.grant((names * OBJECT_BYTES).min(MEMORY - memory.num_permits()))?);
        if decoded.records.is_empty() {
            return Ok(reply(
                JSON_LINES,
                if rules.is_answered { Bytes::new() } else { receipt(0) },
            ));
        }
        let claim = key.map(|key| Claim { key, checksum: crc32fast::hash(&decoded.text) });
        let (sender, mut outcome) = oneshot::channel();
        let number = self.desk.submit(Request {
            decoded,
            claim,
            client: Some(Client { reply: sender, memory }),
        })?;
        let outcome = match timeout(QUEUE_TIME, &mut outcome).await {
            Ok(outcome) => outcome,
            Err(_) if self.desk.withdraw(number) => {
                return Err(Refusal::busy(
                    "the topology is backed up; nothing of this request was taken",
                ));
            }
            Err(_) => timeout(REPLY_TIME, outcome).await.map_err(|_| {
                Refusal::new(StatusCode::GATEWAY_TIMEOUT, "this request was taken, and the topology is too backed up to reply; repeat it with the same `Idempotency-Key`")
            })?,
        };
        let cut_off = |_| {
            Refusal::new(
                StatusCode::INTERNAL_SERVER_ERROR,
                "the run has ended, and this request may or may not count",
            )
        };
        let (text, memory) = outcome.map_err(cut_off)??;
        Ok(reply(JSON_LINES, Bytes::from_owner(Charged(text, memory))))
    }
}
