//! Runs the stages that follow a generator on the thread that made their items.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Item, Parcel, Place, Watermark};
use crate::define::{BuildMachine, Combining, ItemType, NamedPort};
use crate::flow::{AnyBatch, Batch, Outlet, Outlets, Work, greatest_time};
use crate::machine::{Env, Machine};
use crate::state::Hashing;
use crate::tasks::Slot;
use crate::world;

/// The stages that directly follow a generator, and may run on its threads.
#[derive(Default)]
pub(crate) struct StagesAhead {
    pub pure: Vec<PureStage>,
    /// The one after those, if its updates merge and no item can be late.
    pub merging: Option<MergingStage>,
}

pub(crate) struct PureStage {
    pub slot: Arc<Slot>,
    pub build: BuildMachine<Hashing>,
}

pub(crate) struct MergingStage {
    pub slot: Arc<Slot>,
    pub combining: Combining,
    pub outputs: Vec<NamedPort>,
}

/// Runs the [pure](crate::Declaration::pure) stages that follow a generator on the thread that made
/// their items, which has those in its cache. So those stages use all cores, and keep the order. If the
/// next stage [combines](crate::Declaration::combine), that is done there too.
///
/// Items still pass through those stages' queues. If a stage fails on one, the whole parcel is left as it
/// came to that stage, for its own worker to fail on under supervision.
pub struct HeadStart<T> {
    generator: Place,
    stages: Arc<StagesAhead>,
    /// This thread's own workers, made when they are first needed.
    machines: Vec<Runner>,
    combiner: Option<Runner>,
    item: ItemType<T>,
}

impl Place {
    /// For a generator of `T`. Each thread takes a clone.
    pub fn head_start<T: Item>(&self) -> HeadStart<T> {
        let stages = self.common.stages_ahead.get().cloned().unwrap_or_default();
        HeadStart {
            generator: self.clone(),
            stages,
            machines: Vec::new(),
            combiner: None,
            item: ItemType::plain(),
        }
    }

    /// Whether this generator's parcels are being combined, which pays the more the larger they are.
    pub fn wants_large_parcels(&self) -> bool {
        let can_combine =
            self.common.stages_ahead.get().is_some_and(|stages| stages.merging.is_some());
        can_combine && !self.common.combining_is_off.load(Relaxed)
    }
}

impl<T: Item> Clone for HeadStart<T> {
    fn clone(&self) -> Self {
        self.generator.head_start()
    }
}

/// So many items, with their text, fit the nearest caches.
const STRIDE: usize = 512;

struct Runner {
    machine: Box<dyn Machine>,
    env: Env,
}

impl Runner {
    fn start(mut machine: Box<dyn Machine>, outlets: Outlets) -> Option<Self> {
        let mut env = Env::new(outlets);
        machine.start(&mut env).ok()?;
        Some(Self { machine, env })
    }

    /// Gives what the machine made of the batch, which it leaves as it is.
    fn run(&mut self, batch: &Arc<dyn AnyBatch>) -> Option<Arc<dyn AnyBatch>> {
        let mut work = Work::new(batch.clone(), 0);
        self.env.moment.now = world::now();
        while work.remaining() > 0 {
            self.machine.handle(&mut work, STRIDE, &mut self.env).ok()?;
        }
        self.machine.release(&mut self.env);
        Some(self.env.outlets.take_gathered())
    }
}

fn own<T: Item>(batch: &mut Arc<dyn AnyBatch>) -> &mut Batch<T> {
    Arc::get_mut(batch).and_then(|batch| batch.typed_mut()).expect("a worker keeps no batch")
}

/// Fewer items than this do not pay for a worker of this thread's own.
const WORTH_A_WORKER: usize = 32;

impl<T: Item> HeadStart<T> {
    /// What the stages make of a new parcel.
    pub fn apply(&mut self, parcel: Parcel<T>) -> Parcel<T> {
        let has_stages = !self.stages.pure.is_empty() || self.stages.merging.is_some();
        if !has_stages || (self.machines.is_empty() && parcel.len() < WORTH_A_WORKER) {
            return parcel;
        }
        let (latest, timing) = (greatest_time(parcel.stamps.as_slice()), self.generator.timing);
        if timing.max_ahead.is_some_and(|ahead| latest > world::now() + ahead) {
            return parcel;
        }
        let trails = matches!(timing.watermark, Watermark::Behind(_));
        let original_stamps = if trails { parcel.stamps.clone() } else { Default::default() };
        let (items, stamps) = (parcel.items.collect(), parcel.stamps.collect());
        let mut batch: Arc<dyn AnyBatch> =
            Arc::new(Batch { items, stamps, ..Batch::new(self.item.render) });
        let mut counts = vec![batch.len() as u64];
        while counts.len() <= self.stages.pure.len()
            && self.run_pure(counts.len() - 1, &mut batch).is_some()
        {
            counts.push(batch.len() as u64);
        }
        let stages_ahead = counts.len() - 1;
        let parts =
            (stages_ahead == self.stages.pure.len()).then(|| self.combine(&batch)).flatten();
        let batch = own::<T>(&mut batch);
        if parts.is_some() {
            batch.clear();
        }
        batch.compact();
        let (mut items, mut stamps) =
            (std::mem::take(&mut batch.items), std::mem::take(&mut batch.stamps));
        // A queue is charged for the memory that a selection has left unused.
        if items.len() < items.capacity() / 2 {
            items.shrink_to_fit();
            stamps.shrink_to_fit();
        }
        let greatest_time = latest.max(greatest_time(&stamps));
        Parcel {
            stages_ahead,
            counts,
            parts,
            original_stamps,
            greatest_time,
            ..Parcel::of(items, stamps)
        }
    }

    /// Replaces the batch with what a pure stage makes of it, if all goes well.
    fn run_pure(&mut self, index: usize, batch: &mut Arc<dyn AnyBatch>) -> Option<()> {
        let PureStage { slot, build } = &self.stages.pure[index];
        slot.audit.inspect(&**batch).ok()?;
        self.show_to_taps(index, &**batch);
        if index == self.machines.len() {
            let outlets = Outlets::new(vec![Box::new(Outlet::gathering(&self.item))]);
            self.machines
                .push(Runner::start(build(slot.place.clone(), Hashing::default()), outlets)?);
        }
        if let Some(verdicts) = self.machines[index].machine.select(&**batch) {
            own::<T>(batch).keep(&verdicts);
        } else if let Some(given) =
            self.machines[index].run(batch).filter(|given| given.len() <= batch.len())
        {
            own::<T>(batch).clear();
            *batch = given;
        } else {
            self.machines.truncate(index);
            return None;
        }
        Some(())
    }

    /// For what has come out of so many pure stages, and will not pass their outlets as it is.
    fn show_to_taps(&self, passed: usize, batch: &dyn AnyBatch) {
        let place =
            self.stages.pure[..passed].last().map_or(&self.generator, |last| &last.slot.place);
        place.common.watchers.sample(batch, 0..batch.len());
    }

    fn combine(&mut self, batch: &Arc<dyn AnyBatch>) -> Option<Arc<dyn AnyBatch>> {
        let MergingStage { slot, combining, outputs } = self.stages.merging.as_ref()?;
        let mut combiner = self.combiner.take().or_else(|| {
            let machine = combining.machine(&slot.place, outputs, slot.place.threads());
            Runner::start(machine, Outlets::new(vec![combining.parts.gathering()]))
        })?;
        let is_off = combiner.machine.passes_over(batch.len());
        self.generator.common.combining_is_off.store(is_off, Relaxed);
        slot.audit.inspect(&**batch).ok()?;
        let parts = if is_off { None } else { Some(combiner.run(batch)?) };
        parts.iter().for_each(|_| self.show_to_taps(self.stages.pure.len(), &**batch));
        self.combiner = Some(combiner);
        parts
    }
}
