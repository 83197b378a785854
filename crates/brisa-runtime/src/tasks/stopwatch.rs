//! Adds up spans of time, and can be read while one is running.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

const RUNNER_BITS: u32 = 4;

/// The low bits count who has it running. The rest are the nanoseconds of each stop less those of each start, so
/// one addition does either.
#[derive(Default)]
pub(crate) struct Stopwatch(AtomicI64);

fn nanoseconds() -> i64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as i64
}

fn runners(word: i64) -> i64 {
    word << (64 - RUNNER_BITS) >> (64 - RUNNER_BITS)
}

impl Stopwatch {
    /// 1 starts it and -1 stops it.
    pub fn add_runners(&self, change: i64) {
        self.0.fetch_add(change.wrapping_mul(1 - (nanoseconds() << RUNNER_BITS)), Relaxed);
    }

    pub fn is_running(&self) -> bool {
        runners(self.0.load(Relaxed)) > 0
    }

    /// For one that a single task works. It reads the clock only for a change.
    pub fn set_running(&self, runs: bool) {
        if runs != self.is_running() {
            self.add_runners(if runs { 1 } else { -1 });
        }
    }

    pub fn total(&self) -> Duration {
        let word = self.0.load(Relaxed);
        let until_now = runners(word).wrapping_mul((nanoseconds() << RUNNER_BITS) - 1);
        Duration::from_nanos((word.wrapping_add(until_now) >> RUNNER_BITS).max(0) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_moves_only_while_it_runs() {
        let (watch, began) = (Stopwatch::default(), Instant::now());
        watch.set_running(true);
        watch.set_running(true);
        while watch.total().is_zero() {}
        watch.set_running(false);
        let total = watch.total();
        assert!(!watch.is_running() && !total.is_zero() && total <= began.elapsed());
        assert_eq!(watch.total(), total);
    }
}
