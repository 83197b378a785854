//! Many records of fields that expire.

use std::borrow::Borrow;
use std::hash::Hash;

use brisa_record::Time;
use serde::{Deserialize, Serialize};

use crate::deadlines::Deadlines;
use crate::ttl_map::{FREED_BY_A_PUT, TtlMap};

/// A [`TtlMap`] for each key, which is kept while it holds a field.
///
/// Each change frees a few records' expired fields, and [`sweep`](Self::sweep) frees all. Neither
/// looks at a record in which nothing has come due. A worker with a key needs no store: its state is
/// the map.
///
/// ```
/// use std::time::Duration;
///
/// use brisa_record::Time;
/// use brisa_state::TtlStore;
///
/// let (mut carts, now) = (TtlStore::default(), Time::from_secs(0));
/// carts.change("ada", now, |cart| cart.put("tea", 2, Duration::from_secs(60), now));
/// assert_eq!(carts.record("ada").and_then(|cart| cart.get("tea", now)), Some(&2));
/// assert_eq!(carts.sweep(Time::from_secs(60)), 1);
/// assert!(carts.is_empty());
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(bound(deserialize = "K: Deserialize<'de> + Eq + Hash, TtlMap<F, V>: Deserialize<'de>"))]
pub struct TtlStore<K, F, V>(Deadlines<K, TtlMap<F, V>>);

impl<K, F, V> Default for TtlStore<K, F, V> {
    fn default() -> Self {
        Self(Deadlines::default())
    }
}

impl<K: Eq + Hash, F: Eq + Hash, V> TtlStore<K, F, V> {
    /// How many records it holds, with those that have expired and are not yet freed.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The key's record, to read.
    pub fn record<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<&TtlMap<F, V>>
    where
        K: Borrow<Q>,
    {
        self.0.get(key).map(|(record, _)| record)
    }

    /// Lends the key's record, which is a new one if none of its fields is live.
    pub fn change<T>(
        &mut self,
        key: K,
        now: Time,
        change: impl FnOnce(&mut TtlMap<F, V>) -> T,
    ) -> T {
        std::iter::from_fn(|| self.clean_one(now)).take(FREED_BY_A_PUT).for_each(drop);
        if self.record(&key).is_none() {
            let mut record = TtlMap::default();
            let result = change(&mut record);
            if let Some(due) = next_visit(&record) {
                self.0.insert(key, record, due);
            }
            return result;
        }
        let changed = self.0.change(&key, |record| {
            if record.clean(now) > 0 && record.is_empty() {
                *record = TtlMap::default();
            }
            (change(record), next_visit(record))
        });
        changed.expect("the key has a record")
    }

    /// Frees every expired field. Gives how many they were.
    pub fn sweep(&mut self, now: Time) -> usize {
        std::iter::from_fn(|| self.clean_one(now)).sum()
    }

    fn clean_one(&mut self, now: Time) -> Option<usize> {
        self.0.change_due(now, |_, record| (record.clean(now), next_visit(record)))
    }
}

/// `None` for a record that need not be kept.
fn next_visit<F: Eq + Hash, V>(record: &TtlMap<F, V>) -> Option<Time> {
    (!record.is_empty()).then(|| record.next_expiry().unwrap_or(Time::MAX))
}
