//! What a program can choose about a master.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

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
}

impl Default for Settings {
    fn default() -> Self {
        let threads = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Self { threads, dead_letters: None, shutdown_deadline: Duration::from_secs(10) }
    }
}
