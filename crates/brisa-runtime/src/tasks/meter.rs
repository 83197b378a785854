//! A worker's counts, and the signs of life that the watchdog reads. They change once a batch.

use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        if amount > 0 {
            self.0.fetch_add(amount, Relaxed);
        }
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Meter {
    pub handled: Counter,
    /// Calls without error that stand for no one item.
    pub other_successes: Counter,
    pub emitted: Counter,
    pub dead_letters: Counter,
    pub restarts: Counter,
    /// Moves whenever the worker gets something done.
    pub beats: Counter,
    /// Moves whenever it lets go of a thread.
    pub releases: Counter,
    /// A generator's done and total.
    pub progress: Mutex<Option<(u64, u64)>>,
    /// When a retry was last logged.
    pub retry_logged: Mutex<Option<Instant>>,
    /// Until when it waits to try again, if it has tried for a while.
    pub stuck_until: Mutex<Option<Instant>>,
    /// A blocking generator is within `generate`, where it may wait for long.
    pub is_in_blocking_call: AtomicBool,
    threads_held: AtomicI32,
    engaged: AtomicBool,
}

impl Meter {
    /// Runs `work` on this worker's behalf.
    pub fn holding_thread<T>(&self, work: impl FnOnce() -> T) -> T {
        self.with_threads(1, work)
    }

    /// Runs `work` on another worker's behalf, so that a stall in it is not blamed on this one.
    pub fn lending_thread(&self, work: impl FnOnce()) {
        self.with_threads(-1, work);
    }

    fn with_threads<T>(&self, change: i32, work: impl FnOnce() -> T) -> T {
        self.threads_held.fetch_add(change, Relaxed);
        let result = work();
        self.threads_held.fetch_sub(change, Relaxed);
        self.releases.add(1);
        result
    }

    pub fn holds_thread(&self) -> bool {
        self.threads_held.load(Relaxed) > 0
    }

    pub fn set_engaged(&self, engaged: bool) {
        self.engaged.store(engaged, Relaxed);
    }

    /// Whether it has taken something from its queue that it is not done with.
    pub fn is_engaged(&self) -> bool {
        self.engaged.load(Relaxed)
    }
}
