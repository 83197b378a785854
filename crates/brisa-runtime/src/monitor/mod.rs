//! Watching a run: its figures, its live state, and samples of its items. None of it waits behind a queue.

mod snapshot;
mod state;
mod tap;

use std::sync::Arc;

use tokio::sync::watch;

pub use snapshot::{Phase, Snapshot, StageSnapshot, TargetSnapshot, WorkerSnapshot};
pub use state::KeyPage;
pub use tap::Tap;

use crate::api::Time;
use crate::embed::MasterError;
use crate::tree::{Run, Stage};

/// Looks into a master's run, whichever topology that has by now. It is cheap to clone.
#[derive(Clone)]
pub struct Monitor(watch::Receiver<Arc<Run>>);

impl Monitor {
    /// Whether the run has a stage of this name.
    pub fn has_stage(&self, name: &str) -> bool {
        self.stage(name).is_ok()
    }

    pub(crate) fn new(run: watch::Receiver<Arc<Run>>) -> Self {
        Self(run)
    }

    /// The last hundred dead letters of this process, the newest first: when each came, and its JSON.
    pub fn dead_letters(&self) -> Vec<(Time, Vec<u8>)> {
        self.run().whole.recent_letters.lock().iter().cloned().collect()
    }

    fn run(&self) -> Arc<Run> {
        self.0.borrow().clone()
    }

    fn stage(&self, name: &str) -> Result<Arc<Stage>, MasterError> {
        let stage = self.run().stages.iter().find(|stage| stage.name == name).cloned();
        stage.ok_or_else(|| MasterError::Misuse(format!("there is no stage `{name}`")))
    }
}
