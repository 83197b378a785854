//! Items that a generator makes on threads of its own.

use std::sync::Arc;

use super::{Origin, Time};
use crate::flow::{AnyBatch, Stamp};

/// Items on their way from a generator's own thread to [`Emitter::unpack`](crate::Emitter::unpack).
pub struct Parcel<T> {
    pub(crate) items: std::vec::IntoIter<T>,
    pub(crate) stamps: std::vec::IntoIter<Stamp>,
    /// How many stages have handled the items already.
    pub(crate) stages_ahead: usize,
    /// How many items went into each of those, and then how many came out. Counted once, it is empty.
    pub(crate) counts: Vec<u64>,
    /// What a combiner made of the items that came out, which are then gone.
    pub(crate) parts: Option<Arc<dyn AnyBatch>>,
    /// Those of the items that went in, if the watermark goes by them.
    pub(crate) original_stamps: std::vec::IntoIter<Stamp>,
    /// Among those that went in or came out.
    pub(crate) greatest_time: Time,
}

impl<T> Default for Parcel<T> {
    fn default() -> Self {
        Self::of(Vec::new(), Vec::new())
    }
}

impl<T> Parcel<T> {
    /// Each item has the next of `stamps`, whose origins rise.
    ///
    /// # Panics
    /// If their numbers differ.
    pub fn new(items: Vec<T>, stamps: impl IntoIterator<Item = (Origin, Time)>) -> Self {
        Self::of(items, stamps.into_iter().map(|(origin, time)| Stamp { time, origin }).collect())
    }

    pub(super) fn of(items: Vec<T>, stamps: Vec<Stamp>) -> Self {
        assert_eq!(items.len(), stamps.len(), "a stamp for each item");
        Self {
            items: items.into_iter(),
            stamps: stamps.into_iter(),
            stages_ahead: 0,
            counts: Vec::new(),
            parts: None,
            original_stamps: Default::default(),
            greatest_time: Time::MIN,
        }
    }

    /// How many items are left.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Whether none is.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The line that the next item came from.
    pub fn next_line(&self) -> Option<u64> {
        self.stamps.as_slice().first().map(|stamp| stamp.origin.position)
    }

    /// Gives the next `count` items another time.
    pub fn retime(&mut self, count: usize, time: Time) {
        self.stamps.as_mut_slice().iter_mut().take(count).for_each(|stamp| stamp.time = time);
    }
}
