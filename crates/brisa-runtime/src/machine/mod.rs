//! A [`Worker`](crate::Worker) with its state and timers, as a plain state machine.
//!
//! Nothing here waits or reads a clock. The worker task drives a machine in a run, and the test kit
//! drives the same one in tests.

mod combiner;
mod hot_loop;
mod input;
mod keeper;
mod saving;
mod session;
mod showing;

use std::any::Any;

use crate::api::{Moment, Time};
use crate::dead_letters::Letter;
use crate::flow::{AnyBatch, Outlets, Work};
use crate::state::Clock;
use crate::tasks::{Blame, Trouble};
pub(crate) use combiner::{Combiner, PASSED_ON};
pub(crate) use input::{AnyInput, Broadcast, ByKey, Merge, Select};
pub(crate) use keeper::{Inputs, Keeper, States};
pub(crate) use saving::{Changes, Restore, Saving, Share, restore};
pub(crate) use showing::{Locate, Showing, locate};

/// What a machine works in.
pub(crate) struct Env {
    pub outlets: Outlets,
    pub moment: Moment,
    /// Items handled without error, for the driver to collect.
    pub handled: u64,
    /// Other calls without error, for parts and for the keys that a broadcast visits.
    pub other_successes: u64,
}

impl Env {
    pub fn new(outlets: Outlets) -> Self {
        let moment = Moment { now: Time::MIN, watermark: Time::MIN, arrival: Time::MIN };
        Self { outlets, moment, handled: 0, other_successes: 0 }
    }
}

/// A call that went wrong. Unless it asks for a retry, the machine has moved past its cause.
pub(crate) struct Mishap {
    pub trouble: Trouble,
    /// The item or timer in hand.
    pub letter: Option<Box<Letter>>,
    pub blame: Blame,
}

impl From<Trouble> for Mishap {
    fn from(trouble: Trouble) -> Self {
        Self { trouble, letter: None, blame: Blame::Worker }
    }
}

/// Each method does a bounded amount of work, and stops early when an outlet fills.
pub(crate) trait Machine: Any + Send {
    /// Makes the worker's struct anew, and starts it.
    fn start(&mut self, _env: &mut Env) -> Result<(), Mishap> {
        Ok(())
    }

    /// Handles up to `most` items of `work`.
    fn handle(&mut self, work: &mut Work, most: usize, env: &mut Env) -> Result<(), Mishap>;

    /// [`handle`](Self::handle) for items in time order. The watermark keeps step with them, so that
    /// timers fire between the same items however the input was batched.
    fn handle_in_order(
        &mut self,
        work: &mut Work,
        most: usize,
        env: &mut Env,
    ) -> Result<(), Mishap> {
        for _ in 0..most.min(work.remaining()) {
            env.moment.watermark = env.moment.watermark.max(work.batch.stamp(work.cursor).time);
            if self.next_timer(Clock::Event).is_some_and(|due| due <= env.moment.watermark) {
                break;
            }
            self.handle(work, 1, env)?;
            let is_due = self.next_timer(Clock::Wall).is_some_and(|due| due <= env.moment.now);
            if is_due || env.outlets.is_any_full() {
                break;
            }
        }
        Ok(())
    }

    /// No timer on `clock` is due before this.
    fn next_timer(&self, _clock: Clock) -> Option<Time> {
        None
    }

    /// Fires up to `most` of the timers on `clock` that are due by `until`.
    fn fire(
        &mut self,
        _clock: Clock,
        _until: Time,
        _most: usize,
        _env: &mut Env,
    ) -> Result<(), Mishap> {
        Ok(())
    }

    /// Finishes up to `most` keys. Gives how many, which is 0 when none is left.
    fn finish(&mut self, _most: usize, _env: &mut Env) -> Result<usize, Mishap> {
        Ok(0)
    }

    /// For a worker that only selects items: whether each passes, unless it fails on one.
    fn select(&self, _batch: &dyn AnyBatch) -> Option<Vec<bool>> {
        None
    }

    /// Whether a combiner would rather not be given so many items, which it then counts as passed over.
    fn passes_over(&mut self, _items: usize) -> bool {
        false
    }

    /// Puts whatever it holds back into the outlets, ahead of a drain or the end.
    fn release(&mut self, _env: &mut Env) {}

    /// Releases what must not fall behind a watermark.
    fn before_watermark(&mut self, env: &mut Env) {
        self.release(env);
    }

    /// Drops the worker's struct for good. Its state stays.
    fn stop(&mut self) {}

    /// `None` for one such as a combiner, which holds nothing once it is drained.
    fn saving(&mut self) -> Option<&mut dyn Saving> {
        None
    }

    /// `None` for a combiner, too.
    fn showing(&self) -> Option<&dyn Showing> {
        None
    }

    fn live_keys(&self) -> usize {
        0
    }

    /// Its [`States`].
    fn states(&self) -> &dyn Any {
        &()
    }
}
