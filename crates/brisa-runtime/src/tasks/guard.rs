//! Calls a user's code, and turns its panic into a value.

use std::cell::Cell;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::sync::Once;
use std::task::Poll;

use super::{Blame, Failure};
use crate::api::{Error, Result, Severity};

/// What a user's callback gave in place of a result.
pub(crate) enum Trouble {
    Error(Error),
    Panic(String),
}

impl Trouble {
    pub fn is_retry(&self) -> bool {
        matches!(self, Self::Error(error) if error.is_retry())
    }

    /// Whether the item in hand becomes a dead letter.
    pub fn refuses_item(&self) -> bool {
        !matches!(self, Self::Error(error) if error.severity() != Severity::Reject)
    }

    /// For a callback that has no item to give up and cannot be restarted.
    pub fn fatal_in(self, callback: &str) -> Self {
        match self.refuses_item() {
            true => Self::Error(Error::fatal(format!("in {callback}: {self}"))),
            false => self,
        }
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error(error) => error.fmt(f),
            Self::Panic(message) => f.write_str(message),
        }
    }
}

impl From<Trouble> for Failure {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Panic(message) => Self::Panic { message, blame: Blame::Worker },
            Trouble::Error(error) => Self::Fatal(error.to_string()),
        }
    }
}

thread_local! {
    static GUARDED: Cell<bool> = const { Cell::new(false) };
    static LOCATION: Cell<Option<String>> = const { Cell::new(None) };
}

#[inline(always)]
pub(crate) fn guard<T>(callback: impl FnOnce() -> Result<T>) -> std::result::Result<T, Trouble> {
    let was_guarded = GUARDED.replace(true);
    // The worker's struct is dropped after a panic, and its state is promised to stand as it is.
    let outcome = panic::catch_unwind(AssertUnwindSafe(callback));
    GUARDED.set(was_guarded);
    outcome.map_err(describe)?.map_err(Trouble::Error)
}

pub(super) async fn guard_async<T>(
    callback: impl Future<Output = Result<T>>,
) -> std::result::Result<T, Trouble> {
    let mut callback = pin!(callback);
    std::future::poll_fn(|context| match guard(|| Ok(callback.as_mut().poll(context))) {
        Ok(poll) => poll.map_err(Trouble::Error),
        Err(panic) => Poll::Ready(Err(panic)),
    })
    .await
}

#[cold]
fn describe(payload: Box<dyn std::any::Any + Send>) -> Trouble {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let message = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    let location = LOCATION.take().map(|at| format!(" at {at}")).unwrap_or_default();
    Trouble::Panic(format!("panicked{location}: {message}"))
}

/// A worker's panic is reported with its dead letter, so it is not printed as well, unless
/// `RUST_BACKTRACE` asks for that. Every other panic goes to the hook that was there before.
pub(crate) fn hush_guarded_panics() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let wants_backtrace = std::env::var_os("RUST_BACKTRACE").is_some_and(|value| value != "0");
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if GUARDED.get() {
                LOCATION.set(panic.location().map(ToString::to_string));
            }
            if !GUARDED.get() || wants_backtrace {
                previous(panic);
            }
        }));
    });
}
