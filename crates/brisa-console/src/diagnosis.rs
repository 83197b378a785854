//! What holds a run back: its slowest stage, and the input with the earliest watermark.

use std::collections::HashMap;

use brisa_runtime::{Snapshot, StageSnapshot, Time};
use brisa_topology::Kind;

use crate::history::Rates;

/// A run has a bottleneck if a stage is this busy, or one is blocked for this share of the time.
const SATURATED: f64 = 0.8;
const HELD_UP: f64 = 0.25;

/// How much of what it could do a stage does, from 0 to 1. One hot key can keep a single worker busy.
pub(crate) fn load(stage: &StageSnapshot, rates: &Rates, threads: usize) -> f64 {
    let busy = || rates.workers.iter().chain(&rates.combiners).map(|(busy, _)| *busy);
    let of_threads = if stage.shares_threads { busy().sum::<f64>() / threads as f64 } else { 0.0 };
    if is_retrying(stage) { 1.0 } else { busy().fold(of_threads, f64::max).min(1.0) }
}

fn is_retrying(stage: &StageSnapshot) -> bool {
    stage.workers.iter().any(|worker| worker.retrying.is_some())
}

pub(crate) fn blocked(rates: &Rates) -> f64 {
    rates.workers.iter().chain(&rates.combiners).map(|(_, blocked)| *blocked).fold(0.0, f64::max)
}

pub(crate) fn bottleneck<'a>(now: &'a Snapshot, rates: &[Rates]) -> Option<&'a str> {
    // A generator that waits for its input holds nothing up, and a companion's trouble is kept from its host.
    let can_hold_up = |stage: &StageSnapshot| {
        stage.host.is_none() && !(stage.report.kind == Kind::Generating && is_retrying(stage))
    };
    let stages = now.stages.iter().zip(rates).filter(|(stage, _)| can_hold_up(stage));
    let loads = stages.map(|(stage, rates)| (stage, load(stage, rates, now.threads)));
    let (stage, load) = loads.max_by(|(_, a), (_, b)| a.total_cmp(b))?;
    (load >= SATURATED || rates.iter().any(|rates| blocked(rates) >= HELD_UP))
        .then_some(&stage.report.name)
}

/// The least among its workers whose input goes on. The inner `None` is one that has yet to get any.
pub(crate) fn watermark(stage: &StageSnapshot) -> Option<Option<Time>> {
    stage.workers.iter().filter(|worker| !worker.has_ended).map(|worker| worker.watermark).min()
}

/// For each stage that waits for a watermark, the generator whose own is the earliest of those that feed it.
pub(crate) fn holders(now: &Snapshot) -> HashMap<&str, (Option<Time>, &str)> {
    let mut holders = HashMap::new();
    for stage in &now.stages {
        let name = &*stage.report.name;
        let holder = match stage.report.kind {
            Kind::Generating if stage.host.is_some() => None,
            // One that has had no item only follows the others.
            Kind::Generating => watermark(stage)
                .filter(|own| own.is_none() || stage.report.handled > 0)
                .map(|own| (own, name)),
            Kind::Processing => holders.get(name).copied(),
        };
        for (target, holder) in
            stage.targets.iter().filter_map(|target| Some((&*target.stage, holder?)))
        {
            holders.entry(target).and_modify(|own| *own = holder.min(*own)).or_insert(holder);
        }
    }
    now.stages
        .iter()
        .filter(|stage| !stage.has_watermark)
        .for_each(|stage| _ = holders.remove(&*stage.report.name));
    holders
}
