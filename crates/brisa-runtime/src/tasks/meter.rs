//! A worker's counts and times, and the signs of life that the watchdog reads. They change once a batch.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::stopwatch::Stopwatch;
use crate::api::Time;
use crate::flow::Signal;

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        if amount > 0 {
            self.0.fetch_add(amount, Relaxed);
        }
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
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
    pub keys: Counter,
    /// It runs while the worker holds a thread.
    pub on_thread: Stopwatch,
    /// For one that awaits I/O, it runs while that keeps it from taking more.
    pub awaiting: Stopwatch,
    /// It runs while a target has no room.
    pub blocked: Stopwatch,
    pub watermark: Mutex<Option<Time>>,
    pub has_ended: AtomicBool,
    pub last_panic: Mutex<Option<String>>,
    /// Why it last had to try again.
    pub last_retry: Mutex<Option<String>>,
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

    fn with_threads<T>(&self, change: i64, work: impl FnOnce() -> T) -> T {
        self.on_thread.add_runners(change);
        let result = work();
        self.on_thread.add_runners(-change);
        self.releases.add(1);
        result
    }

    pub fn holds_thread(&self) -> bool {
        self.on_thread.is_running()
    }

    /// For a signal that it has taken in, or as a generator sent.
    pub fn note(&self, signal: Signal) {
        match signal {
            Signal::Watermark(time) => *self.watermark.lock() = Some(time),
            Signal::End(_) => self.has_ended.store(true, Relaxed),
        }
    }

    pub fn set_engaged(&self, engaged: bool) {
        self.engaged.store(engaged, Relaxed);
    }

    /// Whether it has taken something from its queue that it is not done with.
    pub fn is_engaged(&self) -> bool {
        self.engaged.load(Relaxed)
    }
}
