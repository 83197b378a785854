//! The followed files that have been read since the last checkpoint.
//!
//! Their writers seldom sync them. A power cut that took a bookmark's chunk with it would make a file look
//! rewritten, and all of it would count again.

use std::sync::Arc;

use ahash::AHashMap;
use brisa_input::{Growing, Identity};
use brisa_runtime::{Commit, Place};
use parking_lot::Mutex;

use super::MOST_OPEN;

#[derive(Default)]
pub(crate) struct Unsynced(Mutex<AHashMap<Identity, Growing>>);

impl Unsynced {
    pub fn of(place: &Place) -> Arc<Self> {
        place.lasting(Self::default)
    }

    pub(super) fn add(&self, identity: Identity, file: &Growing) {
        let mut files = self.0.lock();
        if files.len() < MOST_OPEN {
            files.insert(identity, file.clone());
        } else if !files.contains_key(&identity) {
            drop(files);
            file.sync();
        }
    }

    pub fn checkpoint(&self, commit: &mut Commit) {
        let files = std::mem::take(&mut *self.0.lock());
        if !files.is_empty() {
            commit.before(move || {
                files.values().for_each(Growing::sync);
                Ok(())
            });
        }
    }
}
