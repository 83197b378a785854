//! Values by step, for steps that come in any order and may lie far apart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The newest, which most records go to, is reached without a search.
#[derive(Serialize, Deserialize)]
pub(crate) struct Sparse<T> {
    newest: Option<(i64, T)>,
    older: BTreeMap<i64, T>,
}

impl<T> Default for Sparse<T> {
    fn default() -> Self {
        Self { newest: None, older: BTreeMap::new() }
    }
}

impl<T> Sparse<T> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.newest.is_none()
    }

    pub fn len(&self) -> usize {
        self.older.len() + usize::from(self.newest.is_some())
    }

    pub fn oldest(&self) -> Option<i64> {
        self.iter().next().map(|(step, _)| step)
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (i64, &T)> {
        let older = self.older.iter().map(|(step, value)| (*step, value));
        older.chain(self.newest.iter().map(|(step, value)| (*step, value)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (i64, &mut T)> {
        let older = self.older.iter_mut().map(|(step, value)| (*step, value));
        older.chain(self.newest.iter_mut().map(|(step, value)| (*step, value)))
    }

    /// The step's value, and whether `make` had to give it.
    #[inline(always)]
    pub fn entry(&mut self, step: i64, make: impl FnOnce() -> T) -> (&mut T, bool) {
        match &mut self.newest {
            Some((newest, _)) if step < *newest => Self::older_entry(&mut self.older, step, make),
            newest => {
                let is_new = newest.as_ref().is_none_or(|(newest, _)| *newest < step);
                if is_new {
                    self.older.extend(newest.take());
                }
                (&mut newest.get_or_insert_with(|| (step, make())).1, is_new)
            }
        }
    }

    fn older_entry(
        older: &mut BTreeMap<i64, T>,
        step: i64,
        make: impl FnOnce() -> T,
    ) -> (&mut T, bool) {
        let mut is_new = false;
        let value = older.entry(step).or_insert_with(|| {
            is_new = true;
            make()
        });
        (value, is_new)
    }

    /// Takes out the oldest, if it is before `step`.
    pub fn pop_before(&mut self, step: i64) -> Option<(i64, T)> {
        match self.older.first_entry() {
            Some(oldest) => (*oldest.key() < step).then(|| oldest.remove_entry()),
            None => self.newest.take_if(|(newest, _)| *newest < step),
        }
    }
}
