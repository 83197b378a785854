//! A run of items of one type, with optional columns beside them.

use std::any::Any;

use brisa_record::Record;
use serde::{Deserialize, Serialize};

use crate::api::{Origin, Time};
use crate::dead_letters::Letter;

/// An item's time and origin, which put items in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "(Time, Origin)", into = "(Time, Origin)")]
pub(crate) struct Stamp {
    pub time: Time,
    pub origin: Origin,
}

impl Stamp {
    pub fn at(time: Time) -> Self {
        Self { time, origin: Origin::UNKNOWN }
    }
}

impl From<(Time, Origin)> for Stamp {
    fn from((time, origin): (Time, Origin)) -> Self {
        Self { time, origin }
    }
}

impl From<Stamp> for (Time, Origin) {
    fn from(stamp: Stamp) -> Self {
        (stamp.time, stamp.origin)
    }
}

pub(crate) fn greatest_time(stamps: &[Stamp]) -> Time {
    stamps.iter().fold(Time::MIN, |greatest, stamp| greatest.max(stamp.time))
}

/// Appends an item's JSON to a buffer.
pub(crate) type Render<T> = fn(&T, &mut Vec<u8>);

pub(crate) struct Batch<T> {
    pub items: Vec<T>,
    /// Empty, or once sealed one for each item.
    pub stamps: Vec<Stamp>,
    /// Empty, or the low half of each item's key hash, left over from routing.
    pub hashes: Vec<u32>,
    /// The time of the items that have no stamp.
    pub arrival: Time,
    /// About how many bytes an item holds.
    pub weight: usize,
    /// How many of the next stages have handled the items already, and only pass them on.
    pub stages_ahead: usize,
    pub render: Render<T>,
}

impl<T: 'static> Batch<T> {
    pub fn new(render: Render<T>) -> Self {
        let (items, stamps, hashes) = Default::default();
        Self {
            items,
            stamps,
            hashes,
            arrival: Time::MIN,
            weight: size_of::<T>(),
            stages_ahead: 0,
            render,
        }
    }

    /// An empty batch for some of this one's items.
    pub fn like(&self) -> Self {
        Self {
            arrival: self.arrival,
            weight: self.weight,
            stages_ahead: self.stages_ahead,
            ..Self::new(self.render)
        }
    }

    #[inline(always)]
    pub fn push(&mut self, item: T, stamp: Option<&Stamp>) {
        if let Some(stamp) = stamp {
            if self.stamps.len() < self.items.len() {
                self.stamp_the_rest();
            }
            self.stamps.push(*stamp);
        }
        self.items.push(item);
    }

    #[cold]
    fn stamp_the_rest(&mut self) {
        self.stamps.resize(self.items.len(), Stamp::at(self.arrival));
    }

    /// Completes the stamp column, if any item has a stamp.
    pub fn seal(&mut self) {
        if !self.stamps.is_empty() {
            self.stamp_the_rest();
        }
    }

    pub fn copy(&self, share: fn(&T) -> T) -> Self {
        let items = self.items.iter().map(share).collect();
        Self { items, stamps: self.stamps.clone(), ..self.like() }
    }

    /// Moves all of `other` to the end of this batch.
    pub fn append(&mut self, other: &mut Self) {
        self.hashes.clear();
        if other.stamps.is_empty() && self.stamps.is_empty() {
            return self.items.append(&mut other.items);
        }
        other.stamp_the_rest();
        self.stamp_the_rest();
        self.items.append(&mut other.items);
        self.stamps.append(&mut other.stamps);
    }

    /// Keeps the items whose verdict is true. Each has a stamp.
    pub fn keep(&mut self, verdicts: &[bool]) {
        let mut kept = 0;
        // With no branch in it, since the verdicts follow no pattern.
        for (index, &verdict) in verdicts.iter().enumerate() {
            self.items.swap(kept, index);
            self.stamps[kept] = self.stamps[index];
            kept += usize::from(verdict);
        }
        self.truncate(kept);
    }

    fn truncate(&mut self, len: usize) {
        self.items.truncate(len);
        self.stamps.truncate(len);
        self.hashes.truncate(len);
    }

    /// Moves out the items in order, with their stamps.
    pub fn drain(&mut self) -> impl Iterator<Item = (T, Option<Stamp>)> {
        let mut stamps = self.stamps.drain(..);
        self.items.drain(..).map(move |item| (item, stamps.next()))
    }
}

/// A batch as queues see it. Its consumer downcasts it once.
pub(crate) trait AnyBatch: Any + Send + Sync {
    fn len(&self) -> usize;
    fn arrival(&self) -> Time;
    fn stamp(&self, index: usize) -> Stamp;
    fn has_time_before(&self, time: Time) -> bool;
    fn stages_ahead(&self) -> usize;
    /// The memory that the items keep alive.
    fn bytes(&self) -> usize;
    /// Lets records go of input that they hardly use.
    fn compact(&mut self);
    fn clear(&mut self);
    fn json(&self, index: usize) -> Vec<u8>;
    fn letter(&self, index: usize, reason: String) -> Letter;
}

impl<T: Send + Sync + 'static> AnyBatch for Batch<T> {
    fn len(&self) -> usize {
        self.items.len()
    }

    fn arrival(&self) -> Time {
        self.arrival
    }

    fn stamp(&self, index: usize) -> Stamp {
        self.stamps.get(index).copied().unwrap_or(Stamp::at(self.arrival))
    }

    fn has_time_before(&self, time: Time) -> bool {
        time > Time::MIN
            && (self.stamp(0).time < time || self.stamps.iter().any(|stamp| stamp.time < time))
    }

    fn stages_ahead(&self) -> usize {
        self.stages_ahead
    }

    fn bytes(&self) -> usize {
        let items = match (&self.items as &dyn Any).downcast_ref::<Vec<Record>>() {
            Some(records) => Record::pinned_bytes(records),
            None => self.items.len() * self.weight,
        };
        let unused = (self.items.capacity() - self.items.len()) * size_of::<T>();
        items + unused + self.stamps.capacity() * size_of::<Stamp>()
    }

    fn compact(&mut self) {
        if let Some(records) = (&mut self.items as &mut dyn Any).downcast_mut::<Vec<Record>>() {
            Record::compact(records);
        }
    }

    fn clear(&mut self) {
        self.truncate(0);
    }

    fn json(&self, index: usize) -> Vec<u8> {
        let mut json = Vec::with_capacity(128);
        (self.render)(&self.items[index], &mut json);
        json
    }

    fn letter(&self, index: usize, reason: String) -> Letter {
        let record = self.json(index);
        Letter { record, origin: self.stamps.get(index).map(|stamp| stamp.origin), reason }
    }
}

impl dyn AnyBatch {
    pub fn downcast<T: 'static>(&self) -> Option<&Batch<T>> {
        (self as &dyn Any).downcast_ref()
    }

    pub fn typed<T: 'static>(&self) -> &Batch<T> {
        self.downcast().expect("edge types were checked")
    }

    pub fn typed_mut<T: 'static>(&mut self) -> Option<&mut Batch<T>> {
        (self as &mut dyn Any).downcast_mut()
    }
}
