//! A wired topology: its stages, their slots, and their counts.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use brisa_topology::{Count, Kind};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Board;
use crate::api::{ItemId, Whole};
use crate::checkpoint::{Layout, Pledge};
use crate::define::NamedPort;
use crate::embed::Hatch;
use crate::flow::Batch;
use crate::machine::Locate;
use crate::monitor::TargetSnapshot;
use crate::report::{CheckpointReport, Report, StageReport};
use crate::state::Hashing;
use crate::tasks::{Meter, Outbox, Slot, Task, WorkerTask};

pub(crate) struct Run {
    /// Each after those that feed it.
    pub stages: Vec<Arc<Stage>>,
    pub board: Arc<Board>,
    pub hatches: Arc<[Hatch]>,
    pub whole: Arc<Whole>,
    pub pledge: Option<Pledge>,
    /// It outlasts a reload.
    pub checkpoints: Option<Arc<Mutex<CheckpointReport>>>,
    pub shutdown_deadline: Duration,
    pub began: Instant,
    /// Drains take turns.
    pub draining: tokio::sync::Mutex<()>,
}

pub(crate) struct Stage {
    pub name: String,
    pub kind: Kind,
    pub layout: Layout,
    pub inputs: Arc<[NamedPort]>,
    pub hashing: Hashing,
    pub is_fed_by_key: bool,
    pub count: Count,
    pub restart_limit: usize,
    pub is_sink: bool,
    /// Whether its workers spend their time awaiting I/O.
    pub awaits: bool,
    /// Set if it keeps state.
    pub locate: Option<Locate>,
    pub targets: Vec<TargetSnapshot>,
    pub fused: bool,
    /// One beside each sender, if the worker can merge.
    pub combiners: Vec<Unit>,
    pub workers: Vec<Unit>,
}

/// What one actor is given to run.
#[derive(Clone)]
pub(crate) struct Unit {
    pub slot: Arc<Slot>,
    pub task: Arc<dyn Task>,
}

impl Unit {
    /// Its task, if that runs a [`Worker`](crate::Worker).
    pub fn worker(&self) -> Option<Arc<WorkerTask>> {
        (self.task.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }
}

impl Stage {
    pub fn units(&self) -> impl Iterator<Item = &Unit> {
        self.combiners.iter().chain(&self.workers)
    }

    pub fn report(&self) -> StageReport {
        let total =
            |count: fn(&Meter) -> u64| self.units().map(|unit| count(&unit.slot.meter)).sum();
        let slot = &self.workers[0].slot;
        StageReport {
            name: self.name.clone(),
            kind: self.kind,
            worker: self.layout.worker.clone(),
            count: self.count,
            handled: total(|meter| meter.handled.get()),
            // What a combiner sends stays within the stage.
            emitted: self.workers.iter().map(|unit| unit.slot.meter.emitted.get()).sum(),
            dead_letters: total(|meter| meter.dead_letters.get()),
            restarts: total(|meter| meter.restarts.get()),
            fused: self.fused,
            tallies: slot.place.common.tallies.lock().clone(),
            unseen_fields: slot.audit.unseen().map(String::from).collect(),
        }
    }
}

impl Run {
    /// Every slot, each after those that feed it.
    pub fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.stages.iter().flat_map(|stage| stage.units()).map(|unit| &*unit.slot)
    }

    pub fn generators(&self) -> impl Iterator<Item = &Slot> {
        let stages = self.stages.iter().filter(|stage| stage.kind == Kind::Generating);
        stages.flat_map(|stage| &stage.workers).map(|unit| &*unit.slot)
    }

    /// Puts them into the outbox of a partition's last stage.
    pub fn post_dead_letters(&self, items: Vec<Bytes>) {
        let outbox = self
            .slots()
            .last()
            .and_then(|slot| slot.outbox.as_ref())
            .expect("a partition has that sink");
        let weight =
            items.iter().map(|line| size_of::<Bytes>() + line.len()).sum::<usize>() / items.len();
        outbox.push(
            ItemId::first(),
            Arc::new(Batch { items, weight, ..Batch::new(|line: &Bytes, out| out.extend(line)) }),
            0,
        );
    }

    /// A worker that keeps retrying, and that a drain would wait for.
    pub fn stuck(&self) -> Option<&Slot> {
        let processing = self.stages.iter().filter(|stage| stage.kind == Kind::Processing);
        let mut slots = processing.flat_map(|stage| stage.units()).map(|unit| &*unit.slot);
        slots.find(|slot| slot.outbox.is_none() && slot.is_stuck())
    }

    /// Whether a drain would only add to the backlog of an outbox or a receiver.
    pub fn is_congested(&self) -> bool {
        self.hatches.iter().any(Hatch::is_congested)
            || self.slots().flat_map(|slot| &slot.outbox).any(Outbox::is_congested)
    }

    /// Whether such a backlog also holds up the stages before it, so that the input stops by itself.
    pub fn is_backed_up(&self) -> bool {
        self.hatches.iter().any(Hatch::is_congested)
            || self.slots().any(|slot| {
                slot.inbox.is_full() && slot.outbox.as_ref().is_some_and(Outbox::is_congested)
            })
    }

    pub fn report(&self) -> Report {
        let share = |slot: &Slot| {
            slot.meter
                .progress
                .lock()
                .map(|(done, total)| (done as f64 / total.max(1) as f64).min(1.0))
        };
        let shares: Option<f64> = self.generators().map(share).sum();
        let mut report = Report {
            failure: self.board.status().failure,
            stages: self.stages.iter().map(|stage| stage.report()).collect(),
            elapsed: self.began.elapsed(),
            progress: shares.map(|sum| sum / self.generators().count() as f64),
            checkpoints: self.checkpoints.as_ref().map(|report| report.lock().clone()),
            ..Report::default()
        };
        if report.dead_letters() > 0 {
            report.dead_letter_file = Some(self.board.dead_letters.path().to_owned());
        }
        report
    }
}
