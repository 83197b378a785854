//! Timely: one worker for each thread, an `Exchange` into an ahash map, and no timestamps to track.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use ahash::{AHashMap, RandomState};
use timely::container::{
    CapacityContainerBuilder, ContainerBuilder, LengthPreservingContainerBuilder, PushInto,
};
use timely::dataflow::channels::pact::{ExchangeCore, Pipeline};
use timely::dataflow::operators::Operator;
use timely::dataflow::{InputHandle, Stream};

use super::Mode;
use crate::THREADS;
use crate::digest::Digest;
use crate::input::{Input, Lines, Pairs};

/// Items in each input batch, after each of which the worker steps, and in each exchanged one.
/// Among sizes from 256 to 16,384, none was faster.
const INPUT_BATCH: usize = 8192;
const EXCHANGE_BATCH: usize = 4096;

const ROUTING_HASH: RandomState = RandomState::with_seeds(5, 6, 7, 8);

pub fn sum<I: Pairs>(input: I, mode: Mode) -> Digest {
    run(
        input,
        INPUT_BATCH,
        move |id| input.pair(id),
        move |pairs| match mode {
            Mode::Exchange => pairs,
            Mode::Combine => combine(pairs, std::iter::once),
        },
    )
}

pub fn word_count(lines: Lines, mode: Mode) -> Digest {
    run(
        lines,
        INPUT_BATCH / 8,
        |line| line,
        move |rows| match mode {
            Mode::Exchange => flatten(rows, move |line| lines.pairs(line)),
            Mode::Combine => combine(rows, move |line| lines.pairs(line)),
        },
    )
}

pub type Items<'s, T> = Stream<'s, u64, Vec<T>>;

/// Feeds in what `make` makes of each row. `prepare` turns that into the pairs to exchange.
fn run<I: Input, T: Clone + 'static>(
    input: I,
    batch_size: usize,
    make: impl Fn(I::Row) -> T + Send + Sync + 'static,
    prepare: impl Fn(Items<T>) -> Items<(I::Key, u64)> + Send + Sync + 'static,
) -> Digest {
    on_each_thread(move |worker| {
        let mut handle = InputHandle::<u64, CapacityContainerBuilder<Vec<T>>>::new();
        let totals = Rc::new(RefCell::new(AHashMap::new()));
        worker.dataflow(|scope| {
            let pairs = prepare(handle.to_stream(scope));
            let totals = totals.clone();
            let route = |(key, _): &(I::Key, u64)| owner(key);
            let exchange = ExchangeCore::<Batches<_>, _>::new_core(route);
            pairs.sink(exchange, "sum", move |(input, _)| {
                let mut totals = totals.borrow_mut();
                input.for_each(|_, pairs| {
                    for (key, value) in pairs.drain(..) {
                        *totals.entry(key).or_default() += value;
                    }
                });
            });
        });
        let mut batch = Vec::new();
        for rows in input.share(worker.index()).chunks(batch_size) {
            batch.extend(rows.iter().map(|&row| make(row)));
            handle.send_batch(&mut batch);
            worker.step();
        }
        drop(handle);
        while worker.has_dataflows() {
            worker.step_or_park(None);
        }
        Digest::of_totals(&totals.borrow())
    })
}

/// Runs a worker on each thread, and adds up what they give.
pub fn on_each_thread(
    job: impl Fn(&mut timely::worker::Worker) -> Digest + Send + Sync + 'static,
) -> Digest {
    let workers = timely::execute(timely::Config::process(THREADS), job).expect("threads start");
    workers.join().into_iter().map(|digest| digest.expect("no worker panics")).sum()
}

/// An integer key is its own hash, which is how Timely's examples route.
fn owner<K: std::hash::Hash + 'static>(key: &K) -> u64 {
    let integer = (key as &dyn std::any::Any).downcast_ref::<u64>();
    integer.copied().unwrap_or_else(|| ROUTING_HASH.hash_one(key))
}

fn flatten<'s, T: 'static, K: 'static, P: Iterator<Item = (K, u64)>>(
    stream: Items<'s, T>,
    expand: impl Fn(T) -> P + 'static,
) -> Items<'s, (K, u64)> {
    stream.unary::<Batches<_>, _, _, _>(Pipeline, "flatten", |_, _| {
        move |input, output| {
            input.for_each(|time, items| {
                let mut session = output.session_with_builder(&time);
                items.drain(..).for_each(|item| session.give_iterator(expand(item)));
            });
        }
    })
}

fn combine<'s, T: 'static, K: Eq + std::hash::Hash + 'static, P: Iterator<Item = (K, u64)>>(
    stream: Items<'s, T>,
    expand: impl Fn(T) -> P + 'static,
) -> Items<'s, (K, u64)> {
    stream.unary_frontier::<Batches<_>, _, _, _>(Pipeline, "combine", |capability, _| {
        let (mut capability, mut parts) = (Some(capability), AHashMap::new());
        move |(input, frontier), output| {
            input.for_each(|_, items| {
                for item in items.drain(..) {
                    expand(item).for_each(|(key, value)| *parts.entry(key).or_default() += value);
                }
            });
            if let Some(capability) = capability.take_if(|_| frontier.is_empty()) {
                output.session_with_builder(&capability).give_iterator(parts.drain());
            }
        }
    })
}

/// Timely's own builder, but with batches of a tuned size in place of its fixed 8 KiB.
pub struct Batches<T> {
    current: Vec<T>,
    size: usize,
    full: VecDeque<Vec<T>>,
    /// The one that was last handed out, which comes back as a spare.
    lent: Option<Vec<T>>,
}

impl<T> Default for Batches<T> {
    fn default() -> Self {
        Self { current: Vec::new(), size: EXCHANGE_BATCH, full: VecDeque::new(), lent: None }
    }
}

impl<T> Batches<T> {
    #[cold]
    fn rotate(&mut self) {
        let mut spare = self.lent.take().unwrap_or_default();
        spare.clear();
        spare.reserve(self.size);
        self.full.push_back(std::mem::replace(&mut self.current, spare));
    }
}

impl<T> PushInto<T> for Batches<T> {
    #[inline]
    fn push_into(&mut self, item: T) {
        self.current.push(item);
        if self.current.len() == self.size {
            self.rotate();
        }
    }
}

impl<T: 'static> ContainerBuilder for Batches<T> {
    type Container = Vec<T>;

    #[inline]
    fn extract(&mut self) -> Option<&mut Vec<T>> {
        Some(self.lent.insert(self.full.pop_front()?))
    }

    fn finish(&mut self) -> Option<&mut Vec<T>> {
        if !self.current.is_empty() {
            self.rotate();
        }
        self.extract()
    }
}

impl<T: 'static> LengthPreservingContainerBuilder for Batches<T> {}
