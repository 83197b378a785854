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
    budget: usize,
    /// The least that a whole batch takes, for a worker that handles them in one call.
    fixed_cost: Duration,
}

impl Pace {
    pub fn new() -> Self {
        Self { items: 0, time: Duration::ZERO, budget: FIRST_BUDGET, fixed_cost: Duration::ZERO }
    }

    /// The time to record for a batch that took `time`.
    ///
    /// A write with a long round trip would otherwise be given ever fewer items. With this, batches
    /// grow until their items take as long as the round trip, and the queue holds four of them.
    pub fn discount(&mut self, items: usize, time: Duration) -> Duration {
        self.fixed_cost = if items <= 2 { time } else { self.fixed_cost.min(time) };
        time.div_f64((self.fixed_cost * 8).div_duration_f64(QUEUED_WORK).max(1.0))
    }

    /// Notes that `items` took `time`, and gives the number of items in [`QUEUED_WORK`].
    pub fn record(&mut self, items: usize, time: Duration) -> usize {
        self.items += items;
        self.time += time;
        if self.time >= SAMPLE {
            let budget = self.items as f64 * QUEUED_WORK.div_duration_f64(self.time);
            (self.items, self.time, self.budget) = (0, Duration::ZERO, (budget as usize).max(2));
        }
        // What was done within a part of a sample surely fits, so a fast worker doubles its way up.
        self.budget = self.budget.max(self.items * 2);
        self.budget
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_grow_until_their_items_cost_as_much_as_the_round_trip() {
        let (mut pace, mut batch) = (Pace::new(), 1);
        for _ in 0..100 {
            let time = pace.discount(batch, Duration::from_micros(200_000 + 100 * batch as u64));
            batch = (pace.record(batch, time) / 4).max(1);
        }
        assert!((1900..2100).contains(&batch), "{batch}");
    }

    #[test]
    fn follows_a_worker_that_speeds_up_and_slows_down() {
        let mut pace = Pace::new();
        assert_eq!(pace.record(1000, Duration::from_micros(5)), 2000);
        assert_eq!(pace.record(999_000, Duration::from_micros(9995)), 5_000_000);
        assert_eq!(pace.record(20, Duration::from_millis(20)), 50);
        assert_eq!(pace.record(1, Duration::from_secs(9)), 2);
    }
}
