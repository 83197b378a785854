//! Sends a generator's batches, with its watermarks between them.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Slot;
use super::event_clock::EventClock;
use crate::api::{Cue, Item, Time, Watermark};
use crate::checkpoint::CatchUp;
use crate::flow::{AnyBatch, Batch, Outlets, Signal, Stamp};
use crate::world;

/// A watermark costs each stage a flush, so one that makes no item late waits this long after the last.
const SPACING: Duration = Duration::from_millis(10);
/// In a topology with very many links it waits this long for each, so that the signals take a small part of the time.
const SPACING_BY_LINK: Duration = Duration::from_micros(2);
/// How often the watermark of quiet input moves.
const TICK: Duration = Duration::from_millis(100);

/// What a checkpoint holds of a worker's event time.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct SavedTimes {
    pub watermark: Time,
    /// Among the items that it has emitted.
    pub greatest: Time,
    /// A generator's [`EventClock`], which may be ahead of the watermark that it has sent.
    pub clock: (Time, Option<Time>),
    pub ceiling: Time,
}

impl SavedTimes {
    pub fn at(watermark: Time) -> Self {
        Self { watermark, greatest: Time::MIN, clock: (watermark, None), ceiling: Time::MAX }
    }
}

pub(super) struct Dispatch {
    slot: Arc<Slot>,
    pub outlets: Outlets,
    /// Set if the items' times move the watermark.
    clock: Option<EventClock>,
    sent: Time,
    sent_at: Instant,
    spacing: Duration,
    /// Quiet has been counted up to here.
    counted_to: Instant,
    /// The clock goes on past this item time, and no watermark is sent for that.
    pub ceiling: Time,
    /// Only cues and late items send a watermark, as they did when the log was written.
    is_replaying: bool,
    /// Among the items that the outlets have not seen.
    pub greatest_time: Time,
    /// Kept current for a checkpoint, which cannot reach the rest.
    pub saved: Arc<Mutex<SavedTimes>>,
}

impl Dispatch {
    pub fn new(slot: Arc<Slot>, outlets: Outlets) -> Self {
        let clock = match slot.place.timing.watermark {
            Watermark::Behind(delay) => {
                Some(EventClock::new(delay, slot.place.upstream.is_endless))
            }
            Watermark::AtEnd | Watermark::Manual => None,
        };
        let (now, saved) = (Instant::now(), Arc::new(SavedTimes::at(Time::MIN).into()));
        Self {
            spacing: SPACING.max(SPACING_BY_LINK * slot.place.whole.links as u32),
            is_replaying: slot.place.common.answers.get().is_some(),
            slot,
            outlets,
            clock,
            sent: Time::MIN,
            sent_at: now,
            counted_to: now,
            ceiling: Time::MAX,
            greatest_time: Time::MIN,
            saved,
        }
    }

    pub fn watermark(&self) -> Time {
        self.sent
    }

    pub fn restore(&mut self, saved: SavedTimes) {
        (self.ceiling, self.greatest_time) = (saved.ceiling, saved.greatest);
        self.clock.iter_mut().for_each(|clock| clock.restore(saved.clock));
        *self.saved.lock() = saved;
    }

    /// Tells the targets of the watermark from before a restore.
    pub fn resume(&mut self) {
        let watermark = self.saved.lock().watermark;
        if self.slot.place.timing.watermark != Watermark::AtEnd {
            self.advance(watermark);
        }
    }

    /// Puts the watermark where it was before a logged batch.
    pub fn replay(&mut self, cue: Cue) {
        if let Some(CatchUp::Impossible(reason)) =
            self.slot.place.whole.catch_up.as_ref().filter(|_| self.is_replaying)
        {
            self.slot.board.fail(reason.clone());
        }
        self.clock.iter_mut().for_each(|clock| clock.reach(cue.reached));
        self.advance(cue.sent);
    }

    pub fn end_replay(&mut self) {
        if std::mem::take(&mut self.is_replaying) {
            self.slot.board.replay_ended();
        }
    }

    fn save(&self) {
        *self.saved.lock() = SavedTimes {
            watermark: self.sent,
            greatest: self.greatest_time.max(self.outlets.greatest_time()),
            clock: self.clock.as_ref().map_or((self.sent, None), EventClock::saved),
            ceiling: self.ceiling,
        };
    }

    /// Makes dead letters of the items that are too far in the future.
    pub fn screen<T: Item>(&self, batch: &mut Batch<T>) {
        let Some(ahead) = self.slot.place.timing.max_ahead else { return };
        let latest = batch.arrival + ahead;
        if batch.stages_ahead > 0 || batch.stamps.iter().all(|stamp| stamp.time <= latest) {
            return;
        }
        for (index, Stamp { time, .. }) in batch.stamps.iter().enumerate() {
            if *time > latest {
                let reason = format!("its time, {time}, is more than `max_ahead` past the present");
                self.slot.dead_letter(batch.letter(index, reason));
            }
        }
        let mut stamps = batch.stamps.iter();
        batch.items.retain(|_| stamps.next().is_some_and(|stamp| stamp.time <= latest));
        batch.stamps.retain(|stamp| stamp.time <= latest);
    }

    /// Empties `batch`. If it has had a head start, `original` are the stamps from before that.
    pub fn send<T: Item>(&mut self, batch: &mut Batch<T>, original: &[Stamp]) {
        let cuts = self.observe(batch, original);
        if !cuts.is_empty() {
            let (mut whole, mut start) = (std::mem::replace(batch, batch.like()), 0);
            let mut items = whole.drain();
            for (end, watermark) in cuts {
                let part = items.by_ref().take(end - std::mem::replace(&mut start, end));
                part.for_each(|(item, stamp)| batch.push(item, stamp.as_ref()));
                self.send_whole(batch);
                self.advance(watermark);
            }
            items.for_each(|(item, stamp)| batch.push(item, stamp.as_ref()));
        }
        self.send_whole(batch);
        self.catch_up();
    }

    /// Gives the indexes of the items that are late by a watermark that is yet to be sent, each with that
    /// watermark. So what is late follows from the input alone, and not from how fast it came.
    fn observe<T: Item>(&mut self, batch: &Batch<T>, original: &[Stamp]) -> Vec<(usize, Time)> {
        let (mut cuts, mut sent) = (Vec::new(), self.sent);
        let Some(clock) = &mut self.clock else { return cuts };
        let unstamped = [Stamp::at(batch.arrival); 2];
        let stamps = match (original, &batch.stamps[..]) {
            ([], []) => &unstamped[..batch.len().min(2)],
            ([], own) => own,
            (original, _) => original,
        };
        let highest = clock.watermark_at(self.ceiling);
        for (index, stamp) in stamps.iter().enumerate() {
            let watermark = clock.watermark().min(highest);
            if stamp.time < watermark && sent < watermark {
                sent = watermark;
                let among_results =
                    || batch.stamps.partition_point(|own| own.origin < stamp.origin);
                cuts.push((if original.is_empty() { index } else { among_results() }, sent));
            }
            clock.observe(stamp.time, batch.arrival);
        }
        cuts
    }

    fn send_whole<T: Item>(&mut self, batch: &mut Batch<T>) {
        if !batch.items.is_empty() {
            let (arrival, stages_ahead) = (batch.arrival, batch.stages_ahead);
            let buffer = &mut self.outlets.main().buffer;
            batch.weight = buffer.weight;
            std::mem::swap(buffer, batch);
            (batch.arrival, batch.stages_ahead) = (arrival, stages_ahead);
            self.outlets.send();
        }
    }

    pub fn advance(&mut self, watermark: Time) {
        if watermark > self.sent {
            (self.sent, self.sent_at) = (watermark, Instant::now());
            self.outlets.signal(Signal::Watermark(watermark));
            self.slot.meter.note(Signal::Watermark(watermark));
            self.publish(watermark);
            self.save();
        }
    }

    fn publish(&self, watermark: Time) {
        let mut reached = self.slot.place.common.reached.lock();
        *reached = Some(watermark).max(*reached);
    }

    fn unsent(&self) -> Option<Time> {
        let clock = self.clock.as_ref()?;
        let watermark = clock.watermark().min(clock.watermark_at(self.ceiling));
        (watermark > self.sent && !self.is_replaying).then_some(watermark)
    }

    pub fn lift_ceiling(&mut self, ceiling: Time) {
        if std::mem::replace(&mut self.ceiling, ceiling) != ceiling {
            self.catch_up();
        }
    }

    fn catch_up(&mut self) {
        if let Some(watermark) = self.unsent()
            && (self.sent == Time::MIN
                || self.sent_at.elapsed() >= self.spacing
                || self.slot.is_paused())
        {
            self.advance(watermark);
        }
        self.save();
    }

    /// Returns when the watermark needs a [`tick`](Self::tick), while the generator waits.
    pub async fn due(&mut self) {
        let (slot, is_unsent) = (&*self.slot, self.unsent().is_some());
        let wait = match &self.clock {
            _ if is_unsent => self.spacing.saturating_sub(self.sent_at.elapsed()),
            Some(_) if self.slot.place.upstream.is_endless => TICK,
            _ => return std::future::pending().await,
        };
        // A drain polls each generator once, and must find the watermark sent.
        let drained = std::future::poll_fn(|_| match is_unsent && slot.is_paused() {
            true => Poll::Ready(()),
            false => Poll::Pending,
        });
        tokio::select! {
            biased;
            () = tokio::time::sleep(wait) => {}
            () = drained => {}
        }
        slot.blocking_generator_may_send().await;
    }

    /// Accounts for the time since the last call, which `is_quiet` or was spent otherwise.
    pub fn tick(&mut self, is_quiet: bool) {
        let Some(clock) = &mut self.clock else { return };
        let now = Instant::now();
        let lapse = now - std::mem::replace(&mut self.counted_to, now);
        if is_quiet && !self.is_replaying && self.slot.place.upstream.is_endless {
            // Only a call that blocks goes without ticks. For any other, a long lapse was a pause.
            let lapse = if self.slot.blocking { lapse } else { lapse.min(2 * TICK) };
            let peers = self.slot.place.common.peers.get().into_iter().flatten();
            clock.wait(lapse, world::now(), || peers.filter_map(|reached| *reached.lock()).max());
        } else {
            clock.stir();
        }
        self.catch_up();
    }

    pub fn end(&mut self) {
        let own = self.greatest_time.max(self.unsent().unwrap_or(self.sent));
        self.publish(own.max(self.outlets.greatest_time()));
        self.outlets.signal(Signal::End(own));
        self.slot.meter.note(Signal::End(own));
        self.end_replay();
    }
}
