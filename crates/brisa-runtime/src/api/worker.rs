//! The trait for processing items one by one.

use brisa_record::OwnedValue;

use super::{Context, Declaration, Item, KeyOf, Place, Result, State, View};
use crate::state::is_vacant;

/// Handles items one at a time, with state that the runtime keeps for it.
///
/// The struct is the stage's `config`, plus scratch. After a panic it is made anew, while `State`,
/// timers and the queue survive. So whatever must last belongs in `State`.
///
/// Only `process` is required. The crate's front page has an example.
pub trait Worker: Sized + Send + 'static {
    /// What it takes. [`Declaration::input`] adds further types.
    type In: Item;
    /// What its state goes by: the key of a [`Keyed`](crate::Keyed) item,
    /// [`RecordKey`](brisa_record::RecordKey) for records, or [`NoKey`](crate::NoKey) for one state
    /// per worker.
    type Key: KeyOf<Self::In>;
    /// What is kept for each key, or `()`.
    type State: State;
    /// What it emits, or `()`. [`Declaration::output`] adds further outputs.
    type Out: Item;

    /// Handles one item. `state` is that of the item's key.
    ///
    /// On an error or a panic, what the call had already written or emitted stands.
    fn process(
        &mut self,
        item: &Self::In,
        state: &mut Self::State,
        context: &mut Context<Self>,
    ) -> Result;

    /// Says what else the worker takes, gives or needs. It runs when the topology is checked.
    fn declare(&self, _stage: &mut Declaration<Self>) {}

    /// Prepares the struct, before the first item and again after each panic.
    fn start(&mut self, _place: &Place) -> Result {
        Ok(())
    }

    /// Begins a key's life, just before its first item: the start of a dynamic worker.
    ///
    /// It runs again if the key comes back after retiring. With `NoKey` it runs as the stage starts.
    fn open(&mut self, _state: &mut Self::State, _context: &mut Context<Self>) -> Result {
        Ok(())
    }

    /// Handles the timer called `name`, which the current key set.
    fn timer(
        &mut self,
        _name: &str,
        _state: &mut Self::State,
        _context: &mut Context<Self>,
    ) -> Result {
        Ok(())
    }

    /// Runs for each live key when input has ended, or when a run without checkpoints is stopped.
    fn finish(&mut self, _state: &mut Self::State, _context: &mut Context<Self>) -> Result {
        Ok(())
    }

    /// Whether `state` holds nothing. A key with empty state and no pending timer retires.
    ///
    /// By default `()`, `None`, an empty collection and a struct of those are empty. A number is
    /// not, even zero.
    #[inline]
    fn is_empty(state: &Self::State) -> bool {
        is_vacant(state)
    }

    /// How `brisa state` and the console show a key's state. `None` shows it as serde gives it.
    fn show(_state: &Self::State, _view: &View) -> Option<OwnedValue> {
        None
    }
}
