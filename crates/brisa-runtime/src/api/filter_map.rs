//! A worker that is only a function.

use std::marker::PhantomData;

use super::{Context, Item, NoKey, Result, Worker};

/// Emits what a function makes of each item, if anything. It runs on its sender's thread, so it is the cheap way to pick
/// items out, or to give them another key ahead of a join.
///
/// ```
/// # use brisa_runtime::{FilterMap, Registry, worker};
/// let by_length = || FilterMap::new(|word: &String| Some((word.len(), word.clone())));
/// let registry = Registry::new().with("by_length", worker!(move || by_length()));
/// ```
pub struct FilterMap<In, F>(F, PhantomData<fn(&In)>);

impl<In: Item, Out: Item, F: FnMut(&In) -> Option<Out>> FilterMap<In, F> {
    /// A worker that calls `function` for each item.
    pub fn new(function: F) -> Self {
        Self(function, PhantomData)
    }
}

impl<In: Item, Out: Item, F: FnMut(&In) -> Option<Out> + Send + 'static> Worker
    for FilterMap<In, F>
{
    type In = In;
    type Key = NoKey;
    type State = ();
    type Out = Out;

    #[inline]
    fn process(&mut self, item: &In, (): &mut (), context: &mut Context<Self>) -> Result {
        if let Some(made) = self.0(item) {
            context.emit(made);
        }
        Ok(())
    }
}
