//! Values by step, for steps that come in any order and may lie far apart.

use std::collections::BTreeMap;

use brisa_state::StepRing;
use serde::{Deserialize, Serialize};

/// Up to this many are quicker to shift than to keep in a tree.
const FEW: usize = 64;

/// The newest, which most records go to, is reached without a search.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sparse<T> {
    newest: Option<(i64, T)>,
    /// Those just before it.
    recent: StepRing<T>,
    /// Those before all of `recent`, once that has been full.
    #[allow(clippy::box_collection, reason = "few keys have one")]
    old: Option<Box<BTreeMap<i64, T>>>,
}

impl<T> Default for Sparse<T> {
    fn default() -> Self {
        Self { newest: None, recent: StepRing::default(), old: None }
    }
}

impl<T> Sparse<T> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.newest.is_none()
    }

    pub fn len(&self) -> usize {
        self.old.as_ref().map_or(0, |old| old.len())
            + self.recent.len()
            + usize::from(!self.is_empty())
    }

    pub fn oldest(&self) -> Option<i64> {
        self.iter().next().map(|(step, _)| step)
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (i64, &T)> {
        let old = self.old.iter().flat_map(|old| old.iter()).map(|(step, value)| (*step, value));
        old.chain(self.recent.range(i64::MIN..i64::MAX))
            .chain(self.newest.iter().map(|(step, value)| (*step, value)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (i64, &mut T)> {
        let old =
            self.old.iter_mut().flat_map(|old| old.iter_mut()).map(|(step, value)| (*step, value));
        old.chain(self.recent.iter_mut())
            .chain(self.newest.iter_mut().map(|(step, value)| (*step, value)))
    }

    /// The step's value, and whether `make` had to give it.
    #[inline(always)]
    pub fn entry(&mut self, step: i64, make: impl FnOnce() -> T) -> (&mut T, bool) {
        if self.newest.as_ref().is_none_or(|(newest, _)| *newest != step) {
            return self.other_entry(step, make);
        }
        (&mut self.newest.as_mut().expect("it has just matched").1, false)
    }

    #[inline(never)]
    fn other_entry(&mut self, step: i64, make: impl FnOnce() -> T) -> (&mut T, bool) {
        if self.recent.len() == FEW {
            self.old.get_or_insert_default().extend(self.recent.pop_before(i64::MAX));
        }
        if self.newest.as_ref().is_none_or(|(newest, _)| *newest < step) {
            if let Some((newest, value)) = self.newest.take() {
                self.recent.entry(newest, || value);
            }
            return (&mut self.newest.insert((step, make())).1, true);
        }
        let mut is_new = false;
        let make = || {
            is_new = true;
            make()
        };
        let value = match self
            .old
            .as_mut()
            .filter(|old| old.last_key_value().is_some_and(|(last, _)| step <= *last))
        {
            Some(old) => old.entry(step).or_insert_with(make),
            None => self.recent.entry(step, make),
        };
        (value, is_new)
    }

    /// Takes out the oldest, if it is before `step`.
    pub fn pop_before(&mut self, step: i64) -> Option<(i64, T)> {
        match self.old.as_mut().and_then(|old| old.first_entry()) {
            Some(oldest) => (*oldest.key() < step).then(|| oldest.remove_entry()),
            None if self.recent.is_empty() => self.newest.take_if(|(newest, _)| *newest < step),
            None => self.recent.pop_before(step),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_a_sorted_map() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut sparse, mut model) = (Sparse::default(), BTreeMap::new());
        for turn in 0..5000 {
            let step = turn / 10 + random.i64(-150..150);
            let (count, is_new) = sparse.entry(step, || 0);
            *count += 1;
            assert_eq!(is_new, !model.contains_key(&step));
            *model.entry(step).or_insert(0) += 1;
            while turn % 900 == 0
                && let Some(oldest) = sparse.pop_before(step)
            {
                assert_eq!(Some(oldest), model.pop_first());
            }
            assert!(sparse.iter().eq(model.iter().map(|(step, count)| (*step, count))));
        }
    }
}
