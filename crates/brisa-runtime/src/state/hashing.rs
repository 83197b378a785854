//! How keys are spread over workers and slots.

use std::hash::{BuildHasher, Hash, Hasher};

use ahash::AHasher;

use crate::world;

/// One random seed, shared by a stage's senders and its tables so that a key is hashed once.
#[derive(Clone)]
pub(crate) struct Hashing(ahash::RandomState);

impl Default for Hashing {
    fn default() -> Self {
        Self(world::random_state())
    }
}

impl Hashing {
    /// The low half places a key in a table. The high half picks its worker.
    #[inline(always)]
    pub fn of(&self, key: &impl Hash) -> u64 {
        self.fed(|hasher| key.hash(hasher))
    }

    /// The same for a key that is not at hand, of which `feed` gives the parts.
    #[inline(always)]
    pub fn fed(&self, feed: impl FnOnce(&mut AHasher)) -> u64 {
        let mut hasher = self.0.build_hasher();
        feed(&mut hasher);
        hasher.finish()
    }

    /// Which of so many workers owns the key with this hash.
    #[inline(always)]
    pub fn owner(hash: u64, workers: usize) -> usize {
        (((hash >> 32) * workers as u64) >> 32) as usize
    }
}

/// A stretch of the hashes that place keys in tables. It may wrap around.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sweep {
    pub start: u32,
    pub length: u64,
}

impl Sweep {
    /// The length that covers every key.
    pub const WHOLE: u64 = 1 << 32;

    pub fn covers(self, hash: u32) -> bool {
        u64::from(hash.wrapping_sub(self.start)) < self.length
    }
}
