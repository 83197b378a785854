//! What a run has done.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use brisa_topology::{Count, Kind};

use crate::api::Time;

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// All input ended, and was handled.
    Completed,
    /// An endless run was stopped, and what it had taken in was handled.
    Stopped,
    /// A finite run was stopped before its input ended, so its results are partial.
    Interrupted,
    /// A sink's reader went away, which stopped the run.
    OutputClosed,
    /// Another topology takes over from a checkpoint. Only sinks see this.
    Reloaded,
    /// A worker failed for good.
    Failed,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Completed => "completed",
            Self::Stopped => "stopped",
            Self::Interrupted => "interrupted",
            Self::OutputClosed => "output closed",
            Self::Reloaded => "reloaded",
            Self::Failed => "failed",
        })
    }
}

/// A run's counts, so far or at its end.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// `None` while it runs.
    pub outcome: Option<Outcome>,
    /// Why it failed, naming the worker.
    pub failure: Option<String>,
    /// Each stage, after those that feed it.
    pub stages: Vec<StageReport>,
    /// Where its dead letters are, if it has any.
    pub dead_letter_file: Option<PathBuf>,
    /// How long it has run.
    pub elapsed: Duration,
    /// How much of the input is done, from 0 to 1, if every generator tells.
    pub progress: Option<f64>,
    /// Set if it takes checkpoints. Its stages' counts then include those from before a restore.
    pub checkpoints: Option<CheckpointReport>,
}

/// What a run's checkpoints have done.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CheckpointReport {
    /// Where they are, as messages name it.
    pub place: String,
    /// When the one that the run started from was taken.
    pub restored_from: Option<Time>,
    /// That one was of a finite run that had completed, so nothing ran.
    pub was_completed: bool,
    /// How many the run has taken.
    pub taken: u64,
    /// When the last one was.
    pub last_at: Option<Time>,
    /// How long the generators were paused for it.
    pub last_pause: Duration,
    /// The size of its logs.
    pub bytes: u64,
    /// Each stage's share of that, by its name.
    pub stage_bytes: BTreeMap<String, u64>,
}

/// One stage's counts, summed over its workers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StageReport {
    /// The stage's name.
    pub name: String,
    /// Generating or processing.
    pub kind: Kind,
    /// The name that its worker is registered under.
    pub worker: String,
    /// How many workers it has.
    pub count: Count,
    /// Items handled without error. For a generator, the items that it brought in.
    pub handled: u64,
    /// Items emitted, on all outputs.
    pub emitted: u64,
    /// Items and timers that became dead letters.
    pub dead_letters: u64,
    /// Workers that its supervisor replaced.
    pub restarts: u64,
    /// Whether it ran on its sender's thread.
    pub fused: bool,
    /// What its workers have counted with [`Place::tally`](crate::Place::tally).
    pub tallies: Vec<(&'static str, u64)>,
    /// Fields that it reads and that none of its records had, which are most likely misspelled.
    pub unseen_fields: Vec<String>,
}

impl Report {
    /// The stage called `name`.
    pub fn stage(&self, name: &str) -> Option<&StageReport> {
        self.stages.iter().find(|stage| stage.name == name)
    }

    /// The dead letters of all stages.
    pub fn dead_letters(&self) -> u64 {
        self.stages.iter().map(|stage| stage.dead_letters).sum()
    }
}
