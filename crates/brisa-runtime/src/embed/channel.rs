//! The queue between a program and a topology.
//!
//! tokio's channels will not do: a drain must lift the bound, and wait for what was sent so far.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub(super) struct Channel<T> {
    queue: Mutex<Queue<T>>,
    /// Rung when items come, and when it closes.
    filled: Notify,
    /// Rung when items go, when the bound moves, and when it closes.
    emptied: Notify,
}

struct Queue<T> {
    items: VecDeque<T>,
    bound: usize,
    lifted: bool,
    closed: bool,
    /// It refuses further items, but its reader is not told of an end.
    sealed: bool,
    taken: u64,
    /// The value of `taken` that a drain waits for.
    awaited: u64,
}

impl<T> Channel<T> {
    pub fn new(bound: usize) -> Arc<Self> {
        let queue = Queue {
            items: VecDeque::new(),
            bound,
            lifted: false,
            closed: false,
            sealed: false,
            taken: 0,
            awaited: u64::MAX,
        };
        Arc::new(Self { queue: Mutex::new(queue), filled: Notify::new(), emptied: Notify::new() })
    }

    async fn until<R>(
        &self,
        bell: &Notify,
        mut attempt: impl FnMut(&mut Queue<T>) -> Option<R>,
    ) -> R {
        loop {
            let rung = bell.notified();
            if let Some(result) = attempt(&mut self.queue.lock()) {
                return result;
            }
            rung.await;
        }
    }

    /// Queues each of `items` as room allows. Gives false if the channel closed first.
    pub async fn put(&self, items: &mut impl ExactSizeIterator<Item = T>) -> bool {
        self.until(&self.emptied, |queue| {
            if queue.closed || queue.sealed {
                return Some(false);
            }
            if queue.items.is_empty() {
                self.filled.notify_waiters();
            }
            let room = if queue.lifted {
                usize::MAX
            } else {
                queue.bound.saturating_sub(queue.items.len())
            };
            queue.items.extend(items.take(room));
            (items.len() == 0).then_some(true)
        })
        .await
    }

    /// Waits for items, and hands them over for as long as `each` wants another. Gives false once
    /// the channel is closed and empty.
    pub async fn take(&self, mut each: impl FnMut(T) -> bool) -> bool {
        self.until(&self.filled, |queue| match self.take_from(queue, &mut each) {
            0 => (queue.closed && !queue.sealed).then_some(false),
            _ => Some(true),
        })
        .await
    }

    pub fn try_take(&self, each: impl FnMut(T) -> bool) {
        self.take_from(&mut self.queue.lock(), each);
    }

    fn take_from(&self, queue: &mut Queue<T>, each: impl FnMut(T) -> bool) -> usize {
        let before = queue.items.len();
        std::iter::from_fn(|| queue.items.pop_front()).all(each);
        let count = before - queue.items.len();
        queue.taken += count as u64;
        // Waking at half keeps a reader of single items from waking the writer for each.
        if count > 0 && (queue.items.len() <= queue.bound / 2 || queue.taken >= queue.awaited) {
            queue.awaited = u64::MAX;
            self.emptied.notify_waiters();
        }
        count
    }

    pub fn set_bound(&self, bound: usize) {
        self.queue.lock().bound = bound;
    }

    /// Refuses further items. Those that it holds can still be taken.
    pub fn close(&self) {
        self.queue.lock().closed = true;
        self.filled.notify_waiters();
        self.emptied.notify_waiters();
    }
}

trait AnyChannel: Send + Sync {
    fn close(&self);
    fn seal(&self);
    fn is_full(&self) -> bool;
    fn lift_bound(&self, lifted: bool);
    fn taken(&self) -> BoxFuture<'_, ()>;
}

impl<T: Send> AnyChannel for Channel<T> {
    fn close(&self) {
        self.close();
    }

    fn seal(&self) {
        let mut queue = self.queue.lock();
        queue.sealed = !queue.closed;
        self.emptied.notify_waiters();
    }

    fn is_full(&self) -> bool {
        let queue = self.queue.lock();
        queue.items.len() >= queue.bound && !queue.closed
    }

    fn lift_bound(&self, lifted: bool) {
        self.queue.lock().lifted = lifted;
        self.emptied.notify_waiters();
    }

    fn taken(&self) -> BoxFuture<'_, ()> {
        let mut goal = None;
        Box::pin(self.until(&self.emptied, move |queue| {
            let goal = *goal.get_or_insert(queue.taken + queue.items.len() as u64);
            queue.awaited = goal;
            (queue.taken >= goal).then_some(())
        }))
    }
}

/// The run's hold on a channel. Dropping it closes the channel.
pub(crate) struct Hatch {
    channel: Arc<dyn AnyChannel>,
    is_input: bool,
}

impl Hatch {
    pub(super) fn new<T: Send + 'static>(channel: &Arc<Channel<T>>, is_input: bool) -> Self {
        Self { channel: channel.clone(), is_input }
    }

    /// Lets an output take whatever is in flight, read or not.
    pub fn lift_bound(&self, lifted: bool) {
        self.channel.lift_bound(lifted && !self.is_input);
    }

    /// Returns when what the program has sent so far has entered the topology.
    pub async fn sent_items_taken(&self) {
        if self.is_input {
            self.channel.taken().await;
        }
    }

    /// Whether the program has left so much unread that a drain would only add to it.
    pub fn is_congested(&self) -> bool {
        !self.is_input && self.channel.is_full()
    }

    pub fn seal_if_input(&self) {
        if self.is_input {
            self.channel.seal();
        }
    }

    pub fn close_if_input(&self) {
        if self.is_input {
            self.close();
        }
    }

    pub fn close(&self) {
        self.channel.close();
    }
}

impl Drop for Hatch {
    fn drop(&mut self) {
        self.close();
    }
}
