//! A map that is also a queue by time.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::hash::Hash;

use brisa_record::Time;
use indexmap::IndexMap;
use indexmap::map::Entry::{Occupied, Vacant};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A time, and a number that keeps entries of one time in the order that they were queued.
type Ticket = (Time, u64);

#[derive(Clone, Debug)]
struct Entry<V> {
    value: V,
    due: Time,
    /// Never later than `due`. Putting an entry off, which a timeout does for every item, leaves the
    /// ticket alone until it comes up.
    ticket: Ticket,
}

/// A map whose entries each come due at some time. Finding those that have costs in proportion to
/// their number, and memory follows the entries down as well as up.
#[derive(Clone, Debug)]
pub struct Deadlines<K, V> {
    entries: IndexMap<K, Entry<V>, ahash::RandomState>,
    /// Indexes into `entries`. What is due at `Time::MAX` never comes up, and is left out.
    queue: BTreeMap<Ticket, usize>,
    issued: u64,
}

impl<K, V> Default for Deadlines<K, V> {
    fn default() -> Self {
        Self { entries: IndexMap::default(), queue: BTreeMap::new(), issued: 0 }
    }
}

impl<K, V> Deadlines<K, V> {
    /// How many entries it holds, due or not.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Each entry, with when it is due.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&K, &V, Time)> {
        self.entries.iter().map(|(key, entry)| (key, &entry.value, entry.due))
    }

    /// Nothing is due before this. It may be earlier than any entry, if one was put off.
    pub fn earliest(&self) -> Option<Time> {
        self.queue.first_key_value().map(|(ticket, _)| ticket.0)
    }

    fn issue(&mut self, index: usize, due: Time) {
        self.issued += 1;
        self.entries[index].ticket = (due, self.issued);
        if due < Time::MAX {
            self.queue.insert((due, self.issued), index);
        }
    }

    fn reschedule(&mut self, index: usize, due: Time) {
        let entry = &mut self.entries[index];
        entry.due = due;
        if due < entry.ticket.0 {
            self.queue.remove(&entry.ticket);
            self.issue(index, due);
        }
    }

    fn remove_at(&mut self, index: usize) -> (K, V, Time) {
        let (key, entry) = self.entries.swap_remove_index(index).expect("the index is in use");
        self.queue.remove(&entry.ticket);
        if let Some((_, moved)) = self.entries.get_index(index)
            && let Some(place) = self.queue.get_mut(&moved.ticket)
        {
            *place = index;
        }
        if self.entries.capacity() > 8 * self.len().max(8) {
            self.entries.shrink_to(2 * self.len());
        }
        (key, entry.value, entry.due)
    }

    fn first_due(&mut self, limit: Time) -> Option<usize> {
        loop {
            let first = self.queue.first_entry().filter(|first| first.key().0 <= limit)?;
            let (index, due) = (*first.get(), self.entries[*first.get()].due);
            if due == first.key().0 {
                return Some(index);
            }
            first.remove();
            self.issue(index, due);
        }
    }

    /// Takes out the earliest entry that is due by `limit`.
    pub fn pop_due(&mut self, limit: Time) -> Option<(K, V, Time)> {
        self.first_due(limit).map(|index| self.remove_at(index))
    }

    /// Takes out some entry, due or not.
    pub fn pop_any(&mut self) -> Option<(K, V)> {
        let (key, value, _) = self.remove_at(self.len().checked_sub(1)?);
        Some((key, value))
    }

    /// Lends the earliest entry that is due by `limit`. With its result, `change` gives when the
    /// entry is next due, or `None` to remove it.
    pub fn change_due<T>(
        &mut self,
        limit: Time,
        change: impl FnOnce(&K, &mut V) -> (T, Option<Time>),
    ) -> Option<T> {
        self.first_due(limit).map(|index| self.change_at(index, change))
    }

    fn change_at<T>(
        &mut self,
        index: usize,
        change: impl FnOnce(&K, &mut V) -> (T, Option<Time>),
    ) -> T {
        let (key, entry) = self.entries.get_index_mut(index).expect("the index is in use");
        let (result, due) = change(key, &mut entry.value);
        match due {
            Some(due) => self.reschedule(index, due),
            None => _ = self.remove_at(index),
        }
        result
    }
}

impl<K: Eq + Hash, V> Deadlines<K, V> {
    /// The key's value, and when it is due.
    #[inline]
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<(&V, Time)>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key).map(|entry| (&entry.value, entry.due))
    }

    /// [`get`](Self::get), to change the value.
    pub fn get_mut<Q: Eq + Hash + ?Sized>(&mut self, key: &Q) -> Option<(&mut V, Time)>
    where
        K: Borrow<Q>,
    {
        self.entries.get_mut(key).map(|entry| (&mut entry.value, entry.due))
    }

    /// Adds or replaces an entry. Gives the old value, and when that was due.
    pub fn insert(&mut self, key: K, value: V, due: Time) -> Option<(V, Time)> {
        match self.entries.entry(key) {
            Occupied(mut held) => {
                let (index, entry) = (held.index(), held.get_mut());
                let old = (std::mem::replace(&mut entry.value, value), entry.due);
                self.reschedule(index, due);
                Some(old)
            }
            Vacant(place) => {
                let index = place.index();
                place.insert(Entry { value, due, ticket: (due, 0) });
                self.issue(index, due);
                None
            }
        }
    }

    /// As [`change_due`](Self::change_due), for the entry of `key` if it has one.
    pub fn change<Q: Eq + Hash + ?Sized, T>(
        &mut self,
        key: &Q,
        change: impl FnOnce(&mut V) -> (T, Option<Time>),
    ) -> Option<T>
    where
        K: Borrow<Q>,
    {
        let index = self.entries.get_index_of(key)?;
        Some(self.change_at(index, |_, value| change(value)))
    }

    /// Takes out the key's value, with when it was due.
    pub fn remove<Q: Eq + Hash + ?Sized>(&mut self, key: &Q) -> Option<(V, Time)>
    where
        K: Borrow<Q>,
    {
        let (_, value, due) = self.remove_at(self.entries.get_index_of(key)?);
        Some((value, due))
    }
}

/// As a list of each key, value and time.
impl<K: Serialize, V: Serialize> Serialize for Deadlines<K, V> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de, K: Deserialize<'de> + Eq + Hash, V: Deserialize<'de>> Deserialize<'de>
    for Deadlines<K, V>
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut map = Self::default();
        for (key, value, due) in Vec::<(K, V, Time)>::deserialize(deserializer)? {
            map.insert(key, value, due);
        }
        Ok(map)
    }
}
