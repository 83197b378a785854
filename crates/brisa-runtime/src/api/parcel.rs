//! Items that a generator makes on threads of its own, and the head start that they get there.

use std::sync::Arc;

use super::{Item, Origin, Place, Time, Timing, Watermark};
use crate::define::{BuildMachine, ItemType};
use crate::flow::{AnyBatch, Batch, Outlet, Outlets, Stamp, Work, greatest_time};
use crate::machine::{Env, Machine};
use crate::state::Hashing;
use crate::tasks::Slot;

/// One of the pure stages that directly follow a generator.
pub(crate) struct PureStage {
    pub slot: Arc<Slot>,
    pub build: BuildMachine<Hashing>,
}

/// Items on their way from a generator's own thread to [`Emitter::unpack`](crate::Emitter::unpack).
pub struct Parcel<T> {
    pub(crate) items: std::vec::IntoIter<T>,
    pub(crate) stamps: std::vec::IntoIter<Stamp>,
    /// How many stages have handled the items already.
    pub(crate) stages_ahead: usize,
    /// How many items went into each of those, and then how many came out. Counted once, it is empty.
    pub(crate) counts: Vec<u64>,
    /// Those of the items that went in, if the watermark goes by them.
    pub(crate) original_stamps: std::vec::IntoIter<Stamp>,
    /// Among those that went in or came out.
    pub(crate) greatest_time: Time,
}

impl<T> Default for Parcel<T> {
    fn default() -> Self {
        Self::of(Vec::new(), Vec::new())
    }
}

impl<T> Parcel<T> {
    /// Each item has the next of `stamps`, whose origins rise.
    ///
    /// # Panics
    /// If their numbers differ.
    pub fn new(items: Vec<T>, stamps: impl IntoIterator<Item = (Origin, Time)>) -> Self {
        Self::of(items, stamps.into_iter().map(|(origin, time)| Stamp { time, origin }).collect())
    }

    fn of(items: Vec<T>, stamps: Vec<Stamp>) -> Self {
        assert_eq!(items.len(), stamps.len(), "a stamp for each item");
        Self {
            items: items.into_iter(),
            stamps: stamps.into_iter(),
            stages_ahead: 0,
            counts: Vec::new(),
            original_stamps: Default::default(),
            greatest_time: Time::MIN,
        }
    }

    /// How many items are left.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Whether none is.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The line that the next item came from.
    pub fn next_line(&self) -> Option<u64> {
        self.stamps.as_slice().first().map(|stamp| stamp.origin.position)
    }

    /// Gives the next `count` items another time.
    pub fn retime(&mut self, count: usize, time: Time) {
        self.stamps.as_mut_slice().iter_mut().take(count).for_each(|stamp| stamp.time = time);
    }
}

/// Runs the [pure](crate::Declaration::pure) stages that follow a generator on the thread that made
/// their items, which has those in its cache. So those stages use all cores, and keep the order.
///
/// The results still pass through those stages' queues. If anything goes wrong with an item, the
/// whole parcel is left as it was, for the stage's own worker to fail on under supervision.
pub struct HeadStart<T> {
    stages: Arc<[PureStage]>,
    /// This thread's own workers, made when they are first needed.
    machines: Vec<(Box<dyn Machine>, Env)>,
    item: ItemType<T>,
    timing: Timing,
}

impl Place {
    /// For a generator of `T`. Each thread takes a clone.
    pub fn head_start<T: Item>(&self) -> HeadStart<T> {
        let stages = self.common.pure_stages.get().cloned().unwrap_or_default();
        HeadStart { stages, machines: Vec::new(), item: ItemType::plain(), timing: self.timing }
    }
}

impl<T> Clone for HeadStart<T> {
    fn clone(&self) -> Self {
        Self {
            stages: self.stages.clone(),
            machines: Vec::new(),
            item: self.item.clone(),
            timing: self.timing,
        }
    }
}

/// Fewer items than this do not pay for a worker of this thread's own.
const WORTH_A_WORKER: usize = 32;

impl<T: Item> HeadStart<T> {
    /// What the pure stages make of a new parcel.
    pub fn apply(&mut self, parcel: Parcel<T>) -> Parcel<T> {
        if self.stages.is_empty() || (self.machines.is_empty() && parcel.len() < WORTH_A_WORKER) {
            return parcel;
        }
        let latest = greatest_time(parcel.stamps.as_slice());
        if self.timing.max_ahead.is_some_and(|ahead| latest > Time::now() + ahead) {
            return parcel;
        }
        let (items, stamps) = (parcel.items.collect(), parcel.stamps.collect());
        let mut original: Arc<dyn AnyBatch> =
            Arc::new(Batch { items, stamps, ..Batch::new(self.item.render) });
        let outcome = self.run(original.clone());
        let original = Arc::get_mut(&mut original).expect("a worker keeps no batch");
        let original: &mut Batch<T> = original.typed_mut().expect("it is our own");
        let stamps = std::mem::take(&mut original.stamps);
        let Some(mut handled) = outcome else {
            self.machines.clear();
            return Parcel::of(std::mem::take(&mut original.items), stamps);
        };
        original.clear();
        handled.greatest_time = latest.max(greatest_time(handled.stamps.as_slice()));
        if matches!(self.timing.watermark, Watermark::Behind(_)) {
            handled.original_stamps = stamps.into_iter();
        }
        handled
    }

    fn run(&mut self, mut batch: Arc<dyn AnyBatch>) -> Option<Parcel<T>> {
        let mut counts = vec![batch.len() as u64];
        for (index, PureStage { slot, build }) in self.stages.iter().enumerate() {
            if index == self.machines.len() {
                let mut env = Env::new(Outlets::new(vec![Box::new(Outlet::gathering(&self.item))]));
                let mut machine = build(slot.place.clone(), Hashing::default());
                machine.start(&mut env).ok()?;
                self.machines.push((machine, env));
            }
            let (machine, env) = &mut self.machines[index];
            let mut work = Work { batch, input: 0, to_each_key: false, cursor: 0 };
            slot.audit.inspect(&work).ok()?;
            env.moment.now = Time::now();
            while let left @ 1.. = work.remaining() {
                machine.handle(&mut work, left, env).ok()?;
            }
            Arc::get_mut(&mut work.batch).into_iter().for_each(AnyBatch::clear);
            let gathered = &mut env.outlets.main::<T>().buffer;
            let mut next = gathered.like();
            next.items.reserve(gathered.items.len());
            next.stamps.reserve(gathered.items.len());
            batch = Arc::new(std::mem::replace(gathered, next));
            counts.push(Some(batch.len() as u64).filter(|&given| given <= counts[index])?);
        }
        let Batch { items, stamps, .. } = Arc::get_mut(&mut batch)?.typed_mut::<T>()?;
        crate::flow::compact(items);
        let handled = Parcel::of(std::mem::take(items), std::mem::take(stamps));
        Some(Parcel { stages_ahead: self.stages.len(), counts, ..handled })
    }
}
