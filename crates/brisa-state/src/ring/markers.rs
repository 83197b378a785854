//! Words that stand in for a number.

use serde::{Deserialize, Serialize};

use super::RingError;

/// What a marker does in an update.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strength {
    /// It lands only on an empty slot, and a number replaces it.
    Weak,
    /// It replaces anything, and no number replaces it.
    Strong,
}

/// One of some [`Markers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker(pub(super) u8);

/// The markers that a ring declares.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Markers(pub(super) Box<[(Box<str>, Strength)]>);

impl Markers {
    /// A cell has four bits for what it holds, and two of their values mean empty and a number.
    pub const MOST: usize = 14;

    /// Declares a marker for each name.
    pub fn new(
        markers: impl IntoIterator<Item = (impl Into<Box<str>>, Strength)>,
    ) -> Result<Self, RingError> {
        let markers = markers.into_iter().map(|(name, strength)| (name.into(), strength));
        let markers: Box<[(Box<str>, _)]> = markers.take(Self::MOST + 1).collect();
        let repeats = |at: usize| markers[..at].iter().any(|(name, _)| *name == markers[at].0);
        match markers.len() > Self::MOST || (0..markers.len()).any(repeats) {
            true => Err(RingError::Markers),
            false => Ok(Self(markers)),
        }
    }

    /// The marker called `name`.
    pub fn named(&self, name: &str) -> Result<Marker, RingError> {
        let index = self.0.iter().position(|(own, _)| **own == *name);
        index.map(|index| Marker(index as u8)).ok_or(RingError::UnknownMarker)
    }

    /// Its name, if it is one of these.
    pub fn name(&self, marker: Marker) -> Option<&str> {
        self.0.get(usize::from(marker.0)).map(|(name, _)| &**name)
    }

    /// Its strength, if it is one of these.
    #[inline]
    pub fn strength(&self, marker: Marker) -> Option<Strength> {
        self.0.get(usize::from(marker.0)).map(|(_, strength)| *strength)
    }
}
