//! What a program can choose about a master.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, thread};

use crate::checkpoint::Storage;
use crate::partition::Partition;

/// How a master runs its topology.
#[derive(Clone, Debug)]
pub struct Settings {
    /// How many threads run the workers. The default is one for each core.
    pub threads: NonZeroUsize,
    /// The file for dead letters. The default is `NAME.dead.jsonl` beside `NAME.toml`, or
    /// `brisa.dead.jsonl` in the working directory for a topology that has no file.
    pub dead_letters: Option<PathBuf>,
    /// How long a stopping run may get nothing done before it fails. The default is 10 s.
    pub shutdown_deadline: Duration,
    /// Whether it takes checkpoints, and where it keeps them.
    pub checkpoints: Checkpoints,
    /// The time from one checkpoint to the next. The default is 5 s.
    pub checkpoint_every: Duration,
    /// Whether to start over. The state in the folder is moved into `old-1` there, or the next free number.
    pub fresh: bool,
    /// Stages whose saved state is dropped.
    pub discard: Vec<String>,
    /// Set to run only a part of the topology, as a cluster does. That needs [`Checkpoints::Storage`].
    pub partition: Option<Partition>,
}

/// Where a master keeps its checkpoints.
#[derive(Clone, Default)]
pub enum Checkpoints {
    /// In `NAME.state` beside `NAME.toml`, if the topology came from a file and has an endless generator.
    #[default]
    IfEndless,
    /// It takes none.
    Off,
    /// In this folder, for finite input too.
    Folder(PathBuf),
    /// In storage of your own, for finite input too. A pipe is then not logged.
    Storage(Arc<dyn Storage>),
}

impl fmt::Debug for Checkpoints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::IfEndless => f.write_str("IfEndless"),
            Self::Off => f.write_str("Off"),
            Self::Folder(path) => write!(f, "Folder({path:?})"),
            Self::Storage(storage) => write!(f, "Storage({storage})"),
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        let threads = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Self {
            threads,
            dead_letters: None,
            shutdown_deadline: Duration::from_secs(10),
            checkpoints: Checkpoints::default(),
            checkpoint_every: Duration::from_secs(5),
            fresh: false,
            discard: Vec::new(),
            partition: None,
        }
    }
}
