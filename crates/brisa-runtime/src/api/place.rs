//! Where in the topology a worker runs.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Source;

/// A worker's stage, and its position in it.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub(crate) stage: Arc<str>,
    pub(crate) index: usize,
    pub(crate) count: usize,
    pub(crate) dynamic: bool,
    pub(crate) key: Arc<[String]>,
    pub(crate) finite: bool,
    /// Numbers the generators of a run, by stage and then by index.
    pub(crate) ordinal: u32,
    pub(crate) source_names: Arc<Mutex<Vec<Box<str>>>>,
}

impl Place {
    /// The stage's name.
    pub fn stage(&self) -> &str {
        &self.stage
    }

    /// Which of the stage's workers this is, from 0. Generators share their work by it.
    pub fn index(&self) -> usize {
        self.index
    }

    /// How many workers the stage has. For a dynamic stage, how many actors host them.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether the stage has a worker per key.
    pub fn is_dynamic(&self) -> bool {
        self.dynamic
    }

    /// The fields that the stage's `key` names.
    pub fn key_fields(&self) -> &[String] {
        &self.key
    }

    /// Whether every generator of the topology is finite.
    pub fn run_is_finite(&self) -> bool {
        self.finite
    }

    /// Names an input for dead letters. The name is kept until the run ends, so call it once a file.
    pub fn source(&self, name: &str) -> Source {
        let mut names = self.source_names.lock();
        names.push(name.into());
        Source { generator: self.ordinal, name: names.len() as u32 - 1 }
    }

    pub(crate) fn source_name(&self, source: Source) -> Option<Box<str>> {
        self.source_names.lock().get(source.name as usize).cloned()
    }
}

/// Names the worker, as messages do.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.count > 1 && !self.dynamic {
            write!(f, "worker {} of ", self.index)?;
        }
        write!(f, "stage `{}`", self.stage)
    }
}
