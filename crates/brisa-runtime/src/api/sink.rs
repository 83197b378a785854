//! The trait for taking items out.

use std::ops::Deref;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Commit, Declaration, Item, Place, Result, State};
use crate::report::Outcome;
use crate::world;

/// Takes items out of a topology, a batch at a time.
///
/// A panic ends the run, since nobody knows how much of the batch was written. So does an error,
/// unless it asks for a retry.
pub trait Sink: Sized + Send + 'static {
    /// What it takes.
    type In: Item;
    /// How far it has written, or `()`. Checkpoints hold it.
    type Position: State;

    /// Writes a batch, or holds it for `flush`. A retry brings the whole batch again.
    fn write(
        &mut self,
        items: &Items<'_, Self::In>,
        position: &mut Self::Position,
    ) -> impl Future<Output = Result> + Send;

    /// The most items that one `write` is given. With 1, each item has its own retries, and after a stop
    /// only the one that was being written can come again.
    fn largest_batch(&self) -> usize {
        usize::MAX
    }

    /// Says what else the sink needs. It runs when the topology is checked.
    fn declare(&self, _stage: &mut Declaration<Self>) {}

    /// Opens the destination. After a restore it takes back what it wrote beyond `position`, if it can,
    /// since those items come again.
    fn start(
        &mut self,
        _position: &mut Self::Position,
        _place: &Place,
    ) -> impl Future<Output = Result> + Send {
        async { Ok(()) }
    }

    /// Writes what is held. It runs whenever the queue is empty, in each drain, and at the end.
    fn flush(&mut self) -> impl Future<Output = Result> + Send {
        async { Ok(()) }
    }

    /// Runs for each checkpoint, just before that saves `position`. What was written up to there must
    /// outlast a power cut before the checkpoint [counts](Commit::before).
    ///
    /// It does not run for a sink with an [outbox](Declaration::outbox).
    fn checkpoint(
        &mut self,
        _position: &mut Self::Position,
        _commit: &mut Commit,
    ) -> impl Future<Output = Result> + Send {
        async { Ok(()) }
    }

    /// Runs last, once every stage has flushed and the whole run's outcome is known.
    fn close(&mut self, _outcome: Outcome) -> impl Future<Output = Result> + Send {
        async { Ok(()) }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct ItemId {
    /// Random, for each start of a sink, since a rerun may bring other items than the lost run did.
    series: u64,
    number: u64,
}

impl ItemId {
    pub fn first() -> Self {
        Self { series: world::random_state().hash_one(0), number: 0 }
    }

    /// Gives the first of the next `count` ids.
    pub fn take(&mut self, count: usize) -> Self {
        std::mem::replace(self, self.after(count))
    }

    pub fn after(self, count: usize) -> Self {
        Self { number: self.number + count as u64, ..self }
    }
}

/// The batch that a sink is given. It reads as a slice.
pub struct Items<'a, T> {
    items: &'a [T],
    first_id: ItemId,
    pub(crate) rejected: Mutex<Vec<(usize, String)>>,
}

impl<'a, T> Items<'a, T> {
    pub(crate) fn new(items: &'a [T], first_id: ItemId) -> Self {
        Self { items, first_id, rejected: Mutex::default() }
    }

    /// A name that no other item has, for a destination that drops repeats by one. It stays the same on a
    /// retry, and with an [outbox](Declaration::outbox) after a restore too.
    pub fn id(&self, index: usize) -> String {
        format!("{:016x}-{}", self.first_id.series, self.first_id.number + index as u64)
    }

    /// Makes a dead letter of the item at `index`, if `write` then succeeds.
    ///
    /// # Panics
    /// If the batch has no such item.
    pub fn reject(&self, index: usize, reason: impl std::fmt::Display) {
        assert!(index < self.items.len(), "the batch has no item {index}");
        self.rejected.lock().push((index, reason.to_string()));
    }
}

impl<T> Deref for Items<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.items
    }
}

impl<'a, T> IntoIterator for &Items<'a, T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.iter()
    }
}
