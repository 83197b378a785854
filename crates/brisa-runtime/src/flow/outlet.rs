//! Where a worker's output gathers until it is sent.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{AnyBatch, Batch, Bell, Link, Route, Signal, Stamp, Watchers, greatest_time};
use crate::api::Time;
use crate::define::ItemType;

/// One output of one worker, with a route and a link for each target.
pub(crate) struct Outlet<T> {
    name: &'static str,
    pub buffer: Batch<T>,
    /// The size of batch that the targets want.
    limit: usize,
    wires: Vec<(Box<dyn Route<T>>, Link)>,
    share: fn(&T) -> T,
    next_weighing: Option<Instant>,
    greatest_time: Time,
    /// How many seconds the slowest target needs for an item.
    item_cost: f64,
    sent: usize,
    /// How many items, sent or not, `take_cost` has accounted for.
    costed: usize,
}

/// The batch size of an output that goes nowhere.
const UNWIRED_LIMIT: usize = 1024;
/// That of one which keeps what it is given.
const GATHERING: usize = usize::MAX;

impl<T: Send + Sync + 'static> Outlet<T> {
    pub fn new(
        name: &'static str,
        item: &ItemType<T>,
        wires: Vec<(Box<dyn Route<T>>, Link)>,
    ) -> Self {
        let buffer = Batch::new(item.render);
        Self {
            name,
            buffer,
            limit: 1,
            wires,
            share: item.share,
            next_weighing: None,
            greatest_time: Time::MIN,
            item_cost: 0.0,
            sent: 0,
            costed: 0,
        }
    }

    /// One that goes nowhere and is never full, for its buffer to be taken.
    pub fn gathering(item: &ItemType<T>) -> Self {
        Self { limit: GATHERING, ..Self::new("", item, Vec::new()) }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Gives whether it is time to send.
    #[inline(always)]
    pub fn push(&mut self, item: T, stamp: Option<&Stamp>) -> bool {
        self.buffer.push(item, stamp);
        self.buffer.items.len() >= self.limit
    }

    /// Rust cannot tell what a value holds on the heap, so the length of a sample's JSON stands in
    /// for that. A stage's sampling takes half a percent of one thread at most.
    fn weigh(&mut self) {
        let start = Instant::now();
        if self.next_weighing.is_some_and(|next| start < next) {
            return;
        }
        let Batch { items, render, weight, .. } = &mut self.buffer;
        let mut json = Vec::new();
        let sample = items.iter().step_by(items.len().div_ceil(8));
        let count = sample.map(|item| render(item, &mut json)).count();
        // An estimate falls slowly, since the next large item may be on its way.
        *weight = (size_of::<T>() + json.len() / count).max(*weight / 4 * 3);
        let peers = self.wires.first().map_or(1, |(_, link)| link.senders() as u32);
        self.next_weighing = Some(start + start.elapsed() * 200 * peers);
    }
}

pub(crate) trait AnyOutlet: Any + Send {
    /// Empty for the main output.
    fn name(&self) -> &'static str;
    fn len(&self) -> usize;
    fn is_full(&self) -> bool;
    fn greatest_time(&self) -> Time;
    /// Sets the time of the unstamped items that follow.
    fn begin(&mut self, arrival: Time);
    fn take(&mut self) -> Arc<dyn AnyBatch>;
    /// What it is about to send.
    fn sealed(&mut self) -> &dyn AnyBatch;
    fn send(&mut self);
    /// Takes the items of a batch that this worker has handled already. The outlet is empty.
    fn pass_on(&mut self, batch: &mut dyn AnyBatch);
    /// How long the slowest target will need for the items that came since the last call.
    fn take_cost(&mut self) -> Duration;
    fn signal(&self, signal: Signal);
    fn has_room(&self, sender: &Arc<Bell>) -> bool;
}

impl<T: Send + Sync + 'static> AnyOutlet for Outlet<T> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn len(&self) -> usize {
        self.buffer.items.len()
    }

    fn is_full(&self) -> bool {
        self.len() >= self.limit
    }

    fn greatest_time(&self) -> Time {
        self.greatest_time
    }

    fn begin(&mut self, arrival: Time) {
        // Items that arrived a moment apart share the later time, which no watermark has passed.
        let held = if self.len() == 0 { Time::MIN } else { self.buffer.arrival };
        self.buffer.arrival = held.max(arrival);
    }

    fn take(&mut self) -> Arc<dyn AnyBatch> {
        let mut next = self.buffer.like();
        next.items.reserve(self.len() * 9 / 8);
        next.stamps.reserve(self.len() * 9 / 8);
        self.buffer.seal();
        Arc::new(std::mem::replace(&mut self.buffer, next))
    }

    fn sealed(&mut self) -> &dyn AnyBatch {
        self.buffer.seal();
        &self.buffer
    }

    fn send(&mut self) {
        if self.limit == GATHERING {
            return;
        }
        self.sent += self.len();
        if std::mem::needs_drop::<T>() {
            self.weigh();
        }
        self.buffer.seal();
        // The times of a head start are known to its generator.
        if self.buffer.stages_ahead == 0 {
            let latest = greatest_time(&self.buffer.stamps).max(self.buffer.stamp(0).time);
            self.greatest_time = self.greatest_time.max(latest);
        }
        match self.wires.split_last_mut() {
            Some(((route, link), others)) => {
                for (route, link) in others {
                    route.send(&mut self.buffer.copy(self.share), link);
                }
                route.send(&mut self.buffer, link);
            }
            None => self.buffer.clear(),
        }
        self.buffer.stages_ahead = 0;
        let links = || self.wires.iter().map(|(_, link)| link);
        let appetites = links().map(|link| link.appetite(self.buffer.weight));
        self.limit = appetites.min().unwrap_or(UNWIRED_LIMIT);
        self.item_cost = links().map(Link::item_cost).fold(0.0, f64::max);
    }

    fn pass_on(&mut self, batch: &mut dyn AnyBatch) {
        let batch = batch.typed_mut::<T>().expect("the batch was made for this outlet");
        std::mem::swap(&mut self.buffer.items, &mut batch.items);
        std::mem::swap(&mut self.buffer.stamps, &mut batch.stamps);
        self.buffer.stages_ahead = batch.stages_ahead.saturating_sub(1);
    }

    fn take_cost(&mut self) -> Duration {
        let all = self.sent + self.len();
        Duration::from_secs_f64(
            (all - std::mem::replace(&mut self.costed, all)) as f64 * self.item_cost,
        )
    }

    fn signal(&self, signal: Signal) {
        let signal = match signal {
            Signal::End(seen) => Signal::End(seen.max(self.greatest_time)),
            watermark => watermark,
        };
        self.wires.iter().for_each(|(_, link)| link.signal(signal));
    }

    fn has_room(&self, sender: &Arc<Bell>) -> bool {
        self.wires.iter().all(|(_, link)| link.has_room(sender))
    }
}

/// All outputs of one worker, the main one first.
pub(crate) struct Outlets {
    list: Vec<Box<dyn AnyOutlet>>,
    /// When the oldest unsent item was first seen.
    held_since: Option<Instant>,
    sent: u64,
    /// With the number of outlets, from the first, that they see.
    watchers: Option<(Arc<Watchers>, usize)>,
}

/// A busy worker that seldom emits still sends within this time.
const LONGEST_HOLD: Duration = Duration::from_millis(1);

impl Outlets {
    pub fn new(list: Vec<Box<dyn AnyOutlet>>) -> Self {
        Self { list, held_since: None, sent: 0, watchers: None }
    }

    pub fn watched_by(self, watchers: Arc<Watchers>, outputs: usize) -> Self {
        Self { watchers: Some((watchers, outputs)), ..self }
    }

    /// The main outlet, and the further ones.
    pub fn split<T: 'static>(&mut self) -> (&mut Outlet<T>, &mut [Box<dyn AnyOutlet>]) {
        let (main, further) = self.list.split_first_mut().expect("a worker has a main output");
        ((&mut **main as &mut dyn Any).downcast_mut().expect("it has the worker's type"), further)
    }

    pub fn main<T: 'static>(&mut self) -> &mut Outlet<T> {
        self.split().0
    }

    pub fn named<T: 'static>(&mut self, name: &str) -> Option<&mut Outlet<T>> {
        let outlet = self.list.iter_mut().find(|outlet| outlet.name() == name)?;
        (&mut **outlet as &mut dyn Any).downcast_mut()
    }

    pub fn is_empty(&self) -> bool {
        self.list.iter().all(|outlet| outlet.len() == 0)
    }

    /// Among the items that the main outlet has sent.
    pub fn greatest_time(&self) -> Time {
        self.list[0].greatest_time()
    }

    pub fn is_any_full(&self) -> bool {
        self.list.iter().any(|outlet| outlet.is_full())
    }

    pub fn begin(&mut self, arrival: Time) {
        self.list.iter_mut().for_each(|outlet| outlet.begin(arrival));
    }

    /// If there is no room, `sender` rings when there may be.
    pub fn has_room(&self, sender: &Arc<Bell>) -> bool {
        self.list.iter().all(|outlet| outlet.has_room(sender))
    }

    pub fn send(&mut self) {
        for (index, outlet) in
            self.list.iter_mut().enumerate().filter(|(_, outlet)| outlet.len() > 0)
        {
            self.sent += outlet.len() as u64;
            if let Some((watchers, _)) =
                self.watchers.as_ref().filter(|(_, outputs)| index < *outputs)
            {
                watchers.see(outlet.sealed(), index == 0);
            }
            outlet.send();
        }
        self.held_since = None;
    }

    /// Sends a batch that this worker has handled already, apart from all else, and leaves it empty.
    pub fn pass_on(&mut self, batch: &mut dyn AnyBatch) {
        self.send();
        self.list[0].pass_on(batch);
        self.send();
    }

    /// Sends what a generator's own threads have combined, by the outlet that follows its main one.
    pub fn send_parts(&mut self, parts: &mut dyn AnyBatch) {
        self.list[1].pass_on(parts);
        self.send();
    }

    /// What a [gathering](Outlet::gathering) main outlet holds.
    pub fn take_gathered(&mut self) -> Arc<dyn AnyBatch> {
        self.list[0].take()
    }

    /// Sends if a batch is full, or an item has been held for long.
    pub fn send_if_due(&mut self, now: Instant) {
        if self.is_empty() {
            return;
        }
        let overdue = now - *self.held_since.get_or_insert(now) >= LONGEST_HOLD;
        if overdue || self.is_any_full() {
            self.send();
        }
    }

    /// Sends what has gathered, and then the signal.
    pub fn signal(&mut self, signal: Signal) {
        self.send();
        self.list.iter().for_each(|outlet| outlet.signal(signal));
    }

    /// How many items were sent since the last call.
    pub fn take_sent(&mut self) -> u64 {
        std::mem::take(&mut self.sent)
    }

    /// How long the targets will need for what was emitted since the last call.
    pub fn take_cost(&mut self) -> Duration {
        self.list.iter_mut().map(|outlet| outlet.take_cost()).sum()
    }
}
