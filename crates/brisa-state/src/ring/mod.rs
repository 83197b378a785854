//! The circular array of packed numbers.

mod cell;
mod error;
mod markers;
mod saved;

use std::fmt;

use cell::Sum;
pub use cell::{Cell, Slot};
pub use error::RingError;
pub use markers::{Marker, Markers, Strength};

type Result<T> = std::result::Result<T, RingError>;

/// What [`Ring::update`] makes of the number in a slot and a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// The new one.
    Last,
    /// The greater.
    Max,
    /// The lesser.
    Min,
    /// Their sum.
    Sum,
    /// The average of all since the slot was last set, with halves rounded up. It is exact for
    /// integers, and takes 24 more bytes a slot.
    Average,
}

/// A fixed number of slots, with the newest at index 0. A push drops the oldest.
///
/// Every operation on one slot takes constant time, and one that is refused changes nothing.
///
/// ```
/// use brisa_state::{Ring, Slot, Update};
///
/// let mut hits = Ring::<u32>::new(3, Update::Sum)?;
/// hits.update(0, 4)?;
/// hits.update(0, 2)?;
/// hits.push(1)?;
/// assert!(hits.iter().eq([Slot::Number(1), Slot::Number(6), Slot::Empty]));
/// # Ok::<(), brisa_state::RingError>(())
/// ```
#[derive(Clone)]
pub struct Ring<C: Cell> {
    cells: Box<[C::Raw]>,
    /// For an average, the sum and count behind each cell. Otherwise it is empty.
    samples: Box<[(Sum, u64)]>,
    /// Where index 0 is.
    newest: usize,
    update: Update,
    markers: Markers,
}

impl<C: Cell> Ring<C> {
    /// The greatest length.
    pub const MOST_SLOTS: usize = 100_000_000;

    /// A ring of `len` empty slots.
    pub fn new(len: usize, update: Update) -> Result<Self> {
        Self::with_markers(len, update, Markers::default())
    }

    /// One whose slots may also hold these markers.
    pub fn with_markers(len: usize, update: Update, markers: Markers) -> Result<Self> {
        if !(1..=Self::MOST_SLOTS).contains(&len) {
            return Err(RingError::Length);
        }
        let samples = vec![Default::default(); if update == Update::Average { len } else { 0 }];
        let cells = vec![C::pack(Slot::Empty); len].into();
        Ok(Self { cells, samples: samples.into(), newest: 0, update, markers })
    }

    /// How many slots it has.
    #[allow(clippy::len_without_is_empty, reason = "it has at least one")]
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// The markers that it declares.
    pub fn markers(&self) -> &Markers {
        &self.markers
    }

    /// What the slot holds.
    #[inline]
    pub fn get(&self, index: usize) -> Result<Slot<C>> {
        Ok(C::unpack(self.cells[self.locate(index)?]))
    }

    /// Every slot, newest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Slot<C>> {
        self.newest_first(&self.cells).map(|&raw| C::unpack(raw))
    }

    /// The slots from one index to another, with both, backwards if `from` is the greater.
    pub fn slice(&self, from: usize, to: usize) -> Result<Vec<Slot<C>>> {
        self.locate(from.max(to))?;
        let index = |step| if from <= to { from + step } else { from - step };
        (0..=from.abs_diff(to)).map(|step| self.get(index(step))).collect()
    }

    /// Replaces what the slot holds, whatever its strength. Gives the old content and the new.
    #[inline]
    pub fn set(&mut self, index: usize, value: impl Into<Slot<C>>) -> Result<(Slot<C>, Slot<C>)> {
        let (at, new) = (self.locate(index)?, self.admit(value.into())?);
        let old = C::unpack(self.cells[at]);
        self.write(at, new);
        Ok((old, new))
    }

    /// Combines a value with what the slot holds, by the ring's [`Update`] and the markers'
    /// [`Strength`]. An empty value changes nothing. Gives the old content and the new.
    #[inline(always)]
    pub fn update(
        &mut self,
        index: usize,
        value: impl Into<Slot<C>>,
    ) -> Result<(Slot<C>, Slot<C>)> {
        let (at, value) = (self.locate(index)?, self.admit(value.into())?);
        let old = C::unpack(self.cells[at]);
        if let (Slot::Number(held), Slot::Number(number)) = (old, value) {
            let new = Slot::Number(self.combine(at, held, number).ok_or(RingError::Overflow)?);
            self.cells[at] = C::pack(new);
            return Ok((old, new));
        }
        let is_strong = |marker| self.markers.strength(marker) == Some(Strength::Strong);
        let lands = match (old, value) {
            (Slot::Empty, _) => true,
            (_, Slot::Marker(marker)) => is_strong(marker),
            (Slot::Marker(held), Slot::Number(_)) => !is_strong(held),
            _ => false,
        };
        if lands {
            self.write(at, value);
        }
        Ok((old, if lands { value } else { old }))
    }

    /// Puts a value at index 0, and moves the others one on.
    #[inline]
    pub fn push(&mut self, value: impl Into<Slot<C>>) -> Result<()> {
        self.admit(value.into()).map(|value| self.turn(value))
    }

    /// Pushes a value `count` times, which costs at most the ring's length. With [`Slot::Empty`] it
    /// passes over a gap in time.
    pub fn push_many(&mut self, count: u64, value: impl Into<Slot<C>>) -> Result<()> {
        let value = self.admit(value.into())?;
        (0..count.min(self.len() as u64)).for_each(|_| self.turn(value));
        Ok(())
    }

    /// Pushes each value in turn, or none if one is refused.
    pub fn push_list(&mut self, values: &[impl Into<Slot<C>> + Copy]) -> Result<()> {
        values.iter().try_for_each(|&value| self.admit(value.into()).map(drop))?;
        values.iter().for_each(|&value| self.turn(value.into()));
        Ok(())
    }

    fn newest_first<'a, T>(&self, column: &'a [T]) -> impl DoubleEndedIterator<Item = &'a T> {
        let (older, newer) = column.split_at(self.newest.min(column.len()));
        newer.iter().chain(older)
    }

    #[inline(always)]
    fn locate(&self, index: usize) -> Result<usize> {
        let len = self.len();
        if index >= len {
            return Err(RingError::Index { index, len });
        }
        let at = self.newest + index;
        Ok(at.min(at.wrapping_sub(len)))
    }

    #[inline(always)]
    fn admit(&self, value: Slot<C>) -> Result<Slot<C>> {
        match value {
            Slot::Number(number) if !number.fits() => Err(RingError::Overflow),
            Slot::Marker(marker) if self.markers.strength(marker).is_none() => {
                Err(RingError::UnknownMarker)
            }
            _ => Ok(value),
        }
    }

    #[inline(always)]
    fn turn(&mut self, value: Slot<C>) {
        self.newest = self.newest.checked_sub(1).unwrap_or(self.len() - 1);
        self.write(self.newest, value);
    }

    /// An average starts again from this one sample.
    #[inline(always)]
    fn write(&mut self, at: usize, value: Slot<C>) {
        self.cells[at] = C::pack(value);
        if let Some(samples) = self.samples.get_mut(at) {
            let first = value.number().and_then(|number| number.sample(Sum::default(), 1));
            *samples = first.map(|(sum, _)| (sum, 1)).unwrap_or_default();
        }
    }

    #[inline(always)]
    fn combine(&mut self, at: usize, held: C, number: C) -> Option<C> {
        match self.update {
            Update::Last => Some(number),
            Update::Max => Some(if number > held { number } else { held }),
            Update::Min => Some(if number < held { number } else { held }),
            Update::Sum => held.plus(number).filter(|sum| sum.fits()),
            Update::Average => {
                let (sum, count) = self.samples[at];
                let count = count.checked_add(1)?;
                let (sum, average) = number.sample(sum, count).filter(|(_, mean)| mean.fits())?;
                self.samples[at] = (sum, count);
                Some(average)
            }
        }
    }
}

impl<C: Cell> fmt::Debug for Ring<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
