//! Named timers, per key.

use std::collections::BTreeMap;
use std::hash::Hash;

use ahash::AHashMap;
use compact_str::CompactString;
use smallvec::SmallVec;

use crate::api::Time;

/// What a timer follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clock {
    Wall,
    /// The watermark.
    Event,
}

/// A time, and a number that keeps timers of one time in the order that they were queued.
type Ticket = (Time, u64);

pub(crate) struct Timer {
    pub name: CompactString,
    pub due: Time,
    clock: Clock,
    /// Never later than `due`. Putting a timer off, which a timeout does on every item, leaves the
    /// ticket alone until it comes up.
    ticket: Ticket,
}

pub(crate) struct Timers<K> {
    by_key: AHashMap<K, SmallVec<[Timer; 1]>>,
    /// One for each clock.
    queues: [BTreeMap<Ticket, K>; 2],
    issued: u64,
}

impl<K: Clone + Eq + Hash> Timers<K> {
    pub fn new() -> Self {
        Self { by_key: AHashMap::new(), queues: Default::default(), issued: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }

    #[inline]
    pub fn any_for(&self, key: &K) -> bool {
        self.by_key.contains_key(key)
    }

    pub fn set(&mut self, key: &K, name: &str, clock: Clock, due: Time) {
        let timers = self.by_key.get_mut(key);
        if let Some(timer) = timers.and_then(|all| all.iter_mut().find(|timer| timer.name == name))
        {
            if timer.clock == clock && timer.ticket.0 <= due {
                timer.due = due;
                return;
            }
            self.cancel(key, name);
        }
        self.issued += 1;
        let ticket = (due, self.issued);
        self.queues[clock as usize].insert(ticket, key.clone());
        let timer = Timer { name: name.into(), due, clock, ticket };
        self.by_key.entry(key.clone()).or_default().push(timer);
    }

    pub fn cancel(&mut self, key: &K, name: &str) {
        self.take(key, |timer| timer.name == name);
    }

    pub fn cancel_all(&mut self, key: &K) {
        while self.take(key, |_| true).is_some() {}
    }

    fn take(&mut self, key: &K, wanted: impl Fn(&Timer) -> bool) -> Option<Timer> {
        let timers = self.by_key.get_mut(key)?;
        let timer = timers.swap_remove(timers.iter().position(wanted)?);
        self.queues[timer.clock as usize].remove(&timer.ticket);
        if timers.is_empty() {
            self.by_key.remove(key);
            if self.by_key.capacity() > 8 * self.by_key.len().max(64) {
                self.by_key.shrink_to_fit();
            }
        }
        Some(timer)
    }

    /// No timer on this clock is due before this.
    pub fn earliest(&self, clock: Clock) -> Option<Time> {
        self.queues[clock as usize].first_key_value().map(|(ticket, _)| ticket.0)
    }

    /// Takes the earliest timer that is due by `limit`.
    pub fn pop_due(&mut self, clock: Clock, limit: Time) -> Option<(K, Timer)> {
        loop {
            let first = self.queues[clock as usize].first_entry()?;
            if first.key().0 > limit {
                return None;
            }
            let (ticket, key) = first.remove_entry();
            let timer = self.take(&key, |timer| timer.ticket == ticket)?;
            if timer.due == ticket.0 {
                return Some((key, timer));
            }
            self.set(&key, &timer.name, clock, timer.due);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fire_in_time_order_as_last_set() {
        let mut random = fastrand::Rng::with_seed(3);
        let (mut timers, mut model) = (Timers::new(), BTreeMap::new());
        for now in 0..3000 {
            let (key, name) = (random.u8(..20), ["a", "b"][random.usize(..2)]);
            let clock = [Clock::Wall, Clock::Event][random.usize(..2)];
            if random.u8(..8) == 0 {
                timers.cancel(&key, name);
                model.remove(&(key, name.to_owned()));
            } else {
                let due = Time::from_secs(now + random.i64(..90).rem_euclid(90));
                timers.set(&key, name, clock, due);
                model.insert((key, name.to_owned()), (clock, due));
            }
            let now = Time::from_secs(now);
            let earliest = |model: &BTreeMap<_, (Clock, Time)>| {
                model.values().filter(|timer| timer.0 == clock).map(|timer| timer.1).min()
            };
            while let Some((key, timer)) = timers.pop_due(clock, now) {
                assert_eq!(Some(timer.due), earliest(&model).filter(|due| *due <= now));
                assert_eq!(model.remove(&(key, timer.name.into())), Some((clock, timer.due)));
            }
            assert!(earliest(&model).is_none_or(|due| due > now));
            assert_eq!(timers.queues.iter().map(BTreeMap::len).sum::<usize>(), model.len());
        }
    }
}
