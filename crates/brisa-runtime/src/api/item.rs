//! What can travel along an edge, and what can be kept as state.

use std::fmt::Debug;
use std::hash::Hash;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Any value that stages can pass to each other. It needs no `impl`.
///
/// `Debug` is for its dead letter, which shows its JSON instead if it derives `Serialize`.
/// It is cloned only for an output with several targets.
pub trait Item: Clone + Debug + Send + Sync + 'static {}

impl<T: Clone + Debug + Send + Sync + 'static> Item for T {}

/// Any value that the runtime can keep for a worker. It needs no `impl`.
pub trait State: Default + Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Default + Serialize + DeserializeOwned + Send + Sync + 'static> State for T {}

/// A file or other named input, from [`Place::source`](crate::Place::source).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub(crate) generator: u32,
    /// An index into the run's names, if it has a name.
    pub(crate) name: u32,
}

impl Source {
    pub(crate) const NAMELESS: u32 = u32::MAX;

    /// The origin of what this input holds at `line`, counting from 1.
    pub fn line(self, line: u64) -> Origin {
        Origin { source: self, position: line }
    }
}

/// Where an item came from: the generator, then the position in its input. Whatever is emitted
/// for an item has the same origin, so a dead letter far downstream still names a file and line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub(crate) source: Source,
    pub(crate) position: u64,
}

impl Origin {
    pub(crate) const UNKNOWN: Self =
        Self { source: Source { generator: u32::MAX, name: Source::NAMELESS }, position: 0 };

    /// For what a key emits of its own accord. It puts the keys in an order that every run of one build agrees on.
    pub(crate) fn of_key(key: &impl Hash) -> Self {
        Self { position: ahash::RandomState::with_seeds(0, 0, 0, 0).hash_one(key), ..Self::UNKNOWN }
    }
}

/// As three numbers, since state may hold very many.
impl Serialize for Origin {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.source.generator, self.source.name, self.position).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Origin {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (generator, name, position) = Deserialize::deserialize(deserializer)?;
        Ok(Source { generator, name }.line(position))
    }
}
