//! Runs the stages that follow a generator on the thread that made their items.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Item, Parcel, Place, Time, Watermark};
use crate::define::{BuildMachine, Combining, ItemType, NamedPort};
use crate::flow::{AnyBatch, Batch, Outlet, Outlets, Work, greatest_time};
use crate::machine::{Env, Machine};
use crate::state::Hashing;
use crate::tasks::Slot;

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
/// Items still pass through those stages' queues. If anything goes wrong with one, the whole parcel is
/// left as it was, for the stage's own worker to fail on under supervision.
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

    /// Gives what the machine made of the batch.
    fn run(&mut self, batch: Arc<dyn AnyBatch>, slot: &Slot) -> Option<Arc<dyn AnyBatch>> {
        let mut work = Work { batch, input: 0, to_each_key: false, cursor: 0 };
        slot.audit.inspect(&work).ok()?;
        self.env.moment.now = Time::now();
        while let left @ 1.. = work.remaining() {
            self.machine.handle(&mut work, left, &mut self.env).ok()?;
        }
        self.machine.release(&mut self.env);
        Arc::get_mut(&mut work.batch).into_iter().for_each(AnyBatch::clear);
        Some(self.env.outlets.take_gathered())
    }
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
        if timing.max_ahead.is_some_and(|ahead| latest > Time::now() + ahead) {
            return parcel;
        }
        let combines =
            self.combiner.as_mut().is_none_or(|own| !own.machine.passes_over(parcel.len()));
        self.generator.common.combining_is_off.store(!combines, Relaxed);
        if self.stages.pure.is_empty() && !combines {
            return parcel;
        }
        let (items, stamps) = (parcel.items.collect(), parcel.stamps.collect());
        let mut original: Arc<dyn AnyBatch> =
            Arc::new(Batch { items, stamps, ..Batch::new(self.item.render) });
        let outcome = self.run(original.clone(), combines);
        let original = Arc::get_mut(&mut original).expect("a worker keeps no batch");
        let original: &mut Batch<T> = original.typed_mut().expect("it is our own");
        let stamps = std::mem::take(&mut original.stamps);
        let Some(mut handled) = outcome else {
            (self.machines, self.combiner) = Default::default();
            return Parcel::of(std::mem::take(&mut original.items), stamps);
        };
        original.clear();
        handled.greatest_time = latest.max(greatest_time(handled.stamps.as_slice()));
        if matches!(timing.watermark, Watermark::Behind(_)) {
            handled.original_stamps = stamps.into_iter();
        }
        handled
    }

    fn run(&mut self, mut batch: Arc<dyn AnyBatch>, combines: bool) -> Option<Parcel<T>> {
        let mut counts = vec![batch.len() as u64];
        for (index, PureStage { slot, build }) in self.stages.pure.iter().enumerate() {
            if index == self.machines.len() {
                let outlets = Outlets::new(vec![Box::new(Outlet::gathering(&self.item))]);
                self.machines
                    .push(Runner::start(build(slot.place.clone(), Hashing::default()), outlets)?);
            }
            batch = self.machines[index].run(batch, slot)?;
            counts.push(Some(batch.len() as u64).filter(|&given| given <= counts[index])?);
        }
        if let Some(MergingStage { slot, combining, outputs }) =
            self.stages.merging.as_ref().filter(|_| combines)
        {
            if self.combiner.is_none() {
                let machine = combining.machine(&slot.place, outputs, slot.place.threads());
                self.combiner =
                    Runner::start(machine, Outlets::new(vec![combining.parts.gathering()]));
            }
            let parts = self.combiner.as_mut()?.run(batch, slot)?;
            return Some(Parcel { parts: Some(parts), counts, ..Parcel::default() });
        }
        let Batch { items, stamps, .. } = Arc::get_mut(&mut batch)?.typed_mut::<T>()?;
        crate::flow::compact(items);
        let handled = Parcel::of(std::mem::take(items), std::mem::take(stamps));
        Some(Parcel { stages_ahead: self.stages.pure.len(), counts, ..handled })
    }
}
