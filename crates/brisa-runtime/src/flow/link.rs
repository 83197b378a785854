//! One sender's connection to the workers of one target.

use std::sync::Arc;

use brisa_topology::Routing;

use super::pace::QUEUED_WORK;
use super::spares::pack;
use super::{AnyBatch, Batch, Bell, Inbox, Message, Reach, Signal, Work};
use crate::tasks::Slot;

/// Runs a target on the sender's thread, in place of waking it.
pub(crate) type Lender = Box<dyn Fn() + Send + Sync>;

/// Batches larger than this gain nothing.
const BATCH_ITEMS: usize = 4096;
/// What one sender holds for one target, however many workers that has.
const MOST_HELD_ITEMS: usize = 32_768;

pub(crate) struct Link {
    ends: Vec<End>,
    routing: Routing,
    input: usize,
    reach: Reach,
    /// How many items of the last batch each worker got, if that was divided by key.
    shares: Vec<usize>,
}

/// One of the target's workers.
struct End {
    slot: Arc<Slot>,
    /// The number by which it knows this sender. Without one it is sent no signal.
    sender: Option<usize>,
    lender: Option<Lender>,
}

impl Link {
    pub fn new(
        workers: impl IntoIterator<Item = (Arc<Slot>, Option<Lender>)>,
        routing: Routing,
        input: usize,
        is_aside: bool,
    ) -> Self {
        let end = |(slot, lender): (Arc<Slot>, _)| End {
            sender: (!is_aside).then(|| slot.inbox.add_sender()),
            slot,
            lender,
        };
        Self {
            ends: workers.into_iter().map(end).collect(),
            routing,
            input,
            reach: if routing == Routing::All { Reach::EachWorker } else { Reach::OneWorker },
            shares: Vec::new(),
        }
    }

    pub fn visiting_keys(self, to_each_key: bool) -> Self {
        if to_each_key { Self { reach: Reach::EachKey, ..self } } else { self }
    }

    pub fn width(&self) -> usize {
        self.ends.len()
    }

    /// How many senders the target has, this one included.
    pub fn senders(&self) -> usize {
        self.slot(0).inbox.senders()
    }

    pub fn slot(&self, worker: usize) -> &Slot {
        &self.ends[worker].slot
    }

    fn inboxes(&self) -> impl Iterator<Item = &Inbox> {
        self.ends.iter().map(|end| &end.slot.inbox)
    }

    /// The workers, with those that run on this thread last, so that the others need not wait.
    pub fn workers(&self) -> impl Iterator<Item = usize> {
        let lent =
            |lent| (0..self.width()).filter(move |&at| self.ends[at].lender.is_some() == lent);
        lent(false).chain(lent(true))
    }

    /// Moves the contents of `batch` to one worker.
    pub fn send<T: Send + Sync + 'static>(&self, worker: usize, batch: &mut Batch<T>) {
        self.send_packed(worker, pack(batch));
    }

    pub fn send_packed(&self, worker: usize, batch: Arc<dyn AnyBatch>) {
        let work = Work {
            reach: self.reach,
            is_aside: self.ends[worker].sender.is_none(),
            ..Work::new(batch, self.input)
        };
        self.deliver(worker, Message::Work(work));
    }

    pub fn signal(&self, signal: Signal) {
        for worker in self.workers() {
            if let Some(sender) = self.ends[worker].sender {
                self.deliver(worker, Message::Signal { sender, signal });
            }
        }
    }

    fn deliver(&self, worker: usize, message: Message) {
        let End { slot, lender, .. } = &self.ends[worker];
        slot.inbox.push(message);
        match lender {
            Some(lend) => lend(),
            None => slot.inbox.bell.ring(),
        }
    }

    /// If there is no room, `sender` rings when there may be.
    pub fn has_room(&self, sender: &Arc<Bell>) -> bool {
        match self.routing {
            Routing::Random => {
                self.inboxes().any(|inbox| !inbox.is_full())
                    || self.inboxes().any(|inbox| inbox.has_room(sender))
            }
            _ => self.inboxes().all(|inbox| inbox.has_room(sender)),
        }
    }

    fn least_budget(&self) -> usize {
        self.inboxes().map(Inbox::item_budget).min().unwrap_or(1)
    }

    /// How many items of `weight` bytes to gather before sending: a quarter of a queue.
    pub fn appetite(&self, weight: usize) -> usize {
        let by_bytes = (self.slot(0).inbox.byte_budget / 4 / weight.max(1)).min(BATCH_ITEMS);
        let for_one = |budget: usize| by_bytes.min(budget / 4).max(1);
        let items: usize = self.shares.iter().sum();
        // A worker that gets none of the keys has never shown its speed, and must not set the pace.
        let busy = self.inboxes().zip(&self.shares).filter(|(_, share)| **share > 0);
        let by_shares =
            busy.map(|(inbox, share)| for_one(inbox.item_budget()) * items / share).min();
        by_shares.unwrap_or_else(|| for_one(self.least_budget())).min(MOST_HELD_ITEMS)
    }

    /// Notes how many items of a batch each worker gets.
    pub fn note_division(&mut self, shares: impl Iterator<Item = usize>) {
        self.shares.clear();
        self.shares.extend(shares);
    }

    /// How many seconds the workers need for an item, if their other senders send as much.
    pub fn item_cost(&self) -> f64 {
        let budget = match self.routing {
            Routing::All => self.least_budget(),
            _ => self.inboxes().map(Inbox::item_budget).sum(),
        };
        QUEUED_WORK.as_secs_f64() * self.senders() as f64 / budget as f64
    }
}
