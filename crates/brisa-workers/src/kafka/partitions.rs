//! How far in event time each partition has come. The slowest holds the watermark.

use std::time::Duration;

use brisa_runtime::Time;

/// A partition that has been caught up and quiet for this long holds nothing back.
const IDLE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(super) struct Progress {
    /// The lesser of its last two records' times, so that one wild time closes nothing.
    reached: Time,
    previous: Time,
    /// Unset if there has been a record since the last look.
    quiet: Option<Duration>,
}

impl Progress {
    pub const NONE: Self = Self { reached: Time::MIN, previous: Time::MIN, quiet: None };

    pub fn observe(&mut self, time: Time) {
        *self = Self { reached: time.min(self.previous), previous: time, quiet: None };
    }

    /// Notes what the brokers say of it, `lapse` after they last did.
    pub fn look(&mut self, is_caught_up: bool, lapse: Duration) {
        let quiet = self.quiet.map_or(Duration::ZERO, |quiet| quiet + lapse);
        self.quiet = is_caught_up.then_some(quiet);
    }

    pub fn ceiling(&self) -> Time {
        match self.quiet {
            Some(quiet) if quiet >= IDLE => Time::MAX,
            Some(quiet) if self.reached > Time::MIN => self.reached + quiet,
            _ => self.reached,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_holds_the_watermark_for_ever_and_a_quiet_partition_for_five_seconds() {
        let (mut partition, second) = (Progress::NONE, Duration::from_secs(1));
        [100, 90_000].into_iter().for_each(|time| partition.observe(Time::from_secs(time)));
        (0..100).for_each(|_| partition.look(false, second));
        assert_eq!(partition.ceiling(), Time::from_secs(100));
        (0..5).for_each(|_| partition.look(true, second));
        assert_eq!(partition.ceiling(), Time::from_secs(104));
        partition.look(true, second);
        assert_eq!(partition.ceiling(), Time::MAX);
        partition.observe(Time::from_secs(110));
        assert_eq!(partition.ceiling(), Time::from_secs(110));
    }
}
