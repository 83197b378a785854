//! The receiving end of an inbox.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::pace::Pace;
use super::watermarks::Watermarks;
use super::{AnyBatch, Batch, Message, Signal};
use crate::api::Item;
use crate::tasks::{SinkOrder, Slot};

/// A batch, and how far its receiver has come with it.
pub(crate) struct Work {
    pub batch: Arc<dyn AnyBatch>,
    /// Which of the receiver's inputs it is for.
    pub input: usize,
    pub reach: Reach,
    /// It comes from a companion, so it has no place in time order.
    pub is_aside: bool,
    pub cursor: usize,
}

/// Whom each item of a batch is for.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Reach {
    OneWorker,
    EachWorker,
    EachKey,
}

impl Work {
    pub fn new(batch: Arc<dyn AnyBatch>, input: usize) -> Self {
        Self { batch, input, reach: Reach::OneWorker, is_aside: false, cursor: 0 }
    }

    pub fn remaining(&self) -> usize {
        self.batch.len() - self.cursor
    }
}

/// A message, with the signals of all senders merged into one stream.
pub(crate) enum Arrival {
    Work(Work),
    /// A batch came, and waits for the watermark.
    Held,
    Signal(Signal),
    Flush(oneshot::Sender<()>),
    Probe(oneshot::Sender<()>),
    ToSink(SinkOrder),
}

/// Batches of this many items are not worth the copying that joining them takes.
const SMALL_BATCH: usize = 1024;

pub(crate) struct Intake {
    slot: Arc<Slot>,
    /// Made on first use, when the senders are known.
    watermarks: Option<Watermarks>,
    /// It follows the items that it lets out of the sorter.
    releasing: Option<Signal>,
    pace: Pace,
    /// When the work that is not yet timed began. `None` while idle.
    since: Option<Instant>,
}

impl Intake {
    pub fn new(slot: Arc<Slot>) -> Self {
        let pace = Pace::new(slot.crowding);
        Self { slot, watermarks: None, releasing: None, pace, since: None }
    }

    pub fn next(&mut self) -> Option<Arrival> {
        let arrival = self.releasing.take().map(Arrival::Signal).or_else(|| self.pop())?;
        if self.since.is_none() {
            self.since = Some(Instant::now());
            self.slot.meter.set_engaged(true);
        }
        let Some(sorter) = &self.slot.sorter else { return Some(arrival) };
        Some(match arrival {
            Arrival::Work(work) if !work.is_aside => {
                let count = work.remaining();
                sorter.lock().hold(work, &self.slot);
                self.advance(count, Instant::now(), Duration::ZERO);
                Arrival::Held
            }
            Arrival::Signal(signal) => {
                let mut sorter = sorter.lock();
                match signal {
                    Signal::Watermark(time) => sorter.advance(time),
                    Signal::End(_) => sorter.end(),
                }
                let work = sorter.release(SMALL_BATCH.min(self.slot.inbox.item_budget()));
                self.releasing = work.is_some().then_some(signal);
                work.map_or(arrival, Arrival::Work)
            }
            other => other,
        })
    }

    fn pop(&mut self) -> Option<Arrival> {
        let inbox = &self.slot.inbox;
        loop {
            match inbox.pop()? {
                Message::Work(work) if self.slot.admits(&work) => return Some(Arrival::Work(work)),
                Message::Work(_) => {}
                Message::Flush(done) => return Some(Arrival::Flush(done)),
                Message::Probe(done) => return Some(Arrival::Probe(done)),
                Message::ToSink(order) => return Some(Arrival::ToSink(order)),
                Message::Stop(_) => unreachable!("only generators are stopped"),
                Message::Signal { sender, signal } => {
                    let all =
                        self.watermarks.get_or_insert_with(|| Watermarks::new(inbox.senders()));
                    if let Some(signal) = all.update(sender, signal) {
                        self.slot.meter.note(signal);
                        return Some(Arrival::Signal(signal));
                    }
                }
            }
        }
    }

    /// Joins the batches that are queued next to a small one, for a worker that pays for each batch.
    pub fn top_up<T: Item>(&self, work: &mut Work) {
        let inbox = &self.slot.inbox;
        let is_small = |work: &Work| work.remaining() < SMALL_BATCH.min(inbox.item_budget() / 2);
        let is_small_work =
            |message: &Message| matches!(message, Message::Work(next) if is_small(next));
        // Weighing records takes a pass over them, which a large batch is spared.
        if !is_small(work) || self.slot.sorter.is_some() {
            return;
        }
        let mut bytes = work.batch.bytes();
        while is_small(work)
            && bytes < inbox.byte_budget / 2
            && let Some(Message::Work(mut next)) = inbox.pop_if(is_small_work)
            && self.slot.admits(&next)
        {
            bytes += next.batch.bytes();
            unshared::<T>(&mut work.batch).append(unshared(&mut next.batch));
        }
    }

    /// The worker has nothing in hand, so the time from here on is not the cost of any item.
    pub fn rest(&mut self) {
        if self.since.take().is_some() {
            self.slot.meter.set_engaged(false);
        }
    }

    /// The time since the last item was no item's cost.
    pub fn skip_time(&mut self) {
        self.lap(Instant::now());
    }

    /// Notes that `items` are done. `downstream` is how long the targets will need for what they
    /// gave: a fast worker before a slow one must keep a short queue too.
    pub fn advance(&mut self, items: usize, now: Instant, downstream: Duration) {
        if let Some(taken) = self.lap(now) {
            self.record(items, taken, downstream);
        }
    }

    /// Like `advance`, for a batch that was handled in one call, at a cost that may be mostly fixed.
    pub fn advance_batch(&mut self, items: usize, now: Instant) {
        if let Some(taken) = self.lap(now) {
            let taken = self.pace.discount(items, taken);
            self.record(items, taken, Duration::ZERO);
        }
    }

    /// The time since the last lap, unless the worker is idle.
    fn lap(&mut self, now: Instant) -> Option<Duration> {
        self.since
            .as_mut()
            .map(|since| now.saturating_duration_since(std::mem::replace(since, now)))
    }

    fn record(&mut self, items: usize, taken: Duration, downstream: Duration) {
        self.slot.inbox.set_item_budget(self.pace.record(items, taken, downstream));
        self.slot.meter.beats.add(u64::from(items > 0));
    }

    /// How many items to handle before looking up: a few milliseconds' worth.
    pub fn stride(&self) -> usize {
        (self.slot.inbox.item_budget() / 16).clamp(1, 8192)
    }
}

fn unshared<T: Item>(batch: &mut Arc<dyn AnyBatch>) -> &mut Batch<T> {
    if Arc::get_mut(batch).is_none() {
        *batch = Arc::new(batch.typed::<T>().copy(T::clone));
    }
    Arc::get_mut(batch).and_then(|batch| batch.typed_mut()).expect("it has just been made our own")
}
