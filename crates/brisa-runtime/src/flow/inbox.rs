//! A worker's queue. It belongs to the worker's slot, so it outlives any one actor.
//!
//! A push always succeeds. The bound holds because a sender takes no more work while
//! [`Inbox::has_room`] is false, so each sender overdraws by one batch at most.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::pace::FIRST_BUDGET;
use super::{Bell, Work};
use crate::api::Time;
use crate::tasks::{SinkOrder, Stop};

/// What a sender tells all of its targets, in order with its items.
#[derive(Clone, Copy)]
pub(crate) enum Signal {
    Watermark(Time),
    /// It will send nothing more. This is the greatest time that it saw.
    End(Time),
}

pub(crate) enum Message {
    Work(Work),
    Signal {
        sender: usize,
        signal: Signal,
    },
    /// From a drain: reply once all that came before is handled and sent on.
    Flush(oneshot::Sender<()>),
    /// The same question while the run goes on, from a generator that waits for answers.
    Probe(oneshot::Sender<()>),
    /// To a generator: end early.
    Stop(Stop),
    ToSink(SinkOrder),
}

#[derive(Default)]
struct Queue {
    /// Each with the items and bytes that it is charged.
    messages: VecDeque<(Message, usize, usize)>,
    items: usize,
    bytes: usize,
    blocked_senders: Vec<Arc<Bell>>,
    closed: bool,
}

impl Queue {
    /// Looks only at the signals that no other message follows.
    fn last_signal_from(&mut self, wanted: usize) -> Option<&mut Signal> {
        let mut signals = self.messages.iter_mut().rev().map_while(|(message, ..)| match message {
            Message::Signal { sender, signal } => Some((*sender, signal)),
            _ => None,
        });
        signals.find(|(sender, _)| *sender == wanted).map(|(_, signal)| signal)
    }
}

pub(crate) struct Inbox {
    queue: Mutex<Queue>,
    /// Wakes the worker, for a message or for room downstream.
    pub bell: Arc<Bell>,
    full: AtomicBool,
    /// About 50 ms of the worker's work.
    item_budget: AtomicUsize,
    pub byte_budget: usize,
    senders: AtomicUsize,
}

const MESSAGE_BYTES: usize = 192;

impl Inbox {
    /// The inbox of one of a stage's `workers`.
    pub fn new(workers: usize) -> Self {
        Self {
            queue: Mutex::default(),
            bell: Arc::default(),
            full: AtomicBool::new(false),
            item_budget: AtomicUsize::new(FIRST_BUDGET),
            byte_budget: ((8 << 20) / workers).clamp(16 << 10, 1 << 20),
            senders: AtomicUsize::new(0),
        }
    }

    /// Numbers a new sender. All are added before the run starts.
    pub fn add_sender(&self) -> usize {
        self.senders.fetch_add(1, Relaxed)
    }

    pub fn senders(&self) -> usize {
        self.senders.load(Relaxed)
    }

    pub fn item_budget(&self) -> usize {
        self.item_budget.load(Relaxed)
    }

    /// Takes effect with the next push or pop.
    pub fn set_item_budget(&self, items: usize) {
        if items != self.item_budget() {
            self.item_budget.store(items, Relaxed);
        }
    }

    pub fn queued_items(&self) -> usize {
        self.queue.lock().items
    }

    pub fn is_full(&self) -> bool {
        self.full.load(Relaxed)
    }

    /// If there is no room, `sender` rings when there is.
    pub fn has_room(&self, sender: &Arc<Bell>) -> bool {
        if !self.is_full() {
            return true;
        }
        let mut queue = self.queue.lock();
        let full = self.is_full();
        if full && !queue.blocked_senders.iter().any(|bell| Arc::ptr_eq(bell, sender)) {
            queue.blocked_senders.push(sender.clone());
        }
        !full
    }

    /// Queues a message and wakes the worker.
    pub fn send(&self, message: Message) {
        self.push(message);
        self.bell.ring();
    }

    pub fn push(&self, message: Message) {
        let (items, bytes) = match &message {
            Message::Work(work) => (work.batch.len(), work.batch.bytes() + MESSAGE_BYTES),
            _ => (0, MESSAGE_BYTES),
        };
        let mut queue = self.queue.lock();
        if queue.closed {
            return;
        }
        // A sender that is free to go on, as under `random`, must not pile watermarks on a full queue.
        if self.is_full()
            && let Message::Signal { sender, signal: newer @ Signal::Watermark(_) } = message
            && let Some(older) = queue.last_signal_from(sender)
        {
            *older = newer;
            return;
        }
        queue.messages.push_back((message, items, bytes));
        queue.items += items;
        queue.bytes += bytes;
        if queue.items >= self.item_budget() || queue.bytes >= self.byte_budget {
            self.full.store(true, Relaxed);
        }
    }

    pub fn pop(&self) -> Option<Message> {
        self.pop_if(|_| true)
    }

    pub fn pop_if(&self, wanted: impl FnOnce(&Message) -> bool) -> Option<Message> {
        let mut queue = self.queue.lock();
        let (message, items, bytes) =
            queue.messages.pop_front_if(|(message, ..)| wanted(message))?;
        queue.items -= items;
        queue.bytes -= bytes;
        // Senders wake at half, so that each waking is worth several batches.
        let half_empty =
            queue.items <= self.item_budget() / 2 && queue.bytes <= self.byte_budget / 2;
        if half_empty && self.is_full() {
            self.open_up(&mut queue);
        }
        Some(message)
    }

    /// The worker is gone for good: drops what is queued and what comes, so that nobody waits.
    pub fn close(&self) {
        let mut queue = self.queue.lock();
        self.open_up(&mut queue);
        *queue = Queue { closed: true, ..Queue::default() };
    }

    fn open_up(&self, queue: &mut Queue) {
        self.full.store(false, Relaxed);
        queue.blocked_senders.drain(..).for_each(|sender| sender.ring());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn watermarks_do_not_pile_up_in_a_full_queue() {
        let inbox = Inbox::new(1);
        for time in 0..100_000 {
            let signal = Signal::Watermark(Time::from_secs(time));
            inbox.push(Message::Signal { sender: time as usize % 2, signal });
        }
        let times = std::iter::from_fn(|| match inbox.pop()? {
            Message::Signal { signal: Signal::Watermark(time), .. } => Some(time),
            _ => None,
        });
        let times = Vec::from_iter(times);
        assert!(times.len() < 6000 && times.ends_with(&[99_998, 99_999].map(Time::from_secs)));
    }
}
