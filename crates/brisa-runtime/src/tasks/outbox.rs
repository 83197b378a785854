//! Where a sink's items wait for a checkpoint, and then for their destination.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::api::ItemId;
use crate::define::Port;
use crate::flow::{AnyBatch, Stamp};

/// With this much, it takes more only during a drain.
const MOST_BYTES: usize = 4 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SavedBatch {
    first_id: ItemId,
    stamps: Vec<Stamp>,
    items: Bytes,
    /// How many of them have left.
    done: usize,
}

impl SavedBatch {
    pub fn len(&self) -> usize {
        self.stamps.len().saturating_sub(self.done)
    }
}

struct Waiting {
    first_id: ItemId,
    batch: Arc<dyn AnyBatch>,
    bytes: usize,
    done: usize,
    /// Set once a checkpoint has taken it.
    saved: Option<SavedBatch>,
}

#[derive(Default)]
struct Queue {
    batches: VecDeque<Waiting>,
    bytes: usize,
    /// How many batches have left, and how many a checkpoint that counts has held, those included.
    delivered: u64,
    released: u64,
    is_sealed: bool,
}

pub(crate) struct Outbox {
    port: Box<dyn Port>,
    queue: Mutex<Queue>,
    released: Notify,
}

impl Outbox {
    pub fn new(port: Box<dyn Port>) -> Self {
        Self { port, queue: Mutex::default(), released: Notify::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.queue.lock().batches.is_empty()
    }

    pub fn items(&self) -> usize {
        self.queue.lock().batches.iter().map(|waiting| waiting.batch.len() - waiting.done).sum()
    }

    /// Lets no more leave, so that the run's last checkpoint holds none that did.
    pub fn seal(&self) {
        self.queue.lock().is_sealed = true;
    }

    pub fn is_full(&self) -> bool {
        self.queue.lock().bytes >= MOST_BYTES
    }

    /// Whether it is full of items that wait only for their destination, so a drain would just add to them.
    pub fn is_congested(&self) -> bool {
        let queue = self.queue.lock();
        let released = queue.batches.iter().take((queue.released - queue.delivered) as usize);
        released.map(|waiting| waiting.bytes).sum::<usize>() >= MOST_BYTES
    }

    pub fn push(&self, first_id: ItemId, batch: Arc<dyn AnyBatch>, done: usize) {
        let (mut queue, bytes) = (self.queue.lock(), batch.bytes() + size_of::<Waiting>());
        queue.bytes += bytes;
        queue.batches.push_back(Waiting { first_id, batch, bytes, done, saved: None });
    }

    /// Gives what it holds, and the number to [`release`](Self::release) once the checkpoint counts.
    pub(super) fn save(&self) -> Result<(Vec<SavedBatch>, u64), String> {
        let mut queue = self.queue.lock();
        for Waiting { first_id, batch, saved, .. } in
            queue.batches.iter_mut().filter(|waiting| waiting.saved.is_none())
        {
            let indexes = Vec::from_iter(0..batch.len());
            let stamps = indexes.iter().map(|&index| batch.stamp(index)).collect();
            *saved = Some(SavedBatch {
                first_id: *first_id,
                stamps,
                items: self.port.save(&**batch, &indexes)?.into(),
                done: 0,
            });
        }
        let saved = queue
            .batches
            .iter()
            .filter_map(|waiting| Some(SavedBatch { done: waiting.done, ..waiting.saved.clone()? }))
            .collect();
        Ok((saved, queue.delivered + queue.batches.len() as u64))
    }

    pub(super) fn restore(&self, saved: Vec<SavedBatch>) -> Result<(), String> {
        for SavedBatch { first_id, stamps, items, done } in saved {
            let batch = self.port.restore(&items, stamps)?;
            if done > batch.len() {
                return Err("its outbox has sent more than it held".to_owned());
            }
            self.push(first_id, batch, done);
        }
        Ok(())
    }

    pub(super) fn release(&self, up_to: u64) {
        self.queue.lock().released = up_to;
        self.released.notify_one();
    }

    /// Waits for the first batch to be released, and tells how many of its items have left.
    pub(super) async fn first(&self) -> (ItemId, Arc<dyn AnyBatch>, usize) {
        loop {
            {
                let queue = self.queue.lock();
                if let Some(first) = queue
                    .batches
                    .front()
                    .filter(|_| queue.delivered < queue.released && !queue.is_sealed)
                {
                    return (first.first_id, first.batch.clone(), first.done);
                }
            }
            self.released.notified().await;
        }
    }

    /// Notes that `done` items of the first batch have left.
    pub(super) fn advance(&self, done: usize) {
        let mut queue = self.queue.lock();
        queue.batches[0].done = done;
        if let Some(first) = queue.batches.pop_front_if(|first| done == first.batch.len()) {
            queue.bytes -= first.bytes;
            queue.delivered += 1;
        }
    }
}
