//! The last snapshots, from which rates follow.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use brisa_runtime::{Snapshot, StageSnapshot, WorkerSnapshot};
use parking_lot::Mutex;

pub(crate) const EVERY: Duration = Duration::from_secs(1);
/// Rates are taken over so many seconds.
const SMOOTHED_OVER: usize = 3;
const TREND_LENGTH: usize = 60;

#[derive(Default)]
pub(crate) struct History {
    snapshots: Mutex<VecDeque<Arc<Snapshot>>>,
    /// For each stage, the items that it took in each of the last seconds.
    trends: Mutex<HashMap<String, VecDeque<f32>>>,
}

/// What a stage has done in each second between two snapshots.
#[derive(Default)]
pub(crate) struct Rates {
    pub taken: f64,
    pub emitted: f64,
    /// For each worker, the shares of the time that it was busy and blocked.
    pub workers: Vec<(f64, f64)>,
    pub combiners: Vec<(f64, f64)>,
}

pub(crate) fn taken(stage: &StageSnapshot) -> u64 {
    stage.report.handled + stage.report.dead_letters
}

impl Rates {
    /// One for each stage of `now`. A stage that a reload has changed has none for a moment.
    pub fn between(then: &Snapshot, now: &Snapshot) -> Vec<Self> {
        let seconds = now.elapsed.saturating_sub(then.elapsed).as_secs_f64().max(0.1);
        let earlier: HashMap<_, _> =
            then.stages.iter().map(|stage| (&stage.report.name, stage)).collect();
        let share = |then: Duration, now: Duration| {
            (now.saturating_sub(then).as_secs_f64() / seconds).min(1.0)
        };
        let shares = |then: &[WorkerSnapshot], now: &[WorkerSnapshot]| {
            then.iter()
                .zip(now)
                .map(|(then, now)| (share(then.busy, now.busy), share(then.blocked, now.blocked)))
                .collect()
        };
        let rates = |stage: &StageSnapshot| {
            let then = earlier.get(&stage.report.name)?;
            Some(Self {
                taken: taken(stage).saturating_sub(taken(then)) as f64 / seconds,
                emitted: stage.report.emitted.saturating_sub(then.report.emitted) as f64 / seconds,
                workers: shares(&then.workers, &stage.workers),
                combiners: shares(&then.combiners, &stage.combiners),
            })
        };
        now.stages.iter().map(|stage| rates(stage).unwrap_or_default()).collect()
    }
}

impl History {
    pub fn add(&self, now: Snapshot) {
        let (mut snapshots, mut trends) = (self.snapshots.lock(), self.trends.lock());
        let mut earlier = std::mem::take(&mut *trends);
        for (stage, rates) in now
            .stages
            .iter()
            .zip(snapshots.front().map(|last| Rates::between(last, &now)).unwrap_or_default())
        {
            let mut trend = earlier.remove(&stage.report.name).unwrap_or_default();
            trend.truncate(TREND_LENGTH - 1);
            trend.push_front(rates.taken as f32);
            trends.insert(stage.report.name.clone(), trend);
        }
        snapshots.truncate(SMOOTHED_OVER - 1);
        snapshots.push_front(now.into());
    }

    pub fn rates(&self, now: &Snapshot) -> Vec<Rates> {
        let then = self.snapshots.lock().back().cloned();
        Rates::between(then.as_deref().unwrap_or(now), now)
    }

    /// The oldest first.
    pub fn trend(&self, stage: &str) -> Vec<f32> {
        self.trends.lock().get(stage).into_iter().flatten().rev().map(|rate| rate.round()).collect()
    }
}
