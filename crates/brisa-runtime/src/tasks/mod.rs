//! What a worker's actor runs: one loop for each of the four traits.
//!
//! A task and its [`Slot`] hold everything that must outlive a panic. An actor only borrows them.

mod abreast;
mod backoff;
mod call;
mod dispatch;
mod event_clock;
mod generator;
mod guard;
mod meter;
mod outbox;
mod sink;
mod slot;
mod stopwatch;
mod worker;

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

pub(crate) use abreast::Abreast;
pub(crate) use call::CallTask;
pub(crate) use dispatch::SavedTimes;
pub(crate) use generator::{GeneratorTask, Stop};
pub(crate) use guard::{Trouble, guard, hush_guarded_panics};
pub(crate) use meter::Meter;
pub(crate) use outbox::{Outbox, SavedBatch};
pub(crate) use sink::{SinkOrder, SinkTask};
pub(crate) use slot::Slot;
pub(crate) use worker::WorkerTask;

use crate::api::Commit;
use crate::checkpoint::SavedWorker;

pub(crate) type Saved = Result<(SavedWorker, Commit), String>;

pub(crate) trait Task: Any + Send + Sync {
    /// Starts the worker and takes up where the last actor left off. It returns only to fail.
    fn run(self: Arc<Self>) -> BoxFuture<'static, Failure>;

    /// No actor will run it again, so it must drop any question that a drain is waiting on, and its struct.
    fn abandon(&self) {}

    /// What a checkpoint holds of it, but for keys and held items. The run is drained.
    fn save(&self) -> BoxFuture<'_, Saved>;

    /// Takes that back, before it first runs.
    fn restore(&self, _saved: SavedWorker) -> Result<(), String> {
        Ok(())
    }
}

/// Why an actor fails, for its supervisor to act on.
#[derive(Debug)]
pub(crate) enum Failure {
    /// The worker can be replaced.
    Panic {
        message: String,
        blame: Blame,
    },
    Fatal(String),
    OutputClosed,
}

/// Whose panics in a row a panic counts towards.
#[derive(Debug)]
pub(crate) enum Blame {
    Worker,
    /// A dynamic worker's key, with the count that it has now reached.
    Key(String, usize),
    /// Nobody's: this broadcast item has been counted, when it panicked for another key.
    SameItem,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Panic { message, .. } | Self::Fatal(message) => f.write_str(message),
            Self::OutputClosed => f.write_str("the output was closed"),
        }
    }
}

impl std::error::Error for Failure {}

/// How long a busy task keeps its thread before others get a turn.
const SLICE: Duration = Duration::from_micros(500);

/// Shares a thread among tasks whose awaits may never wait.
struct Turn(Instant);

impl Turn {
    fn new() -> Self {
        Self(Instant::now())
    }

    async fn yield_if_over(&mut self) {
        if self.0.elapsed() >= SLICE {
            tokio::task::yield_now().await;
            *self = Self::new();
        }
    }
}
