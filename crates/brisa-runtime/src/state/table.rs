//! The keyed table: open addressing with linear probing, and a note of which keys changed.
//!
//! It exists because a batch tells which keys come next, and `HashMap` cannot prefetch.

use std::hash::Hash;
use std::num::NonZeroU32;

/// One random seed, shared by a stage's senders and its tables so that a key is hashed once.
#[derive(Clone, Default)]
pub(crate) struct Hashing(ahash::RandomState);

impl Hashing {
    /// The low half places a key in a table. The high half picks its worker.
    #[inline(always)]
    pub fn of(&self, key: &impl Hash) -> u64 {
        self.0.hash_one(key)
    }
}

pub(crate) struct Entry<K, S> {
    pub key: K,
    pub state: S,
    hash: NonZeroU32,
    /// Panics since this key last handled an item.
    pub panics: u16,
    /// Whether `take_changes` has reported the key, so that its removal is news.
    reported: bool,
}

pub(crate) struct Table<K, S> {
    /// A power of two of them, never all in use.
    slots: Vec<Option<Entry<K, S>>>,
    /// A bit per slot.
    changed: Vec<u64>,
    removed: Vec<K>,
    len: usize,
    /// Slots go by a hash's top bits, so that a resize moves through memory in order.
    shift: u32,
}

const FEWEST_SLOTS: usize = 8;

#[inline(always)]
fn nonzero(hash: u32) -> NonZeroU32 {
    NonZeroU32::MIN | hash
}

impl<K: Eq, S> Table<K, S> {
    pub fn new() -> Self {
        Self::with_slots(FEWEST_SLOTS)
    }

    fn with_slots(count: usize) -> Self {
        assert!(count <= 1 << 31, "one worker holds at most a billion keys");
        Self {
            slots: std::iter::repeat_with(|| None).take(count).collect(),
            changed: vec![0; count.div_ceil(64)],
            removed: Vec::new(),
            len: 0,
            shift: 32 - count.ilog2(),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// One more than the greatest slot number.
    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    /// Whether it has outgrown the core's own caches, so that prefetching pays.
    pub fn is_large(&self) -> bool {
        size_of_val(&*self.slots) > 256 << 10
    }

    /// A collision costs a mispredicted branch, so a table is as sparse as its size affords.
    fn most_keys(slots: usize) -> usize {
        match slots * size_of::<Option<Entry<K, S>>>() {
            ..0x2_0000 => slots / 8,
            0x2_0000..0x80_0000 => slots / 4,
            0x80_0000..0x400_0000 => slots / 2,
            _ => slots / 4 * 3,
        }
    }

    #[inline(always)]
    fn home(&self, hash: NonZeroU32) -> usize {
        (hash.get() >> self.shift) as usize
    }

    #[inline(always)]
    fn after(&self, slot: usize) -> usize {
        (slot + 1) & (self.slots.len() - 1)
    }

    /// Starts loading the memory that a later `find` of this hash will read.
    #[inline(always)]
    pub fn prefetch(&self, hash: u32) {
        let home = self.slots.as_ptr().wrapping_add(self.home(nonzero(hash)));
        prefetch(home.cast());
        prefetch(home.cast::<u8>().wrapping_add(64));
    }

    /// The key's slot, which holds until the next insertion or removal.
    #[inline(always)]
    pub fn find(&self, hash: u32, key: &K) -> Option<usize> {
        let hash = nonzero(hash);
        let mut slot = self.home(hash);
        loop {
            let entry = self.slots[slot].as_ref()?;
            if entry.hash == hash && entry.key == *key {
                return Some(slot);
            }
            slot = self.after(slot);
        }
    }

    pub fn get(&self, slot: usize) -> Option<&Entry<K, S>> {
        self.slots[slot].as_ref()
    }

    /// The entry in `slot`, which now counts as changed.
    #[inline(always)]
    pub fn change(&mut self, slot: usize) -> &mut Entry<K, S> {
        self.changed[slot / 64] |= 1 << (slot % 64);
        self.slots[slot].as_mut().expect("the slot came from `find`")
    }

    /// Adds a key that the table does not hold, and gives its slot.
    #[inline]
    pub fn insert(&mut self, hash: u32, key: K, state: S) -> usize {
        if self.len >= Self::most_keys(self.slots.len()) {
            self.resize(self.slots.len() * 2);
        }
        self.place(Entry { key, state, hash: nonzero(hash), panics: 0, reported: false }, true)
    }

    #[inline]
    fn place(&mut self, entry: Entry<K, S>, changed: bool) -> usize {
        let mut slot = self.home(entry.hash);
        while self.slots[slot].is_some() {
            slot = self.after(slot);
        }
        self.slots[slot] = Some(entry);
        self.changed[slot / 64] |= u64::from(changed) << (slot % 64);
        self.len += 1;
        slot
    }

    /// Empties a slot. Gives what it held, and whether that had changed.
    fn lift(&mut self, slot: usize) -> Option<(Entry<K, S>, bool)> {
        let entry = self.slots[slot].take()?;
        let (word, bit) = (&mut self.changed[slot / 64], 1 << (slot % 64));
        let changed = *word & bit != 0;
        *word &= !bit;
        self.len -= 1;
        Some((entry, changed))
    }

    pub fn remove(&mut self, slot: usize) {
        let (entry, _) = self.lift(slot).expect("the slot came from `find`");
        if entry.reported {
            self.removed.push(entry.key);
        }
        // The rest of the run may have probed past this slot, so each is placed again.
        let mut next = self.after(slot);
        while let Some((entry, changed)) = self.lift(next) {
            self.place(entry, changed);
            next = self.after(next);
        }
        let half = self.slots.len() / 2;
        if half >= FEWEST_SLOTS && self.len < Self::most_keys(half) / 4 {
            self.resize(half);
        }
    }

    #[cold]
    fn resize(&mut self, slots: usize) {
        let old = std::mem::replace(self, Self::with_slots(slots));
        self.removed = old.removed;
        for (slot, entry) in old.slots.into_iter().enumerate() {
            if let Some(entry) = entry {
                self.place(entry, old.changed[slot / 64] >> (slot % 64) & 1 == 1);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry<K, S>> {
        self.slots.iter().flatten()
    }

    /// Hands over every key with its state, and keeps the memory if it was put to use.
    pub fn drain(&mut self, mut each: impl FnMut(K, S)) {
        for entry in self.slots.iter_mut().filter_map(Option::take) {
            each(entry.key, entry.state);
        }
        self.changed.fill(0);
        if std::mem::take(&mut self.len) < Self::most_keys(self.slots.len()) / 4 {
            *self = Self::new();
        }
    }

    /// Reports what happened since the last call: removed keys first, then changed ones with
    /// their state. It reads one bit for each slot that did not change.
    pub fn take_changes(&mut self, mut each: impl FnMut(&K, Option<&S>)) {
        for key in std::mem::take(&mut self.removed) {
            each(&key, None);
        }
        for (index, word) in self.changed.iter_mut().enumerate() {
            while *word != 0 {
                let slot = &mut self.slots[index * 64 + word.trailing_zeros() as usize];
                let entry = slot.as_mut().expect("only slots in use are marked");
                entry.reported = true;
                each(&entry.key, Some(&entry.state));
                *word &= *word - 1;
            }
        }
    }
}

#[inline(always)]
#[allow(unsafe_code, reason = "`docs/benchmarks.md` gives the measured gain")]
fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch is a hint that cannot fault on any address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use super::*;

    /// `saved` follows the table through `take_changes` alone, as a checkpoint would.
    fn matches_a_hash_map(seed: u64, hash: impl Fn(u32) -> u32) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut table = Table::new();
        let (mut model, mut saved, mut touched) = (HashMap::new(), HashMap::new(), HashSet::new());
        for step in 0..6000 {
            let key = random.u32(..400);
            let found = table.find(hash(key), &key);
            assert_eq!(found.map(|slot| table.get(slot).unwrap().state), model.get(&key).copied());
            let shrinking = step / 1500 % 2 == 1;
            if random.u8(..20) < if shrinking { 19 } else { 4 } {
                found.into_iter().for_each(|slot| table.remove(slot));
                model.remove(&key);
            } else {
                let slot = found.unwrap_or_else(|| table.insert(hash(key), key, 0));
                table.change(slot).state += step;
                *model.entry(key).or_insert(0) += step;
            }
            touched.insert(key);
            assert_eq!(table.len(), model.len());
            if random.u8(..) == 0 {
                table.take_changes(|key, state| {
                    assert!(touched.contains(key), "seed {seed}: {key} did not change");
                    match state {
                        Some(state) => saved.insert(*key, *state),
                        None => saved.remove(key),
                    };
                });
                touched.clear();
                assert_eq!(saved, model, "seed {seed}");
            }
        }
    }

    #[test]
    fn behaves_as_a_hash_map_and_reports_just_what_changed() {
        for seed in 0..10 {
            matches_a_hash_map(seed, |key| key.wrapping_mul(0x9e37_79b9));
        }
    }

    #[test]
    fn keys_with_one_hash_stay_apart_across_the_end_of_the_slots() {
        matches_a_hash_map(1, |key| u32::MAX - key % 3);
    }

    #[test]
    fn memory_returns_when_keys_go() {
        let (mut table, hashing) = (Table::new(), Hashing::default());
        for key in 0..100_000 {
            table.insert(hashing.of(&key) as u32, key, ());
        }
        for key in 0..100_000 {
            table.remove(table.find(hashing.of(&key) as u32, &key).unwrap());
        }
        assert!(table.slot_count() <= 64 && table.removed.is_empty(), "{}", table.slot_count());
    }
}
