//! A fingerprint of totals by key, so that engines can be compared without moving their results.

use std::hash::Hash;

use ahash::{AHashMap, RandomState};
use serde::{Deserialize, Serialize};

const HASHER: RandomState = RandomState::with_seeds(1, 2, 3, 4);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    pub keys: u64,
    checksum: u64,
}

impl Digest {
    pub fn add(&mut self, key: &impl Hash, total: u64) {
        self.add_row(&(key, total));
    }

    #[inline]
    pub fn add_row(&mut self, row: &impl Hash) {
        self.merge(&Self { keys: 1, checksum: HASHER.hash_one(row) });
    }

    pub fn merge(&mut self, other: &Self) {
        self.keys += other.keys;
        self.checksum = self.checksum.wrapping_add(other.checksum);
    }

    pub fn of_totals<K: Hash>(totals: &AHashMap<K, u64>) -> Self {
        let mut digest = Self::default();
        totals.iter().for_each(|(key, total)| digest.add(key, *total));
        digest
    }

    /// The right answer, from a plain loop.
    pub fn expected<K: Eq + Hash>(pairs: impl Iterator<Item = (K, u64)>) -> Self {
        let mut totals = AHashMap::new();
        pairs.for_each(|(key, value)| *totals.entry(key).or_default() += value);
        Self::of_totals(&totals)
    }
}

impl std::iter::Sum for Digest {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut digest = Self::default();
        parts.for_each(|part| digest.merge(&part));
        digest
    }
}
