//! The trait for taking items out.

use std::ops::Deref;

use parking_lot::Mutex;

use super::{Declaration, Item, Place, Result, State};
use crate::report::Outcome;

/// Takes items out of a topology, a batch at a time.
///
/// A panic ends the run, since nobody knows how much of the batch was written. So does an error,
/// unless it asks for a retry.
pub trait Sink: Sized + Send + 'static {
    /// What it takes.
    type In: Item;
    /// How far it has written, or `()`.
    type Position: State;

    /// Writes a batch, or holds it for `flush`. A retry brings the whole batch again.
    fn write(
        &mut self,
        items: &Items<'_, Self::In>,
        position: &mut Self::Position,
    ) -> impl Future<Output = Result> + Send;

    /// Says what else the sink needs. It runs when the topology is checked.
    fn declare(&self, _stage: &mut Declaration<Self>) {}

    /// Opens the destination.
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

    /// Runs last, once every stage has flushed and the whole run's outcome is known.
    fn close(&mut self, _outcome: Outcome) -> impl Future<Output = Result> + Send {
        async { Ok(()) }
    }
}

/// The batch that a sink is given. It reads as a slice.
pub struct Items<'a, T> {
    items: &'a [T],
    pub(crate) rejected: Mutex<Vec<(usize, String)>>,
}

impl<'a, T> Items<'a, T> {
    pub(crate) fn new(items: &'a [T]) -> Self {
        Self { items, rejected: Mutex::default() }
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
