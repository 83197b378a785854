//! Responses.

use std::convert::Infallible;
use std::fmt::Display;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::header::{
    ALLOW, CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use hyper::{Response, StatusCode};

/// A media type.
pub const JSON: &str = "application/json";
/// A media type.
pub const JSON_LINES: &str = "application/x-ndjson";

/// Bytes, at once or over time.
pub type Body = UnsyncBoxBody<Bytes, Infallible>;
/// A response.
pub type Reply = Response<Body>;

/// A 200. No browser will take its body for another type than this.
pub fn reply(media_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Response::new(Full::new(body.into()).boxed_unsync());
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    reply.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    reply
}

/// A 405, which names the methods that are `allowed`.
pub fn wrong_method(allowed: &'static str, reason: &str) -> Reply {
    let mut reply = Reply::from(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, reason));
    reply.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    reply
}

/// Why a request is not served. As a reply it is `{"error": …}`.
#[derive(Clone, Debug)]
pub struct Refusal(StatusCode, String);

impl Refusal {
    /// One with this status.
    pub fn new(status: StatusCode, reason: impl Display) -> Self {
        Self(status, reason.to_string())
    }

    /// A 400.
    pub fn bad(reason: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reason)
    }

    /// A 503, with `Retry-After`.
    pub fn busy(reason: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, reason)
    }

    /// Its status.
    pub fn status(&self) -> StatusCode {
        self.0
    }
}

impl From<Refusal> for Reply {
    fn from(Refusal(status, reason): Refusal) -> Self {
        let mut reply = reply(JSON, format!("{}\n", serde_json::json!({ "error": reason })));
        *reply.status_mut() = status;
        let advice = match status {
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        reply
            .headers_mut()
            .extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        reply
    }
}
