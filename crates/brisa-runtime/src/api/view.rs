//! What is known of a stage when its state is shown, which may be without its topology.

use std::any::Any;
use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::Time;

/// The stage whose state [`Worker::show`](crate::Worker::show) is given.
pub struct View {
    watermark: Time,
    notes: BTreeMap<String, String>,
    prepared: OnceCell<Box<dyn Any>>,
}

impl View {
    pub(crate) fn new(watermark: Time, notes: BTreeMap<String, String>) -> Self {
        Self { watermark, notes, prepared: OnceCell::new() }
    }

    /// The stage's watermark.
    pub fn watermark(&self) -> Time {
        self.watermark
    }

    /// What the worker gave [`state_depends_on`](crate::Declaration::state_depends_on) or
    /// [`note_for_view`](crate::Declaration::note_for_view) under this name.
    pub fn note(&self, name: &str) -> Option<&str> {
        self.notes.get(name).map(String::as_str)
    }

    /// One value for all keys, such as the parsed notes. The first call makes it.
    ///
    /// # Panics
    /// If that one asked for another type.
    pub fn prepared<T: 'static>(&self, make: impl FnOnce() -> T) -> &T {
        let prepared = self.prepared.get_or_init(|| Box::new(make()));
        prepared.downcast_ref().expect("a view holds one prepared value")
    }
}
