//! A run's figures at one moment.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use brisa_topology::{Graph, Routing};

use super::Monitor;
use crate::api::Time;
use crate::report::{CheckpointReport, StageReport};
use crate::tasks::Slot;
use crate::tree::Stage;

/// A run's figures at one moment. Its counts go on across a reload, but for restarts and times.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// When it was taken.
    pub time: Time,
    /// How long the run has gone on.
    pub elapsed: Duration,
    /// What the run is doing.
    pub phase: Phase,
    /// How many threads its workers share.
    pub threads: usize,
    /// Set if it takes checkpoints.
    pub checkpoints: Option<CheckpointReport>,
    /// Each stage, after those that feed it.
    pub stages: Vec<StageSnapshot>,
}

/// What a run is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It is going through what was logged before a restart.
    Replaying,
    /// It takes input.
    Running,
    /// It has been stopped, or its input has ended.
    Stopping,
    /// It has failed.
    Failed,
}

/// One stage of a [`Snapshot`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StageSnapshot {
    /// Its names and counts.
    pub report: StageReport,
    /// The fields that its `key` names.
    pub key: Vec<String>,
    /// For a [companion](crate::Declaration::companion), the stage that has brought it along.
    pub host: Option<String>,
    /// Whether it is a sink.
    pub is_sink: bool,
    /// Whether it keeps state.
    pub has_state: bool,
    /// Whether its workers compete for the run's threads, rather than await I/O or have threads of their own.
    pub shares_threads: bool,
    /// Whether a watermark reaches it before its input ends.
    pub has_watermark: bool,
    /// Where its items go.
    pub targets: Vec<TargetSnapshot>,
    /// By index. Those of a dynamic stage are the actors that host its keys.
    pub workers: Vec<WorkerSnapshot>,
    /// One beside each sender, if its updates are combined.
    pub combiners: Vec<WorkerSnapshot>,
}

/// An edge out of a stage.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TargetSnapshot {
    /// The stage that it leads to.
    pub stage: String,
    /// Which of that one's workers get an item.
    pub routing: Routing,
    /// `None` for the main output.
    pub output: Option<String>,
}

/// One worker of a [`StageSnapshot`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WorkerSnapshot {
    /// The items in its queue.
    pub queued: usize,
    /// Those in its outbox.
    pub outbox: usize,
    /// The keys that it holds state for.
    pub keys: u64,
    /// How often it has been replaced.
    pub restarts: u64,
    /// Its time on a thread. For a sink that is its time in writes, and for a call that at its full concurrency.
    pub busy: Duration,
    /// How long it has waited for a target to have room.
    pub blocked: Duration,
    /// `None` until it has one.
    pub watermark: Option<Time>,
    /// Whether its input has ended.
    pub has_ended: bool,
    /// What it was last replaced for.
    pub last_panic: Option<String>,
    /// Why it keeps trying again, if it does.
    pub retrying: Option<String>,
}

impl Monitor {
    /// The figures now.
    pub fn snapshot(&self) -> Snapshot {
        let run = self.run();
        let phase = match run.board.status() {
            status if status.failure.is_some() => Phase::Failed,
            status if status.is_ending_early() || status.open_workers == 0 => Phase::Stopping,
            _ if run.board.is_replaying() => Phase::Replaying,
            _ => Phase::Running,
        };
        Snapshot {
            time: crate::world::now(),
            elapsed: run.began.elapsed(),
            phase,
            threads: run.whole.threads,
            checkpoints: run.checkpoints.as_ref().map(|report| report.lock().clone()),
            stages: run.stages.iter().map(|stage| StageSnapshot::of(stage)).collect(),
        }
    }
}

impl StageSnapshot {
    fn of(stage: &Stage) -> Self {
        let each = |units: &[crate::tree::Unit]| {
            units.iter().map(|unit| WorkerSnapshot::of(&unit.slot, stage)).collect()
        };
        Self {
            report: stage.report(),
            key: stage.layout.key.clone(),
            host: stage.layout.host.clone(),
            is_sink: stage.is_sink,
            has_state: stage.locate.is_some(),
            shares_threads: !(stage.awaits || stage.workers[0].slot.blocking),
            has_watermark: stage.layout.can_be_late,
            targets: stage.targets.clone(),
            workers: each(&stage.workers),
            combiners: each(&stage.combiners),
        }
    }
}

impl TargetSnapshot {
    pub(crate) fn all_of<T>(graph: &Graph<T>, stage: usize) -> Vec<Self> {
        let edges = graph.edges.iter().filter(|edge| edge.from == stage);
        let targets = edges.map(|edge| Self {
            stage: graph.nodes[edge.to].name.clone(),
            routing: edge.routing,
            output: graph.nodes[stage].signature.outputs[edge.output].name.clone(),
        });
        targets.collect()
    }
}

impl WorkerSnapshot {
    fn of(slot: &Slot, stage: &Stage) -> Self {
        let meter = &slot.meter;
        Self {
            queued: slot.inbox.queued_items(),
            outbox: slot.outbox.as_ref().map_or(0, |outbox| outbox.items()),
            keys: if stage.locate.is_some() { meter.keys.get() } else { 0 },
            restarts: meter.restarts.get(),
            busy: if stage.awaits { &meter.awaiting } else { &meter.on_thread }.total(),
            blocked: meter.blocked.total(),
            watermark: *meter.watermark.lock(),
            has_ended: meter.has_ended.load(Relaxed),
            last_panic: meter.last_panic.lock().clone(),
            retrying: meter.last_retry.lock().clone().filter(|_| slot.is_stuck()),
        }
    }
}
