//! What a generator or a sink does around the moment at which a checkpoint begins to count.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::checkpoint::sync_name;

/// A checkpoint that is being taken. The work that it is given runs on a thread that may block, while
/// the topology goes on.
#[derive(Default)]
pub struct Commit {
    pub(crate) before: Vec<Box<dyn FnOnce() -> io::Result<()> + Send>>,
    pub(crate) after: Vec<Box<dyn FnOnce() + Send>>,
}

impl Commit {
    /// The checkpoint counts only once `work`, such as syncing a file, has succeeded. An error fails the run.
    pub fn before(&mut self, work: impl FnOnce() -> io::Result<()> + Send + 'static) {
        self.before.push(Box::new(work));
    }

    /// The checkpoint counts only once this file is synced, and its name, `path`.
    pub fn sync(&mut self, file: Arc<File>, path: &Path) {
        let path = path.to_owned();
        self.before(move || {
            let named =
                |error| io::Error::other(format!("cannot sync {}: {error}", path.display()));
            file.sync_data().and_then(|()| sync_name(&path)).map_err(named)
        });
    }

    /// Runs `work` once the checkpoint counts. A crash may come first, so the next must make up for it.
    pub fn after(&mut self, work: impl FnOnce() + Send + 'static) {
        self.after.push(Box::new(work));
    }

    pub(crate) fn join(&mut self, mut other: Self) {
        self.before.append(&mut other.before);
        self.after.append(&mut other.after);
    }
}
