//! The trait for bringing items in.

use super::{Commit, Declaration, Emitter, Item, Place, Result, State};

/// Whether a generator has more to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Call it again.
    More,
    /// Its input has ended.
    End,
}

/// Brings items into a topology, a batch at a time.
///
/// The struct is the stage's `config`, plus scratch. It is finite unless it
/// [declares](Declaration::endless) otherwise.
pub trait Generator: Sized + Send + 'static {
    /// What it emits.
    type Out: Item;
    /// How far it has come, or `()` for input that cannot be read again. After a panic, a new
    /// struct starts from the position of the last call that returned, and checkpoints hold that one. With
    /// `()`, what the call that panicked had emitted is delivered too.
    type Position: State + Clone;

    /// Emits up to [`Emitter::room`] items, and moves `position` past them. They are sent when the
    /// call returns, even with an error, so return as soon as waiting would hold one back.
    ///
    /// With nothing to give, await. A stop drops the call where it waits.
    fn generate(
        &mut self,
        position: &mut Self::Position,
        out: &mut Emitter<Self::Out>,
    ) -> impl Future<Output = Result<Flow>> + Send;

    /// Says what else the generator can do or needs. It runs when the topology is checked.
    fn declare(&self, _stage: &mut Declaration<Self>) {}

    /// Opens the input at `position`, before the first batch and again after each panic.
    fn start(
        &mut self,
        _position: &Self::Position,
        _place: &Place,
    ) -> impl Future<Output = Result> + Send {
        async { Ok(()) }
    }

    /// Runs for each checkpoint, with the position that it holds. It has no `self`, since a call to
    /// `generate` may be waiting: use [`Place::lasting`] to reach the input.
    fn checkpoint(_position: &Self::Position, _place: &Place, _commit: &mut Commit) {}
}
