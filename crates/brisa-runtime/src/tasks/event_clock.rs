//! Moves a generator's watermark by its items' times, and by the clock while it is quiet.

use std::time::Duration;

use crate::api::Time;

/// After this long without an item, event time keeps the clock's pace.
const QUIET: Duration = Duration::from_secs(1);
/// After this long, a generator that has had no item at all holds nothing back.
const IDLE: Duration = Duration::from_secs(5);

/// It is given the present, and reads no clock.
pub(super) struct EventClock {
    delay: Duration,
    is_endless: bool,
    watermark: Time,
    /// The time of the last item.
    previous: Option<Time>,
    /// How long the input has been quiet, and the watermark when that began.
    quiet: Option<(Duration, Time)>,
}

impl EventClock {
    pub fn new(delay: Duration, is_endless: bool) -> Self {
        Self { delay, is_endless, watermark: Time::MIN, previous: None, quiet: None }
    }

    pub fn saved(&self) -> (Time, Option<Time>) {
        (self.watermark, self.previous)
    }

    pub fn restore(&mut self, (watermark, previous): (Time, Option<Time>)) {
        (self.watermark, self.previous) = (watermark, previous);
    }

    pub fn watermark(&self) -> Time {
        self.watermark
    }

    /// What it would be if the items had come as far as `time`.
    pub fn watermark_at(&self, time: Time) -> Time {
        time - self.delay
    }

    pub fn reach(&mut self, watermark: Time) {
        self.watermark = self.watermark.max(watermark);
    }

    fn raise(&mut self, watermark: Time, now: Time) {
        let limit = if self.is_endless { now - self.delay } else { Time::MAX };
        self.watermark = self.watermark.max(watermark.min(limit));
    }

    #[inline]
    pub fn observe(&mut self, time: Time, now: Time) {
        self.quiet = None;
        let previous = self.previous.replace(time).unwrap_or(Time::MIN);
        self.raise(time.min(previous) - self.delay, now);
    }

    /// The input was blocked, behind or cut off, so its quiet starts over.
    pub fn stir(&mut self) {
        self.quiet = None;
    }

    /// Notes that endless input has been quiet for `lapse` more. `peers` gives the greatest watermark
    /// among the generators whose items meet this one's. Following that holds none of them back, and
    /// unlike leaving this one out, it keeps every stage's watermark the least of its senders'.
    pub fn wait(&mut self, lapse: Duration, now: Time, peers: impl FnOnce() -> Option<Time>) {
        let start = match self.previous {
            // A lone item has had no other to vouch for it, but silence does.
            Some(only) if self.watermark == Time::MIN => only.min(now) - self.delay,
            _ => self.watermark,
        };
        let (length, start) = self.quiet.get_or_insert((Duration::ZERO, start));
        *length += lapse;
        let (length, goal) = (*length, *start + *length);
        match self.previous {
            Some(_) if length >= QUIET => self.raise(goal, now),
            None if length >= IDLE => {
                self.watermark = self.watermark.max(peers().unwrap_or(Time::MIN).min(now))
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const NOW: Time = Time::from_secs(1_000_000);

    fn after(times: &[i64]) -> EventClock {
        let mut clock = EventClock::new(2 * SECOND, true);
        times.iter().for_each(|&time| clock.observe(Time::from_secs(time), NOW));
        clock
    }

    #[test]
    fn it_takes_two_items_to_move_it_and_it_never_passes_the_present() {
        assert_eq!(after(&[100]).watermark(), Time::MIN);
        assert_eq!(after(&[100, 86_500, 101]).watermark(), Time::from_secs(99));
        assert_eq!(after(&[100, 110, 120, 5, 6]).watermark(), Time::from_secs(108));
        assert_eq!(after(&[1_000_900, 1_000_901]).watermark(), NOW - 2 * SECOND);
    }

    #[test]
    fn quiet_input_keeps_the_pace_of_the_clock_and_blocked_input_does_not() {
        for times in [&[100, 9000][..], &[100]] {
            let mut clock = after(times);
            for _ in 0..10 {
                clock.wait(SECOND * 3 / 4, NOW, || None);
                clock.stir();
            }
            assert!(clock.watermark() <= Time::from_secs(98));
            (0..6).for_each(|_| clock.wait(SECOND / 2, NOW, || None));
            assert_eq!(clock.watermark(), Time::from_secs(101));
            clock.wait(SECOND * 10_000_000, NOW, || None);
            assert_eq!(clock.watermark(), NOW - 2 * SECOND);
        }
    }

    #[test]
    fn input_that_has_had_nothing_follows_its_peers_after_five_seconds() {
        let (mut clock, peers) = (after(&[]), || Some(Time::from_secs(70)));
        clock.wait(4 * SECOND, NOW, peers);
        assert_eq!(clock.watermark(), Time::MIN);
        clock.wait(SECOND, NOW, peers);
        assert_eq!(clock.watermark(), Time::from_secs(70));
        clock.wait(SECOND, NOW, || Some(NOW - SECOND));
        assert_eq!(clock.watermark(), NOW - SECOND);
    }
}
