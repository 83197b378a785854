//! `/metrics`. The only labels are the names of a stage and a partition, so nothing of a record gets here.

use brisa_runtime::{Snapshot, StageSnapshot, WorkerSnapshot};
use prometheus::core::Collector;
use prometheus::{CounterVec, GaugeVec, Opts, Registry, TextEncoder};

use crate::diagnosis::watermark;
use crate::history::taken;
use crate::subjects::Subject;

type OfStage = fn(&StageSnapshot, &Snapshot) -> Option<f64>;
type OfRun = fn(&Snapshot) -> Option<f64>;

fn sum(stage: &StageSnapshot, of: fn(&WorkerSnapshot) -> f64) -> Option<f64> {
    Some(stage.workers.iter().chain(&stage.combiners).map(of).sum())
}

/// A name that ends in `_total` is a counter's, and any other a gauge's.
const OF_STAGES: [(&str, &str, OfStage); 12] = [
    (
        "items_in_total",
        "Items that the stage has taken, or as a generator brought in.",
        |stage, _| Some(taken(stage) as f64),
    ),
    ("items_out_total", "Items that it has emitted.", |stage, _| Some(stage.report.emitted as f64)),
    ("dead_letters_total", "Items that it has refused.", |stage, _| {
        Some(stage.report.dead_letters as f64)
    }),
    ("restarts_total", "Workers that were replaced after a panic.", |stage, _| {
        Some(stage.report.restarts as f64)
    }),
    ("busy_seconds_total", "Time at work, summed over its workers.", |stage, _| {
        sum(stage, |worker| worker.busy.as_secs_f64())
    }),
    (
        "blocked_seconds_total",
        "Time spent waiting for a target, summed over its workers.",
        |stage, _| sum(stage, |worker| worker.blocked.as_secs_f64()),
    ),
    ("workers", "Its workers, or the actors that host a dynamic stage's.", |stage, _| {
        Some(stage.workers.len() as f64)
    }),
    ("queued_items", "Items in its queues.", |stage, _| sum(stage, |worker| worker.queued as f64)),
    ("outbox_items", "Items that wait in a sink's outbox.", |stage, _| {
        sum(stage, |worker| worker.outbox as f64).filter(|_| stage.is_sink)
    }),
    ("keys", "Keys that it holds state for.", |stage, _| {
        stage.has_state.then(|| stage.workers.iter().map(|worker| worker.keys as f64).sum())
    }),
    ("watermark_lag_seconds", "How far its watermark is behind the clock.", |stage, now| {
        Some(now.time.since(watermark(stage)??).as_secs_f64())
    }),
    ("checkpoint_bytes", "The size of its state in the last checkpoint.", |stage, now| {
        Some(*now.checkpoints.as_ref()?.stage_bytes.get(&stage.report.name)? as f64)
    }),
];

const OF_THE_RUN: [(&str, &str, OfRun); 5] = [
    ("uptime_seconds", "How long the run has gone on.", |now| Some(now.elapsed.as_secs_f64())),
    ("checkpoints_total", "Checkpoints that the run has taken.", |now| {
        Some(now.checkpoints.as_ref()?.taken as f64)
    }),
    ("checkpoint_age_seconds", "The time since the last.", |now| {
        Some(now.time.since(now.checkpoints.as_ref()?.last_at?).as_secs_f64())
    }),
    ("checkpoint_bytes", "The size of all state in it.", |now| {
        Some(now.checkpoints.as_ref()?.bytes as f64)
    }),
    ("checkpoint_pause_seconds", "How long the generators were paused for it.", |now| {
        Some(now.checkpoints.as_ref()?.last_pause.as_secs_f64())
    }),
];

pub(crate) fn render(subjects: &[Subject]) -> prometheus::Result<String> {
    let registry = Registry::new();
    for Subject { partition, monitor } in subjects {
        let now = monitor.snapshot();
        let partition = Some(partition).filter(|name| !name.is_empty());
        let options = |name: String, help| {
            partition
                .into_iter()
                .fold(Opts::new(name, help), |options, name| options.const_label("partition", name))
        };
        for (name, help, read) in OF_STAGES {
            let values = now
                .stages
                .iter()
                .filter_map(|stage| Some(([&*stage.report.name], read(stage, &now)?)));
            registry.register(family(
                options(format!("brisa_stage_{name}"), help),
                ["stage"],
                values,
            )?)?;
        }
        for (name, help, read) in OF_THE_RUN {
            registry.register(family(
                options(format!("brisa_{name}"), help),
                [],
                read(&now).map(|value| ([], value)),
            )?)?;
        }
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}

fn family<'a, const N: usize>(
    options: Opts,
    labels: [&str; N],
    values: impl IntoIterator<Item = ([&'a str; N], f64)>,
) -> prometheus::Result<Box<dyn Collector>> {
    if options.name.ends_with("_total") {
        let counters = CounterVec::new(options, &labels)?;
        values
            .into_iter()
            .for_each(|(labels, value)| counters.with_label_values(&labels).inc_by(value));
        Ok(Box::new(counters))
    } else {
        let gauges = GaugeVec::new(options, &labels)?;
        values.into_iter().for_each(|(labels, value)| gauges.with_label_values(&labels).set(value));
        Ok(Box::new(gauges))
    }
}
