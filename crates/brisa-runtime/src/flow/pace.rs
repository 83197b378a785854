//! Measures how much a worker gets through, which sets the length of its queue.

use std::time::Duration;

/// A queue holds about this much work, so that a drain is quick.
pub(super) const QUEUED_WORK: Duration = Duration::from_millis(50);
/// Until a worker has shown its speed, it is taken to be slow.
pub(super) const FIRST_BUDGET: usize = 8;
const SAMPLE: Duration = Duration::from_millis(10);

pub(super) struct Pace {
    items: usize,
    time: Duration,
    downstream: Duration,
    /// How many workers share each thread.
    crowding: f64,
    budget: usize,
    /// The least that a whole batch takes, for a worker that handles them in one call.
    fixed_cost: Duration,
}

impl Pace {
    pub fn new(crowding: f64) -> Self {
        Self {
            items: 0,
            time: Duration::ZERO,
            downstream: Duration::ZERO,
            crowding,
            budget: FIRST_BUDGET,
            fixed_cost: Duration::ZERO,
        }
    }

    /// The time to record for a batch that took `time`.
    ///
    /// A write with a long round trip would otherwise be given ever fewer items. With this, batches
    /// grow until their items take as long as the round trip, and the queue holds four of them.
    pub fn discount(&mut self, items: usize, time: Duration) -> Duration {
        self.fixed_cost = if items <= 2 { time } else { self.fixed_cost.min(time) };
        time.div_f64((self.fixed_cost * 8).div_duration_f64(QUEUED_WORK).max(1.0))
    }

    /// Notes that `items` took `time`, while the targets will need `downstream` for what they gave.
    /// Gives the number of items in [`QUEUED_WORK`], at the slower of the two.
    pub fn record(&mut self, items: usize, time: Duration, downstream: Duration) -> usize {
        self.items += items;
        self.time += time;
        self.downstream += downstream;
        let cost = self.time.mul_f64(self.crowding).max(self.downstream);
        let estimate = (self.items as f64 * QUEUED_WORK.div_duration_f64(cost)) as usize;
        if self.time >= SAMPLE || self.downstream >= QUEUED_WORK {
            (self.items, self.time, self.downstream) = Default::default();
            self.budget = estimate.max(2);
        }
        // A part of a sample is trusted only so far, so a fast worker doubles its way up.
        self.budget = self.budget.max(estimate.min(self.items * 2));
        self.budget
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_grow_until_their_items_cost_as_much_as_the_round_trip() {
        let (mut pace, mut batch) = (Pace::new(1.0), 1);
        for _ in 0..100 {
            let time = pace.discount(batch, Duration::from_micros(200_000 + 100 * batch as u64));
            batch = (pace.record(batch, time, Duration::ZERO) / 4).max(1);
        }
        assert!((1900..2100).contains(&batch), "{batch}");
    }

    #[test]
    fn follows_a_worker_that_speeds_up_and_slows_down() {
        let mut pace = Pace::new(1.0);
        assert_eq!(pace.record(1000, Duration::from_micros(5), Duration::ZERO), 2000);
        assert_eq!(pace.record(999_000, Duration::from_micros(9995), Duration::ZERO), 5_000_000);
        assert_eq!(pace.record(20, Duration::from_millis(20), Duration::ZERO), 50);
        assert_eq!(pace.record(1, Duration::from_secs(9), Duration::ZERO), 2);
        assert_eq!(pace.record(100, Duration::ZERO, Duration::from_millis(100)), 50);
    }
}
