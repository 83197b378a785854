//! How a worker says that something went wrong, and what should happen next.

use std::fmt;
use std::time::Duration;

/// What a worker's callbacks return.
pub type Result<T = ()> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    Reject,
    /// With the least pause before it.
    Retry(Duration),
    Fatal,
    OutputClosed,
}

/// A rejected item, a request to try again, or the end of the run.
///
/// `?` turns any standard error into [`reject`](Self::reject). Where there is no item to reject
/// (in a generator, a sink, `start` or `finish`) that is [`fatal`](Self::fatal).
#[derive(Debug)]
pub struct Error(Box<(Severity, String)>);

impl Error {
    #[cold]
    fn new(severity: Severity, reason: impl fmt::Display) -> Self {
        Self(Box::new((severity, reason.to_string())))
    }

    /// The item becomes a dead letter, and the run goes on.
    pub fn reject(reason: impl fmt::Display) -> Self {
        Self::new(Severity::Reject, reason)
    }

    /// The same call is made again after a pause, which doubles from 10 ms to 5 s.
    pub fn retry(reason: impl fmt::Display) -> Self {
        Self::retry_after(Duration::ZERO, reason)
    }

    /// Like [`retry`](Self::retry), with a pause of at least this.
    pub fn retry_after(pause: Duration, reason: impl fmt::Display) -> Self {
        Self::new(Severity::Retry(pause), reason)
    }

    /// The run fails.
    pub fn fatal(reason: impl fmt::Display) -> Self {
        Self::new(Severity::Fatal, reason)
    }

    /// A sink's reader has gone, as `head` does. The run stops, and has not failed.
    pub fn output_closed() -> Self {
        Self::new(Severity::OutputClosed, "the output was closed")
    }

    /// Whether this came from [`retry`](Self::retry).
    pub fn is_retry(&self) -> bool {
        matches!(self.severity(), Severity::Retry(_))
    }

    /// Whether this came from [`fatal`](Self::fatal).
    pub fn is_fatal(&self) -> bool {
        self.severity() == Severity::Fatal
    }

    pub(crate) fn severity(&self) -> Severity {
        self.0.0
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        let mut reason = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            reason = format!("{reason}: {cause}");
        }
        Self::reject(reason)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}
