//! A program's way to a stage's output.

use std::sync::Arc;

use super::channel::{Channel, Hatch};
use crate::api::{Item, Items, Result, Sink};

pub(super) const BOUND: usize = 8192;

/// Receives a stage's output, in the order that each of its workers emitted it.
///
/// When 8,192 items are unread, the stage waits, and so in time do its senders: read while you
/// send. [`Master::wait`](crate::Master::wait) and [`Master::stop`](crate::Master::stop) lift that
/// bound for what is in flight. Once the receiver is dropped, the output is discarded.
pub struct Receiver<T> {
    channel: Arc<Channel<T>>,
    _closes_on_drop: Hatch,
}

impl<T: Item> Receiver<T> {
    pub(super) fn new(channel: Arc<Channel<T>>) -> Self {
        Self { _closes_on_drop: Hatch::new(&channel, false), channel }
    }

    /// The next item, or `None` once the run has ended and all are read. It is cancel safe.
    pub async fn recv(&mut self) -> Option<T> {
        let mut next = None;
        let keep_one = |item| {
            next = Some(item);
            false
        };
        self.channel.take(keep_one).await;
        next
    }

    /// The items that are here now, without waiting.
    pub fn take_ready(&mut self) -> Vec<T> {
        let mut items = Vec::new();
        self.channel.try_take(keep_in(&mut items));
        items
    }

    /// Every item until the run ends.
    pub async fn collect(self) -> Vec<T> {
        let mut items = Vec::new();
        while self.channel.take(keep_in(&mut items)).await {}
        items
    }
}

fn keep_in<T>(items: &mut Vec<T>) -> impl FnMut(T) -> bool {
    |item| {
        items.push(item);
        true
    }
}

/// The sink that stands for a [`Receiver`] in the graph.
pub(super) struct Spout<T>(pub Arc<Channel<T>>);

impl<T: Item> Sink for Spout<T> {
    type In = T;
    type Position = ();

    async fn write(&mut self, items: &Items<'_, T>, (): &mut ()) -> Result {
        self.0.put(&mut items.iter().cloned()).await;
        Ok(())
    }
}
