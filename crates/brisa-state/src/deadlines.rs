//! A map that is also a queue by time.

use std::borrow::Borrow;
use std::hash::Hash;

use brisa_record::Time;
use hashbrown::HashTable;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use slab::Slab;

use crate::tickets::{Ticket, Tickets};

#[derive(Clone, Debug)]
struct Entry<K, V> {
    key: K,
    value: V,
    hash: u64,
    due: Time,
    /// The time and number of its ticket. That is never later than `due`: putting an entry off, which a timeout does for
    /// every item, leaves the ticket alone until it comes up.
    ticket: (Time, u64),
}

/// A map whose entries each come due at some time. Finding those that have costs in proportion to
/// their number, and memory follows the entries down as well as up.
#[derive(Clone, Debug)]
pub struct Deadlines<K, V> {
    entries: Slab<Entry<K, V>>,
    slots: HashTable<usize>,
    hasher: ahash::RandomState,
    /// A ticket that no entry holds any more stays until it comes up. The first is never such.
    queue: Tickets,
    issued: u64,
}

impl<K, V> Default for Deadlines<K, V> {
    fn default() -> Self {
        let (entries, slots, hasher, queue) = Default::default();
        Self { entries, slots, hasher, queue, issued: 0 }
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
        self.entries.iter().map(|(_, entry)| (&entry.key, &entry.value, entry.due))
    }

    /// Nothing is due before this. It may be earlier than any entry, if one was put off. What is due at `Time::MAX` never
    /// comes up.
    #[inline]
    pub fn earliest(&self) -> Option<Time> {
        self.queue.first().map(|ticket| ticket.time).filter(|time| *time < Time::MAX)
    }

    #[inline]
    fn issue(&mut self, slot: usize, time: Time) {
        self.issued += 1;
        self.entries[slot].ticket = (time, self.issued);
        self.queue.push(Ticket { time, number: self.issued, slot });
    }

    #[inline]
    fn reschedule(&mut self, slot: usize, due: Time) {
        let entry = &mut self.entries[slot];
        entry.due = due;
        if due < entry.ticket.0 {
            self.issue(slot, due);
            self.tidy();
        }
    }

    #[inline]
    fn remove_at(&mut self, slot: usize) -> (K, V, Time) {
        let Entry { key, value, hash, due, .. } = self.entries.remove(slot);
        self.slots.find_entry(hash, |own| *own == slot).expect("it is indexed").remove();
        self.tidy();
        (key, value, due)
    }

    /// Drops the void tickets that are first, and starts afresh once most of the memory is idle.
    #[inline]
    fn tidy(&mut self) {
        while let Some(Ticket { number, slot, .. }) = self.queue.first()
            && self.entries.get(slot).is_none_or(|entry| entry.ticket.1 != number)
        {
            self.queue.drop_first();
        }
        if self.entries.capacity().max(2 * self.queue.len()) > 8 * self.len().max(8) {
            self.compact();
        }
    }

    #[cold]
    fn compact(&mut self) {
        let mut entries = Slab::with_capacity(2 * self.len());
        self.slots = HashTable::with_capacity(2 * self.len());
        for entry in self.entries.drain() {
            let (hash, slot) = (entry.hash, entries.insert(entry));
            self.slots.insert_unique(hash, slot, |slot| entries[*slot].hash);
        }
        let tickets = entries.iter().map(|(slot, &Entry { ticket: (time, number), .. })| Ticket {
            time,
            number,
            slot,
        });
        (self.queue, self.entries) = (tickets.collect(), entries);
    }

    #[inline]
    fn first_due(&mut self, limit: Time) -> Option<usize> {
        loop {
            let Ticket { time, slot, .. } =
                self.queue.first().filter(|first| first.time <= limit && first.time < Time::MAX)?;
            let due = self.entries[slot].due;
            if due == time {
                return Some(slot);
            }
            self.issue(slot, due);
            self.tidy();
        }
    }

    /// Takes out the earliest entry that is due by `limit`.
    pub fn pop_due(&mut self, limit: Time) -> Option<(K, V, Time)> {
        self.first_due(limit).map(|slot| self.remove_at(slot))
    }

    /// Takes out some entry, due or not.
    pub(crate) fn pop_any(&mut self) -> Option<(K, V)> {
        let (key, value, _) = self.remove_at(self.queue.first()?.slot);
        Some((key, value))
    }

    /// Lends the earliest entry that is due by `limit`. With its result, `change` gives when the
    /// entry is next due, or `None` to remove it.
    #[inline]
    pub fn change_due<T>(
        &mut self,
        limit: Time,
        change: impl FnOnce(&K, &mut V) -> (T, Option<Time>),
    ) -> Option<T> {
        self.first_due(limit).map(|slot| self.change_at(slot, change))
    }

    #[inline]
    fn change_at<T>(
        &mut self,
        slot: usize,
        change: impl FnOnce(&K, &mut V) -> (T, Option<Time>),
    ) -> T {
        let entry = &mut self.entries[slot];
        let (result, due) = change(&entry.key, &mut entry.value);
        match due {
            Some(due) => self.reschedule(slot, due),
            None => _ = self.remove_at(slot),
        }
        result
    }
}

impl<K: Eq + Hash, V> Deadlines<K, V> {
    #[inline]
    fn slot_of<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        if self.is_empty() {
            return None;
        }
        self.slots
            .find(self.hasher.hash_one(key), |slot| self.entries[*slot].key.borrow() == key)
            .copied()
    }

    /// The key's value, and when it is due.
    #[inline]
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<(&V, Time)>
    where
        K: Borrow<Q>,
    {
        let entry = &self.entries[self.slot_of(key)?];
        Some((&entry.value, entry.due))
    }

    /// [`get`](Self::get), to change the value.
    pub fn get_mut<Q: Eq + Hash + ?Sized>(&mut self, key: &Q) -> Option<(&mut V, Time)>
    where
        K: Borrow<Q>,
    {
        let slot = self.slot_of(key)?;
        let entry = &mut self.entries[slot];
        Some((&mut entry.value, entry.due))
    }

    /// Adds or replaces an entry. Gives the old value, and when that was due.
    #[inline]
    pub fn insert(&mut self, key: K, value: V, due: Time) -> Option<(V, Time)> {
        let hash = self.hasher.hash_one(&key);
        if let Some(&slot) = self.slots.find(hash, |slot| self.entries[*slot].key == key) {
            let entry = &mut self.entries[slot];
            let old = (std::mem::replace(&mut entry.value, value), entry.due);
            self.reschedule(slot, due);
            return Some(old);
        }
        let slot = self.entries.insert(Entry { key, value, hash, due, ticket: (due, 0) });
        self.slots.insert_unique(hash, slot, |slot| self.entries[*slot].hash);
        self.issue(slot, due);
        None
    }

    /// As [`change_due`](Self::change_due), for the entry of `key` if it has one.
    #[inline]
    pub fn change<Q: Eq + Hash + ?Sized, T>(
        &mut self,
        key: &Q,
        change: impl FnOnce(&mut V) -> (T, Option<Time>),
    ) -> Option<T>
    where
        K: Borrow<Q>,
    {
        let slot = self.slot_of(key)?;
        Some(self.change_at(slot, |_, value| change(value)))
    }

    /// Takes out the key's value, with when it was due.
    #[inline]
    pub fn remove<Q: Eq + Hash + ?Sized>(&mut self, key: &Q) -> Option<(V, Time)>
    where
        K: Borrow<Q>,
    {
        let (_, value, due) = self.remove_at(self.slot_of(key)?);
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
