//! Where in the topology a worker runs.

use std::any::TypeId;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fmt, io};

use brisa_record::Field;
use brisa_topology::Upstream;

use super::shared::{Common, SourceNames, Whole};
use super::{Result, Source, Timing};
use crate::checkpoint::{make_folder, stage_folder};

/// A worker's stage, and its position in it.
#[derive(Clone, Default)]
pub struct Place {
    pub(crate) stage: Arc<str>,
    /// Set for a companion.
    pub(crate) host: Option<Arc<str>>,
    pub(crate) index: usize,
    pub(crate) count: usize,
    pub(crate) dynamic: bool,
    pub(crate) key: Arc<[Field]>,
    pub(crate) input_fields: Option<Arc<[String]>>,
    pub(crate) upstream: Upstream,
    pub(crate) is_combiner: bool,
    pub(crate) timing: Timing,
    pub(crate) common: Arc<Common>,
    /// Numbers the generators of a run, by stage and then by index.
    pub(crate) ordinal: u32,
    pub(crate) whole: Arc<Whole>,
}

impl Place {
    /// The stage's name.
    pub fn stage(&self) -> &str {
        &self.stage
    }

    /// For a [companion](crate::Declaration::companion), the name of the stage that has brought it along.
    pub fn host(&self) -> Option<&str> {
        self.host.as_deref()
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
    pub fn key_fields(&self) -> &[Field] {
        &self.key
    }

    /// The fields of the records that the stage takes, if every stage that feeds it
    /// [tells](crate::Declaration::emits_fields).
    pub fn input_fields(&self) -> Option<&[String]> {
        self.input_fields.as_deref()
    }

    /// What follows from the stages before this one.
    pub fn upstream(&self) -> Upstream {
        self.upstream
    }

    /// Whether this worker runs beside a sender, and its states are only
    /// [parts](crate::Declaration::combine_in_context).
    pub fn is_combiner(&self) -> bool {
        self.is_combiner
    }

    /// How many threads the run has for its work.
    pub fn threads(&self) -> usize {
        self.whole.threads.max(1)
    }

    /// Adds to a count that the run's summary shows, such as "rows skipped".
    pub fn tally(&self, what: &'static str, count: u64) {
        if count > 0 {
            let mut tallies = self.common.tallies.lock();
            match tallies.iter_mut().find(|(known, _)| *known == what) {
                Some((_, total)) => *total += count,
                None => tallies.push((what, count)),
            }
        }
    }

    /// Adds one to such a count, of something that most likely spoils the results. The first is logged as a warning.
    pub fn doubt(&self, what: &'static str) {
        if !self.common.tallies.lock().iter().any(|(known, _)| *known == what) {
            tracing::warn!("the results may be wrong: there are {what}");
        }
        self.tally(what, 1);
    }

    /// One value for all workers of the stage and their replacements, such as a table that is read
    /// from a file. The first to ask makes it, while the others wait.
    pub fn shared<T: Send + Sync + 'static>(
        &self,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let mut shared = self.common.shared.lock();
        match shared.clone().and_then(|value| value.downcast().ok()) {
            Some(value) => Ok(value),
            None => make().map(Arc::new).inspect(|value| *shared = Some(value.clone())),
        }
    }

    /// Like [`shared`](Self::shared), for a value that outlasts a reload too, such as an open pipe. The stage
    /// has one of each type, until it is removed or the run ends. `make` must not wait.
    pub fn lasting<T: Send + Sync + 'static>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        let mut values = self.whole.lasting.lock();
        let value =
            values.entry((self.host.as_ref().unwrap_or(&self.stage).clone(), TypeId::of::<T>()));
        value
            .or_insert_with(|| Arc::new(make()))
            .clone()
            .downcast()
            .expect("it is kept by its type")
    }

    /// Whether every generator of the topology is finite.
    pub fn run_is_finite(&self) -> bool {
        self.whole.finite
    }

    /// Whether the run takes checkpoints, so that another process may take it up.
    pub fn run_has_checkpoints(&self) -> bool {
        self.whole.has_checkpoints
    }

    /// Makes a folder for files of the stage's own beside the checkpoints, if those are in a folder.
    pub fn folder(&self) -> io::Result<Option<PathBuf>> {
        let folder = self.whole.folder.as_ref().map(|folder| stage_folder(folder, &self.stage));
        folder.map(|folder| make_folder(&folder).map(|()| folder)).transpose()
    }

    /// Names an input for dead letters. The name is kept until the run ends, so call it once a file.
    pub fn source(&self, name: &str) -> Source {
        let SourceNames { forgotten, names } = &mut *self.whole.source_names.lock();
        names.push(name.into());
        Source { generator: self.ordinal, name: *forgotten + names.len() as u32 - 1 }
    }

    pub(crate) fn source_name(&self, source: Source) -> Option<Box<str>> {
        let SourceNames { forgotten, names } = &*self.whole.source_names.lock();
        names.get(source.name.checked_sub(*forgotten)? as usize).cloned()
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

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
