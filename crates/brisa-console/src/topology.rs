//! `/api/topology`: the graph, with its figures. It shows no option, since any may hold a secret.

use brisa_runtime::{Phase, Snapshot, StageSnapshot, WorkerSnapshot};
use brisa_topology::{Count, Kind};
use serde_json::{Value, json};

use crate::diagnosis;
use crate::history::{History, Rates, taken};

pub(crate) fn phase_name(phase: Phase) -> &'static str {
    match phase {
        Phase::Replaying => "replaying",
        Phase::Running => "running",
        Phase::Stopping => "stopping",
        Phase::Failed => "failed",
    }
}

fn rounded(number: f64) -> f64 {
    (number * 1000.0).round() / 1000.0
}

pub(crate) fn describe(name: &str, now: &Snapshot, history: &History) -> Value {
    let (rates, holders) = (history.rates(now), diagnosis::holders(now));
    let stages = now.stages.iter().zip(&rates).map(|(stage, rates)| {
        let mut figures = describe_stage(now, stage, rates);
        figures["watermark_held_by"] =
            holders.get(&*stage.report.name).map(|(_, holder)| *holder).into();
        figures["trend"] = history.trend(&stage.report.name).into();
        figures
    });
    let checkpoint = now.checkpoints.as_ref().map(|report| {
        json!({
            "taken": report.taken,
            "age_seconds": report.last_at.map(|at| rounded(now.time.since(at).as_secs_f64())),
            "pause_seconds": report.last_pause.as_secs_f64(),
            "bytes": report.bytes,
        })
    });
    json!({
        "name": name,
        "phase": phase_name(now.phase),
        "time": now.time,
        "uptime_seconds": rounded(now.elapsed.as_secs_f64()),
        "bottleneck": diagnosis::bottleneck(now, &rates),
        "watermark_held_by": holders.values().min().map(|(_, holder)| holder),
        "checkpoint": checkpoint,
        "stages": Vec::from_iter(stages),
    })
}

fn describe_stage(now: &Snapshot, stage: &StageSnapshot, rates: &Rates) -> Value {
    let (report, watermark) = (&stage.report, diagnosis::watermark(stage).flatten());
    let targets = stage.targets.iter().map(|target| json!({ "stage": target.stage, "routing": target.routing.to_string(), "output": target.output }));
    json!({
        "name": report.name,
        "worker": report.worker,
        "kind": if report.kind == Kind::Generating { "generator" } else if stage.is_sink { "sink" } else { "processor" },
        "count": match report.count {
            Count::Fixed(count) => json!(count),
            Count::Dynamic => json!("dynamic"),
        },
        "host": stage.host,
        "key": stage.key,
        "has_state": stage.has_state,
        "targets": Vec::from_iter(targets),
        "items_in": taken(stage),
        "items_out": report.emitted,
        "rate_in": rounded(rates.taken),
        "rate_out": rounded(rates.emitted),
        "dead_letters": report.dead_letters,
        "restarts": report.restarts,
        "busy": rounded(diagnosis::load(stage, rates, now.threads)),
        "blocked": rounded(diagnosis::blocked(rates)),
        "watermark": watermark,
        "watermark_lag_seconds": watermark.map(|time| rounded(now.time.since(time).as_secs_f64())),
        "workers": describe_workers(&stage.workers, &rates.workers),
        "combiners": describe_workers(&stage.combiners, &rates.combiners),
    })
}

fn describe_workers(workers: &[WorkerSnapshot], shares: &[(f64, f64)]) -> Value {
    let each = workers.iter().enumerate().map(|(index, worker)| {
        let (busy, blocked) = shares.get(index).copied().unwrap_or_default();
        json!({
            "busy": rounded(busy),
            "blocked": rounded(blocked),
            "queued": worker.queued,
            "outbox": worker.outbox,
            "keys": worker.keys,
            "restarts": worker.restarts,
            "has_ended": worker.has_ended,
            "last_panic": worker.last_panic,
            "retrying": worker.retrying,
        })
    });
    each.collect()
}
