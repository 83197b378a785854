//! The keyed table: open addressing with linear probing, and a note of which keys changed.
//!
//! It exists because a batch tells which keys come next, and `HashMap` cannot prefetch.

use std::num::NonZeroU32;

use super::Sweep;

pub(crate) struct Entry<K, S> {
    pub key: K,
    pub state: S,
    hash: NonZeroU32,
    /// Panics since this key last handled an item.
    pub panics: u16,
    marks: Marks,
}

/// Bits rather than `bool`s, so that an empty slot is told by its zero hash and not by one of them.
type Marks = u8;
const CHANGED: Marks = 1;
/// `take_changes` has reported the key, so its removal is news.
const REPORTED: Marks = 2;

pub(crate) struct Table<K, S> {
    /// A power of two of them, never all in use.
    slots: Vec<Option<Entry<K, S>>>,
    /// A bit for each slot, set if its entry is marked as changed. That stays until the sweep.
    changed: Vec<Block>,
    removed: Vec<K>,
    len: usize,
    /// Slots go by a hash's top bits, so that a resize moves through memory in order.
    shift: u32,
}

/// From this size on, memory counts for more than short probes.
const DENSE_BYTES: usize = 128 << 20;
const FEWEST_SLOTS: usize = 32;

type Block = u32;
const BLOCK: usize = Block::BITS as usize;

#[inline(always)]
fn bit(slot: usize) -> Block {
    1 << (slot % BLOCK)
}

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
            changed: vec![0; count / BLOCK],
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

    /// Whether the entries have outgrown the core's own caches, so that prefetching pays.
    pub fn is_large(&self) -> bool {
        self.len > 4096 || (size_of::<Entry<K, S>>() > 64 && self.len > 128)
    }

    /// A collision costs a mispredicted branch, so a table is as sparse as its size affords.
    fn most_keys(slots: usize) -> usize {
        match slots * size_of::<Option<Entry<K, S>>>() {
            ..0x4_0000 => slots / 16,
            0x4_0000..0x20_0000 => slots / 8,
            0x20_0000..0x80_0000 => slots / 4,
            0x80_0000..DENSE_BYTES => slots / 2,
            _ => slots / 4 * 3,
        }
    }

    /// The key's slot, which holds until the next insertion or removal.
    pub fn find(&self, hash: u32, key: &K) -> Option<usize> {
        find::<false, _, _>(&self.slots, self.shift, hash, |held| held == key)
    }

    #[inline(always)]
    pub fn view(&mut self) -> View<'_, K, S> {
        View { slots: &mut self.slots, changed: &mut self.changed, shift: self.shift }
    }

    pub fn get(&self, slot: usize) -> Option<&Entry<K, S>> {
        self.slots[slot].as_ref()
    }

    /// The entry in `slot`, which now counts as changed.
    #[inline(always)]
    pub fn change(&mut self, slot: usize) -> &mut Entry<K, S> {
        change(&mut self.slots, &mut self.changed, slot)
    }

    /// Adds a key that the table does not hold, and gives its slot.
    #[inline(always)]
    pub fn insert(&mut self, hash: u32, key: K, state: S) -> usize {
        self.add(Entry { key, state, hash: nonzero(hash), panics: 0, marks: CHANGED })
    }

    /// [`insert`](Self::insert) for a key that the last checkpoint holds.
    pub fn restore(&mut self, hash: u32, key: K, state: S) {
        self.add(Entry { key, state, hash: nonzero(hash), panics: 0, marks: REPORTED });
    }

    /// Makes room for so many keys.
    pub fn reserve(&mut self, keys: usize) {
        let mut slots = self.slots.len();
        while Self::most_keys(slots) < keys {
            slots *= 2;
        }
        self.resize(slots);
    }

    #[inline(always)]
    fn add(&mut self, entry: Entry<K, S>) -> usize {
        if self.len >= Self::most_keys(self.slots.len()) {
            self.resize(self.slots.len() * 2);
        }
        self.place(entry)
    }

    #[inline(always)]
    fn place(&mut self, entry: Entry<K, S>) -> usize {
        let mut slot = home(entry.hash, self.shift);
        while self.slots[slot].is_some() {
            slot = after(slot, &self.slots);
        }
        if entry.marks & CHANGED != 0 {
            self.changed[slot / BLOCK] |= bit(slot);
        }
        self.slots[slot] = Some(entry);
        self.len += 1;
        slot
    }

    fn lift(&mut self, slot: usize) -> Option<Entry<K, S>> {
        let entry = self.slots[slot].take()?;
        if entry.marks & CHANGED != 0 {
            self.changed[slot / BLOCK] &= !bit(slot);
        }
        self.len -= 1;
        Some(entry)
    }

    pub fn remove(&mut self, slot: usize) {
        let entry = self.lift(slot).expect("the slot came from `find`");
        if entry.marks & REPORTED != 0 {
            self.removed.push(entry.key);
        }
        // The rest of the run may have probed past this slot, so each is placed again.
        let mut next = after(slot, &self.slots);
        while let Some(entry) = self.lift(next) {
            self.place(entry);
            next = after(next, &self.slots);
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
        for entry in old.slots.into_iter().flatten() {
            self.place(entry);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry<K, S>> {
        self.slots.iter().flatten()
    }

    /// Lends about `count` entries whose hashes are `from` or more, and gives the hash to go on from. A key that
    /// stays is lent once, however the table is resized between pages.
    pub fn page(&self, from: u32, count: usize, mut each: impl FnMut(&Entry<K, S>)) -> Option<u32> {
        const MOST_SLOTS: usize = 1 << 14;
        let (first, mut lent) = ((from >> self.shift) as usize, 0);
        // A run of entries may go on past the last slot.
        for at in first.. {
            let home = |entry: &Entry<K, S>| (entry.hash.get() >> self.shift) as usize;
            match &self.slots[at & (self.slots.len() - 1)] {
                Some(entry)
                    if entry.hash.get() >= from
                        && at.wrapping_sub(home(entry)) < self.slots.len() =>
                {
                    each(entry);
                    lent += 1;
                }
                None if at + 1 >= self.slots.len() => break,
                None if lent >= count || at - first >= MOST_SLOTS => {
                    return Some((at as u32 + 1) << self.shift);
                }
                _ => {}
            }
        }
        None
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

    /// The reported keys that have gone since the last call. One may have come back, as a change.
    pub fn take_removed(&mut self) -> Vec<K> {
        std::mem::take(&mut self.removed)
    }

    /// Reports the entries that have changed since the last call, each with whether its key was reported
    /// before. It reads no other. A [`sweep`](Self::sweep) must follow before the table changes again.
    pub fn take_changes(&mut self, mut each: impl FnMut(&Entry<K, S>, bool)) {
        for (block, &(mut bits)) in self.slots.chunks_mut(BLOCK).zip(&self.changed) {
            while bits != 0 {
                let entry = block[bits.trailing_zeros() as usize].as_mut().expect("its bit is set");
                let was_reported = std::mem::replace(&mut entry.marks, REPORTED) & REPORTED != 0;
                each(entry, was_reported);
                bits &= bits - 1;
            }
        }
    }

    /// Lends the entries in `sweep` that `take_changes` has not just reported.
    pub fn sweep(&mut self, sweep: Sweep, mut each: impl FnMut(&Entry<K, S>)) {
        let (first, homes) = (sweep.start >> self.shift, (sweep.length >> self.shift) + 1);
        for step in 0..self.slots.len() {
            let slot = (first as usize + step) & (self.slots.len() - 1);
            if self.changed[slot / BLOCK] & bit(slot) != 0 {
                continue;
            }
            match &self.slots[slot] {
                Some(entry) if sweep.covers(entry.hash.get()) => each(entry),
                None if step as u64 > homes => break,
                _ => {}
            }
        }
        self.changed.fill(0);
    }
}

/// A table whose set of keys cannot change, so that a loop can keep all of it in registers.
pub(crate) struct View<'a, K, S> {
    slots: &'a mut [Option<Entry<K, S>>],
    changed: &'a mut [Block],
    shift: u32,
}

impl<K: Eq, S> View<'_, K, S> {
    /// Starts loading the memory that a later `find` of this hash will read.
    #[inline(always)]
    pub fn prefetch(&self, hash: u32) {
        let home = self.slots.as_ptr().wrapping_add(home(nonzero(hash), self.shift));
        let line = |line: usize| prefetch(home.cast::<u8>().wrapping_add(line * 64));
        line(0);
        line(1);
        // The largest tables are the fullest, and there a line too few means a wait for main memory.
        // A large entry spans as many.
        if size_of_val(self.slots) >= DENSE_BYTES || size_of::<Entry<K, S>>() > 128 {
            line(2);
            line(3);
        }
    }

    /// The key's slot and its entry, which now counts as changed.
    #[inline(always)]
    pub fn change<const LARGE: bool>(
        &mut self,
        hash: u32,
        is_key: impl Fn(&K) -> bool,
    ) -> Option<(usize, &mut Entry<K, S>)> {
        let slot = find::<LARGE, _, _>(self.slots, self.shift, hash, is_key)?;
        Some((slot, self.change_at(slot)))
    }

    #[inline(always)]
    pub fn change_at(&mut self, slot: usize) -> &mut Entry<K, S> {
        change(self.slots, self.changed, slot)
    }
}

#[inline(always)]
fn home(hash: NonZeroU32, shift: u32) -> usize {
    (hash.get() >> shift) as usize
}

#[inline(always)]
fn after<T>(slot: usize, slots: &[T]) -> usize {
    (slot + 1) & (slots.len() - 1)
}

#[inline(always)]
fn find<const LARGE: bool, K: Eq, S>(
    slots: &[Option<Entry<K, S>>],
    shift: u32,
    hash: u32,
    is_key: impl Fn(&K) -> bool,
) -> Option<usize> {
    let hash = nonzero(hash);
    let mut slot = home(hash, shift);
    if LARGE {
        // In a fuller table many keys sit one past their home. This step there takes no branch.
        let found = slots[slot].as_ref().map_or(0, |entry| entry.hash.get());
        slot = (slot + usize::from(found != hash.get())) & (slots.len() - 1);
    }
    loop {
        let entry = slots[slot].as_ref()?;
        if entry.hash == hash && is_key(&entry.key) {
            return Some(slot);
        }
        std::hint::cold_path();
        slot = after(slot, slots);
    }
}

#[inline(always)]
fn change<'a, K, S>(
    slots: &'a mut [Option<Entry<K, S>>],
    changed: &mut [Block],
    slot: usize,
) -> &'a mut Entry<K, S> {
    let entry = slots[slot].as_mut().expect("the slot came from `find`");
    if entry.marks & CHANGED == 0 {
        std::hint::cold_path();
        entry.marks |= CHANGED;
        changed[slot / BLOCK] |= bit(slot);
    }
    entry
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
    use crate::state::Hashing;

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
                table.take_removed().iter().for_each(|key| _ = saved.remove(key));
                let mut reported = HashSet::new();
                table.take_changes(|Entry { key, state, .. }, was_reported| {
                    assert!(touched.contains(key), "seed {seed}: {key} did not change");
                    assert_eq!(saved.insert(*key, *state).is_some(), was_reported);
                    reported.insert(*key);
                });
                let sweep =
                    Sweep { start: random.u32(..), length: random.u64(..Sweep::WHOLE * 5 / 4) };
                let mut unswept: HashSet<_> =
                    model.keys().filter(|key| sweep.covers(hash(**key) | 1)).collect();
                unswept.retain(|key| !reported.contains(key));
                table.sweep(sweep, |entry| assert!(unswept.remove(&entry.key)));
                assert!(unswept.is_empty(), "seed {seed}: {unswept:?}");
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
        assert!(table.slot_count() <= 128 && table.removed.is_empty(), "{}", table.slot_count());
    }
}
