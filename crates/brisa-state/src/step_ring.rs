//! A circular array that is addressed by step number.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

const NEAR: usize = 8;

/// Values by step, such as a minute's number, of which it keeps a stretch of the newest.
///
/// Only steps that hold a value take memory, so a gap costs nothing. Adding the newest takes
/// constant time, and reaching another step a binary search.
///
/// ```
/// use brisa_state::StepRing;
///
/// let mut ring = StepRing::default();
/// for step in [0, 1, 2, 3, 4, 7] {
///     *ring.entry(step, || 0) += 1;
///     ring.drop_before(step - 4);
/// }
/// assert!(ring.range(i64::MIN..i64::MAX).map(|(step, _)| step).eq([3, 4, 7]));
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepRing<T>(VecDeque<(i64, T)>);

impl<T> Default for StepRing<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> StepRing<T> {
    /// How many steps hold a value.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether no step holds a value.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The last step that holds one.
    pub fn newest(&self) -> Option<i64> {
        self.0.back().map(|(step, _)| *step)
    }

    /// How many values lie before `step`.
    fn position(&self, step: i64) -> usize {
        // Most are among the newest, which lie side by side in memory.
        let near = self.0.iter().rev().take(NEAR).position(|(held, _)| *held < step);
        near.map_or_else(
            || self.0.partition_point(|(held, _)| *held < step),
            |later| self.len() - later,
        )
    }

    /// The value of `step`.
    pub fn get(&self, step: i64) -> Option<&T> {
        self.0.get(self.position(step)).filter(|(held, _)| *held == step).map(|(_, value)| value)
    }

    /// The value of `step`, which `make` gives if there is none.
    pub fn entry(&mut self, step: i64, make: impl FnOnce() -> T) -> &mut T {
        let at = self.position(step);
        if self.0.get(at).is_none_or(|(held, _)| *held != step) {
            self.0.insert(at, (step, make()));
        }
        &mut self.0[at].1
    }

    /// Those of `steps` that hold a value, oldest first.
    pub fn range(&self, steps: std::ops::Range<i64>) -> impl Iterator<Item = (i64, &T)> {
        let from = self.0.range(self.position(steps.start)..).map(|(step, value)| (*step, value));
        from.take_while(move |(step, _)| *step < steps.end)
    }

    /// Every value, oldest first.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (i64, &mut T)> {
        self.0.iter_mut().map(|(step, value)| (*step, value))
    }

    /// Takes out the oldest value, if it is before `step`.
    pub fn pop_before(&mut self, step: i64) -> Option<(i64, T)> {
        self.0.pop_front_if(|(held, _)| *held < step)
    }

    /// Drops the values of earlier steps than this.
    pub fn drop_before(&mut self, step: i64) {
        while self.pop_before(step).is_some() {}
    }
}
