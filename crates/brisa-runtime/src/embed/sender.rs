//! A program's way into a stage.

use std::fmt;
use std::sync::Arc;

use super::channel::{Channel, Hatch};
use crate::api::{Declaration, Emitter, Flow, Generator, Item, Result, Time, Watermark};
use crate::tree::Pause;

pub(super) enum Entry<T> {
    Item(T),
    At(Time, T),
    Watermark(Time),
}

/// How many items can be sent before the topology has started.
pub(super) const FIRST_BOUND: usize = 1024;

/// The run has ended or is stopping, and takes no more items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Closed;

impl fmt::Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the topology takes no more items")
    }
}

impl std::error::Error for Closed {}

type Sent = std::result::Result<(), Closed>;

/// Sends items to a stage, in order. Sending waits while the stage is backed up.
///
/// Its input ends when the last clone is dropped.
#[derive(Clone)]
pub struct Sender<T> {
    channel: Arc<Channel<Entry<T>>>,
    _closes_on_drop: Arc<Hatch>,
}

impl<T: Item> Sender<T> {
    pub(super) fn new(channel: Arc<Channel<Entry<T>>>) -> Self {
        Self { _closes_on_drop: Arc::new(Hatch::new(&channel, true)), channel }
    }

    /// Sends an item whose time is its arrival.
    pub async fn send(&self, item: T) -> Sent {
        self.put([Entry::Item(item)].into_iter()).await
    }

    /// Sends an item with its event time.
    pub async fn send_at(&self, time: Time, item: T) -> Sent {
        self.put([Entry::At(time, item)].into_iter()).await
    }

    /// Sends each of `items`, which is much faster than one by one.
    pub async fn send_all(&self, items: impl IntoIterator<Item = T>) -> Sent {
        let mut items = items.into_iter().map(Entry::Item).peekable();
        while items.peek().is_some() {
            // The program's iterator must not run under the channel's lock.
            let chunk: Vec<_> = items.by_ref().take(FIRST_BOUND).collect();
            self.put(chunk.into_iter()).await?;
        }
        Ok(())
    }

    /// [`send`](Self::send), for a thread that runs no async code.
    pub fn blocking_send(&self, item: T) -> Sent {
        pollster::block_on(self.send(item))
    }

    /// Promises that this sender's input is complete up to `time`, so that event timers can fire. By
    /// default the items' times move the watermark too: see [`Embedding::watermark`](crate::Embedding::watermark).
    pub async fn watermark(&self, time: Time) -> Sent {
        self.put([Entry::Watermark(time)].into_iter()).await
    }

    async fn put(&self, mut entries: impl ExactSizeIterator<Item = Entry<T>>) -> Sent {
        if self.channel.put(&mut entries).await { Ok(()) } else { Err(Closed) }
    }
}

/// The generator that stands for a [`Sender`] in the graph.
pub(super) struct Inlet<T>(pub Arc<Channel<Entry<T>>>, pub Option<Watermark>);

impl<T: Item> Generator for Inlet<T> {
    type Out = T;
    type Position = ();

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.endless();
        stage.watermark = self.1;
        stage.pauses_at = Pause::Everything;
    }

    async fn generate(&mut self, (): &mut (), out: &mut Emitter<T>) -> Result<Flow> {
        self.0.set_bound(out.room().max(32) * 2);
        let emit = |entry| {
            // A watermark follows its batch, so later items must wait for the next.
            let goes_on = !matches!(entry, Entry::Watermark(_));
            match entry {
                Entry::Item(item) => out.emit(item),
                Entry::At(time, item) => out.emit_at(time, item),
                Entry::Watermark(time) => out.watermark(time),
            }
            goes_on && out.room() > 0
        };
        Ok(if self.0.take(emit).await { Flow::More } else { Flow::End })
    }
}
