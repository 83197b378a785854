//! The trait for awaiting I/O for each item.

use super::{Declaration, Item, Place, Result};

/// A stateless worker that awaits something for each item, such as a query.
///
/// Several calls are in flight at once, and their results leave in the order that the items came.
pub trait Call: Sized + Send + Sync + 'static {
    /// What it takes.
    type In: Item;
    /// What it emits, one for each item.
    type Out: Item;

    /// Handles one item. An error rejects it, retries it, or fails the run.
    fn call(&self, item: &Self::In) -> impl Future<Output = Result<Self::Out>> + Send;

    /// The most calls that one worker has in flight.
    fn concurrency(&self) -> usize {
        64
    }

    /// Says what else the worker needs. It runs when the topology is checked.
    fn declare(&self, _stage: &mut Declaration<Self>) {}

    /// Prepares the struct, before the first item and again after each panic.
    fn start(&mut self, _place: &Place) -> impl Future<Output = Result> + Send {
        async { Ok(()) }
    }
}
