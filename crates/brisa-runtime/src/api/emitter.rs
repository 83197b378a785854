//! The batch that a generator is filling.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Item, Origin, Parcel, Place, Source, Time, Watermark};
use crate::dead_letters::Letter;
use crate::flow::{AnyBatch, Batch, Stamp};
use crate::tasks::SavedTimes;
use crate::world;

/// When a batch arrived, and where the watermark stood. With the same cues, the same items meet the same watermarks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cue {
    pub(crate) arrival: Time,
    pub(crate) sent: Time,
    /// The items' times had moved it this far.
    pub(crate) reached: Time,
}

impl Cue {
    /// When the batch arrived.
    pub fn arrival(&self) -> Time {
        self.arrival
    }
}

/// Takes a generator's items, and what it knows about their time and origin.
pub struct Emitter<T> {
    pub(crate) batch: Batch<T>,
    pub(crate) limit: usize,
    pub(crate) rejected: Vec<Letter>,
    pub(crate) watermark: Time,
    pub(crate) ceiling: Time,
    pub(crate) wants_checkpoint: bool,
    pub(crate) progress: Option<(u64, u64)>,
    /// How many items earlier batches held.
    pub(crate) delivered: u64,
    /// Those of a parcel that has had a head start.
    pub(crate) counts_ahead: Vec<u64>,
    /// And what a combiner made of it.
    pub(crate) parts_ahead: Option<Arc<dyn AnyBatch>>,
    /// The stamps from before that head start, if the watermark goes by them.
    pub(crate) stamps_ahead: Vec<Stamp>,
    /// The greatest time in any parcel, since a head start may have dropped its item.
    pub(crate) greatest_time: Time,
    /// The driver reads it while the call waits.
    pub(crate) is_behind: Arc<AtomicBool>,
    pub(crate) cue: Option<Cue>,
    pub(crate) is_replayed: bool,
    pub(crate) has_replayed_all: bool,
    times: Arc<Mutex<SavedTimes>>,
    place: Place,
}

impl<T: Item> Emitter<T> {
    pub(crate) fn new(batch: Batch<T>, place: Place, times: Arc<Mutex<SavedTimes>>) -> Self {
        let (rejected, watermark) = (Vec::new(), Time::MIN);
        Self {
            batch,
            limit: 1,
            rejected,
            watermark,
            ceiling: Time::MAX,
            wants_checkpoint: false,
            progress: None,
            delivered: 0,
            counts_ahead: Vec::new(),
            parts_ahead: None,
            stamps_ahead: Vec::new(),
            greatest_time: Time::MIN,
            is_behind: Arc::default(),
            cue: None,
            is_replayed: false,
            has_replayed_all: false,
            times,
            place,
        }
    }

    /// How many more items the targets want in this batch. It is at least 1 as a call begins, and
    /// small when they are slow. More are taken too, but make the queues longer.
    #[inline]
    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.batch.items.len())
    }

    /// Emits an item whose time is its arrival.
    #[inline]
    pub fn emit(&mut self, item: T) {
        self.batch.items.push(item);
    }

    /// Emits each of `items`.
    #[inline]
    pub fn extend(&mut self, items: impl IntoIterator<Item = T>) {
        self.batch.items.extend(items);
    }

    /// Emits an item with its event time.
    #[inline]
    pub fn emit_at(&mut self, time: Time, item: T) {
        let source = Source { generator: self.place.ordinal, name: Source::NAMELESS };
        self.emit_from(source.line(self.next_number()), time, item);
    }

    /// How many items it has emitted, in all runs, which is the number of the next.
    #[inline]
    pub fn next_number(&self) -> u64 {
        self.delivered + self.batch.items.len() as u64
    }

    /// Emits an item with its origin, which dead letters will name, and its time.
    #[inline]
    pub fn emit_from(&mut self, origin: Origin, time: Time, item: T) {
        if self.batch.stamps.len() < self.batch.items.len() {
            self.batch.arrival = world::now();
        }
        self.batch.push(item, Some(&Stamp { time, origin }));
    }

    /// Emits up to `count` of the parcel's items. A call that does so emits nothing else.
    ///
    /// # Panics
    /// If it has.
    pub fn unpack(&mut self, parcel: &mut Parcel<T>, count: usize) {
        let is_first = self.batch.items.is_empty() && self.counts_ahead.is_empty();
        assert!(is_first, "a parcel's items make a batch of their own");
        if count >= parcel.len() {
            self.batch.items = std::mem::take(&mut parcel.items).collect();
            self.batch.stamps = std::mem::take(&mut parcel.stamps).collect();
        } else {
            self.batch.items.extend(parcel.items.by_ref().take(count));
            self.batch.stamps.extend(parcel.stamps.by_ref().take(count));
        }
        let next = parcel.stamps.as_slice().first();
        let is_passed = |read: &Stamp| next.is_none_or(|next| read.origin < next.origin);
        let passed = parcel.original_stamps.as_slice().partition_point(is_passed);
        self.stamps_ahead.extend(parcel.original_stamps.by_ref().take(passed));
        if next.is_none() {
            self.greatest_time = self.greatest_time.max(parcel.greatest_time);
        }
        self.batch.stages_ahead = parcel.stages_ahead;
        self.parts_ahead = parcel.parts.take();
        self.counts_ahead.append(&mut parcel.counts);
    }

    /// Makes a dead letter of input that could not be decoded.
    pub fn reject(&mut self, text: &str, origin: Option<Origin>, reason: impl std::fmt::Display) {
        self.rejected.push(Letter::of_text(text, origin, reason.to_string()));
    }

    /// Makes a dead letter of an item that was decoded, and cannot be emitted.
    pub fn reject_item(
        &mut self,
        item: &T,
        origin: Option<Origin>,
        reason: impl std::fmt::Display,
    ) {
        let mut record = Vec::new();
        (self.batch.render)(item, &mut record);
        self.rejected.push(Letter { record, origin, reason: reason.to_string() });
    }

    /// Promises that, after this batch, input is complete up to `time`. It never goes back.
    ///
    /// # Panics
    /// If the generator's [`Watermark`] waits for the end, which the stages after it rely on.
    pub fn watermark(&mut self, time: Time) {
        assert!(
            self.place.timing.watermark != Watermark::AtEnd,
            "a finite generator that moves its watermark calls `watermark` in `declare`"
        );
        self.watermark = self.watermark.max(time);
    }

    /// From this batch on, the items' times move the watermark as if none were past `time`. It is for input with
    /// several backlogs, and `time` is how far the slowest has come. [`Time::MAX`] lets the watermark catch up.
    pub fn hold_watermark(&mut self, time: Time) {
        self.ceiling = time;
    }

    /// An item with a later time than this is a dead letter, by [`max_ahead`](crate::Declaration::max_ahead).
    pub fn latest_time(&self) -> Time {
        self.place.timing.max_ahead.map_or(Time::MAX, |ahead| world::now() + ahead)
    }

    /// Fixes this batch's arrival, and gives what a log must hold beside its items. Await nothing after it.
    pub fn cue(&mut self) -> Cue {
        let SavedTimes { watermark: sent, clock: (reached, _), .. } = *self.times.lock();
        *self.cue.insert(Cue { arrival: world::now(), sent, reached })
    }

    /// Says that this batch is the one which had that cue.
    pub fn replay(&mut self, cue: Cue) {
        (self.cue, self.is_replayed) = (Some(cue), true);
    }

    /// Says that the log holds no more. Until then the watermark of a generator that is
    /// [answered](crate::Declaration::answered_by) moves only by its cues, and a reload waits.
    pub fn end_replay(&mut self) {
        self.has_replayed_all = true;
    }

    /// Brings the next checkpoint forward, for a position that a restart could not arrive at again.
    pub fn checkpoint_soon(&mut self) {
        self.wants_checkpoint = true;
    }

    /// Says that there is input which this call waits for, or cannot reach. That wait is then not quiet
    /// input, and moves no watermark.
    pub fn behind(&mut self) {
        self.is_behind.store(true, Relaxed);
    }

    /// Tells the progress bar how much of this worker's input is done, in any unit.
    pub fn progress(&mut self, done: u64, total: u64) {
        self.progress = Some((done, total));
    }

    /// The generator's stage and index.
    pub fn place(&self) -> &Place {
        &self.place
    }
}
