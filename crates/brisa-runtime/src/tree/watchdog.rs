//! Reports workers that hog a thread or hold up the run, and gives up on a shutdown that has stalled.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

use super::Run;
use crate::tasks::Slot;

const LOOK_EVERY: Duration = Duration::from_millis(250);
const REPORT_AFTER: Duration = Duration::from_secs(1);
const STALLED_AFTER: Duration = Duration::from_secs(10);

/// A count, and how long it has stood still.
struct Stillness {
    count: Option<u64>,
    since: Instant,
}

impl Stillness {
    fn new() -> Self {
        Self { count: None, since: Instant::now() }
    }

    /// `None` stands for "not being watched just now".
    fn observe(&mut self, count: Option<u64>) -> Duration {
        if count.is_none() || count != self.count {
            *self = Self { count, since: Instant::now() };
        }
        self.since.elapsed()
    }
}

/// Returns, with the reason, only when a run that is ending has got nowhere for its deadline.
/// Time in which it `is_saving` does not count.
pub(super) async fn watch(run: &Run, is_saving: &AtomicBool) -> String {
    let mut unreported: Vec<_> =
        run.slots().filter(|slot| !slot.blocking).map(|slot| (slot, Stillness::new())).collect();
    let (mut progress, mut shutdown, mut was_stalled) = (Stillness::new(), Stillness::new(), false);
    loop {
        tokio::time::sleep(LOOK_EVERY.min(run.shutdown_deadline)).await;
        unreported.retain_mut(|(slot, stillness)| {
            let releases = slot.meter.holds_thread().then(|| slot.meter.releases.get());
            let hogs = stillness.observe(releases) >= REPORT_AFTER;
            if hogs {
                tracing::warn!(
                    parent: &slot.span,
                    "{} has held its thread for over 1 s; if it blocks or computes for long, \
                     call `blocking` in its `declare`",
                    slot.place
                );
            }
            !hogs
        });
        let beats = run.slots().map(|slot| slot.meter.beats.get()).sum();
        let who = || culprit(run).map_or("a worker".to_owned(), |slot| slot.place.to_string());
        let has_work = run.slots().any(|slot| slot.meter.is_engaged());
        let is_stalled = progress.observe(has_work.then_some(beats)) >= STALLED_AFTER;
        if is_stalled && !was_stalled {
            tracing::warn!("nothing has moved for {STALLED_AFTER:?}; the run waits for {}", who());
        }
        was_stalled = is_stalled;
        let deadline = run.shutdown_deadline;
        let is_ending = run.board.status().is_ending_early() && !is_saving.load(Relaxed);
        if shutdown.observe(is_ending.then_some(beats)) >= deadline {
            return format!(
                "{} was abandoned: it got nothing done for {deadline:?} of the shutdown",
                who()
            );
        }
    }
}

/// One that is inside a call, or else the last with work in hand, since the others wait for it.
fn culprit(run: &Run) -> Option<&Slot> {
    let in_a_call = run.slots().find(|slot| slot.meter.holds_thread());
    in_a_call.or_else(|| run.slots().filter(|slot| slot.meter.is_engaged()).last())
}
