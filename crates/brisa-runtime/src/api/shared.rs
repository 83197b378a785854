//! What lies behind a [`Place`](super::Place): all that the workers of a stage, or of a run, have together.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use brisa_topology::Secrets;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Answers, StagesAhead, Time};
use crate::checkpoint::CatchUp;
use crate::dead_letters::RecentLetters;
use crate::flow::Watchers;
use crate::tasks::Abreast;

/// What the workers of all stages have together.
#[derive(Default)]
pub(crate) struct Whole {
    pub finite: bool,
    pub threads: usize,
    /// How many pairs of a sender and a receiver there are, each of which a watermark passes between.
    pub links: usize,
    pub has_checkpoints: bool,
    /// It starts from a checkpoint that nothing has been written after.
    pub follows_last: bool,
    /// Set if those are in a folder.
    pub folder: Option<PathBuf>,
    pub source_names: Mutex<SourceNames>,
    pub lasting: Arc<Lasting>,
    pub is_partition: bool,
    pub catch_up: Option<CatchUp>,
    pub secrets: Secrets,
    pub recent_letters: Arc<RecentLetters>,
}

pub(crate) type Lasting = Mutex<HashMap<(Arc<str>, TypeId), Arc<dyn Any + Send + Sync>>>;

/// The names of inputs by number. State holds those numbers, so they go on across a restore.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SourceNames {
    pub forgotten: u32,
    pub names: Vec<Box<str>>,
}

impl SourceNames {
    /// Only the newest, so that years of rotated files do not swell each checkpoint.
    pub fn to_save(&self) -> Self {
        let old = self.names.len().saturating_sub(1024);
        Self { forgotten: self.forgotten + old as u32, names: self.names[old..].to_vec() }
    }
}

/// What the workers of one stage have together.
#[derive(Default)]
pub(crate) struct Common {
    /// For a generator, those that may run on its threads.
    pub stages_ahead: OnceLock<Arc<StagesAhead>>,
    /// Its threads have found that keys do not repeat.
    pub combining_is_off: AtomicBool,
    /// For a generator, the greatest watermark of its workers.
    pub reached: Reached,
    /// That of each generator whose items meet its own, itself included.
    pub peers: OnceLock<Vec<Reached>>,
    pub abreast: Abreast,
    pub answers: OnceLock<Arc<Answers>>,
    pub watchers: Arc<Watchers>,
    pub tallies: Mutex<Vec<(&'static str, u64)>>,
    pub shared: Mutex<Option<Arc<dyn Any + Send + Sync>>>,
}

pub(crate) type Reached = Arc<Mutex<Option<Time>>>;

impl Whole {
    /// Without a folder there are no notes of which bytes are ours, so files are cut back only after a crash.
    pub fn cuts_files_back(&self) -> bool {
        self.folder.is_some() || !self.follows_last
    }
}
