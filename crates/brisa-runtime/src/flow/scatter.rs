//! Deals a batch's items out by their hashes.

use std::mem::MaybeUninit;

use super::Batch;
use crate::state::Hashing;

/// Moves each item to the part that the high half of its hash picks, with its stamp and the low
/// half of its hash. The parts start empty.
#[inline(always)]
pub(super) fn scatter<T>(
    batch: &mut Batch<T>,
    parts: &mut [Batch<T>],
    hash_of: impl Fn(&T) -> u64 + Clone,
) {
    let width = parts.len();
    let locate = move |item: &T| {
        let hash = hash_of(item);
        (Hashing::owner(hash, width), hash as u32)
    };
    let share = batch.items.len() / parts.len();
    let mut items = batch.items.drain(..);
    let overflow = match batch.stamps.is_empty() && share > 0 {
        true => fill(parts, share + share / 4, &mut items, locate.clone()),
        false => None,
    };
    let mut stamps = batch.stamps.drain(..);
    for item in overflow.into_iter().chain(items) {
        let (owner, hash) = locate(&item);
        parts[owner].items.push(item);
        parts[owner].hashes.push(hash);
        if let Some(stamp) = stamps.next() {
            parts[owner].stamps.push(stamp);
        }
    }
}

/// The memory of one part, and how much of it is written.
struct Cursor<'a, T> {
    items: &'a mut [MaybeUninit<T>],
    hashes: &'a mut [MaybeUninit<u32>],
    len: usize,
}

/// Deals items until one does not fit in its part's memory, and gives that one back.
#[allow(unsafe_code, reason = "`docs/benchmarks.md` gives the measured gain")]
fn fill<T>(
    parts: &mut [Batch<T>],
    room: usize,
    items: &mut impl Iterator<Item = T>,
    locate: impl Fn(&T) -> (usize, u32),
) -> Option<T> {
    let cursors = parts.iter_mut().map(|Batch { items, hashes, .. }| {
        assert!(items.is_empty() && hashes.is_empty(), "the parts start empty");
        items.reserve_exact(room);
        // Items of no size have endless capacity.
        hashes.reserve_exact(items.capacity().min(room * 4));
        Cursor { items: items.spare_capacity_mut(), hashes: hashes.spare_capacity_mut(), len: 0 }
    });
    let mut cursors: Vec<_> = cursors.collect();
    let overflow = deal(&mut cursors, items, locate);
    let lengths: Vec<_> = cursors.into_iter().map(|cursor| cursor.len).collect();
    for (part, len) in parts.iter_mut().zip(lengths) {
        // SAFETY: both vectors were empty, and the first `len` places of each have been written.
        unsafe {
            part.items.set_len(len);
            part.hashes.set_len(len);
        }
    }
    overflow
}

/// With no call to grow a `Vec` in this loop, all but the cursors stays in registers.
#[inline(never)]
fn deal<T>(
    cursors: &mut [Cursor<T>],
    items: &mut impl Iterator<Item = T>,
    locate: impl Fn(&T) -> (usize, u32),
) -> Option<T> {
    for item in items {
        let (owner, hash) = locate(&item);
        let Cursor { items, hashes, len } = &mut cursors[owner];
        let at = *len;
        let (Some(item_place), Some(hash_place)) = (items.get_mut(at), hashes.get_mut(at)) else {
            return Some(item);
        };
        *len = at + 1;
        item_place.write(item);
        hash_place.write(hash);
    }
    None
}
