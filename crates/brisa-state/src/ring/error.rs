use std::fmt;

/// Why a ring refused. It is then as it was.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RingError {
    /// The index is past the oldest slot.
    Index {
        /// What was asked for.
        index: usize,
        /// How many slots there are.
        len: usize,
    },
    /// The number, or the sum, does not fit a cell.
    Overflow,
    /// The ring does not declare the marker.
    UnknownMarker,
    /// The length is 0, or above [`Ring::MOST_SLOTS`](crate::Ring::MOST_SLOTS).
    Length,
    /// More than [`Markers::MOST`](crate::Markers::MOST) markers, or one name twice.
    Markers,
    /// The bytes are no saved ring of this type, for this reason.
    Unreadable(&'static str),
}

impl fmt::Display for RingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index { index, len } => write!(f, "a ring of {len} slots has no index {index}"),
            Self::Overflow => f.write_str("overflow: the number does not fit the ring's cells"),
            Self::UnknownMarker => f.write_str("the ring does not declare this marker"),
            Self::Length => f.write_str("a ring has from 1 to 100 million slots"),
            Self::Markers => f.write_str("there can be at most 14 markers, each with its own name"),
            Self::Unreadable(reason) => write!(f, "cannot load the ring: {reason}"),
        }
    }
}

impl std::error::Error for RingError {}
