//! The routings: how a batch is divided over a target's workers.

use std::any::Any;
use std::sync::Arc;

use brisa_record::Field;

use super::scatter::scatter;
use super::spares::pack;
use super::{Batch, Link};
use crate::state::Hashing;

pub(crate) trait Route<T>: Send {
    /// Empties `batch`, which is sealed, into the link.
    fn send(&mut self, batch: &mut Batch<T>, link: &mut Link);
}

/// A route whose item type the wiring does not know.
pub(crate) struct AnyRoute(Box<dyn Any>);

impl AnyRoute {
    pub fn new<T: 'static>(route: impl Route<T> + 'static) -> Self {
        Self(Box::new(Box::new(route) as Box<dyn Route<T>>))
    }

    pub fn typed<T: 'static>(self) -> Box<dyn Route<T>> {
        *self.0.downcast().expect("edge types were checked")
    }
}

/// `all`: every worker shares the one batch.
pub(crate) struct ToAll;

impl<T: Send + Sync + 'static> Route<T> for ToAll {
    fn send(&mut self, batch: &mut Batch<T>, link: &mut Link) {
        let packed = std::iter::repeat_n(pack(batch), link.width());
        for (worker, shared) in link.workers().zip(packed) {
            link.send_packed(worker, shared);
        }
    }
}

/// `random`: the workers take turns, and one that is backed up misses its turn.
pub(crate) struct ToAny {
    pub turn: usize,
}

impl ToAny {
    fn next_worker(&mut self, link: &Link) -> usize {
        let mut workers = (self.turn..).map(|turn| turn % link.width()).take(link.width());
        let free = workers.find(|&worker| !link.slot(worker).inbox.is_full());
        let worker = free.unwrap_or(self.turn % link.width());
        self.turn = worker + 1;
        worker
    }
}

impl<T: Send + Sync + 'static> Route<T> for ToAny {
    fn send(&mut self, batch: &mut Batch<T>, link: &mut Link) {
        let share = link.appetite(batch.weight);
        if link.width() == 1 || batch.items.len() <= share * 2 {
            return link.send(self.next_worker(link), batch);
        }
        // One call emitted a great deal, and one worker should not get it all.
        let mut part = batch.like();
        let mut rest = batch.drain().peekable();
        while rest.peek().is_some() {
            rest.by_ref().take(share).for_each(|(item, stamp)| part.push(item, stamp.as_ref()));
            link.send(self.next_worker(link), &mut part);
        }
    }
}

/// `keyhash` and `dynamic`: each item goes to the owner of its key, with the key's hash.
pub(crate) struct ToOwner<T, H> {
    hashing: Hashing,
    fields: Arc<[Field]>,
    hash_key: H,
    parts: Vec<Batch<T>>,
}

impl<T, H: Fn(&Hashing, &T, &[Field]) -> u64> ToOwner<T, H> {
    pub fn new(hashing: Hashing, fields: Arc<[Field]>, hash_key: H) -> Self {
        Self { hashing, fields, hash_key, parts: Vec::new() }
    }
}

impl<T, H> Route<T> for ToOwner<T, H>
where
    T: Send + Sync + 'static,
    H: Fn(&Hashing, &T, &[Field]) -> u64 + Send,
{
    fn send(&mut self, batch: &mut Batch<T>, link: &mut Link) {
        self.parts.resize_with(link.width(), || batch.like());
        let (hash_key, hashing, fields) = (&self.hash_key, self.hashing.clone(), &*self.fields);
        scatter(batch, &mut self.parts, move |item| hash_key(&hashing, item, fields));
        link.note_division(self.parts.iter().map(|part| part.items.len()));
        for worker in link.workers() {
            let part = &mut self.parts[worker];
            if !part.items.is_empty() {
                (part.arrival, part.weight) = (batch.arrival, batch.weight);
                link.send(worker, part);
            }
        }
    }
}
