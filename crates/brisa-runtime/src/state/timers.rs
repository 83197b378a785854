//! Named timers, per key.

use std::hash::Hash;

use brisa_state::Deadlines;
use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::api::Time;

/// What a timer follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Clock {
    Wall,
    /// The watermark.
    Event,
}

pub(crate) struct Timer {
    pub name: CompactString,
    pub due: Time,
}

/// Those of one key on one clock, the next to fire last.
type Pending = SmallVec<[Timer; 1]>;

/// For each clock, the keys by their next timer.
pub(crate) struct Timers<K>([Deadlines<K, Pending>; 2]);

fn next_due(pending: &Pending) -> Option<Time> {
    pending.last().map(|timer| timer.due)
}

impl<K: Clone + Eq + Hash> Timers<K> {
    pub fn new() -> Self {
        Self(Default::default())
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Deadlines::is_empty)
    }

    #[inline]
    pub fn any_for(&self, key: &K) -> bool {
        self.0.iter().any(|keys| keys.get(key).is_some())
    }

    /// The name, clock and time of each, in the order in which to set them again.
    pub fn of(&self, key: &K) -> SmallVec<[(&str, Clock, Time); 2]> {
        let on = |clock: Clock| {
            let pending =
                self.0[clock as usize].get(key).into_iter().flat_map(|(pending, _)| pending);
            pending.rev().map(move |timer| (&*timer.name, clock, timer.due))
        };
        on(Clock::Wall).chain(on(Clock::Event)).collect()
    }

    pub fn set(&mut self, key: &K, name: &str, clock: Clock, due: Time) {
        Self::cancel_on(&mut self.0[1 - clock as usize], key, name);
        let (keys, timer) = (&mut self.0[clock as usize], || Timer { name: name.into(), due });
        let changed = keys.change(key, |pending| {
            pending.retain(|timer| timer.name != name);
            pending.insert(pending.partition_point(|timer| timer.due > due), timer());
            ((), next_due(pending))
        });
        if changed.is_none() {
            keys.insert(key.clone(), [timer()].into(), due);
        }
    }

    pub fn cancel(&mut self, key: &K, name: &str) {
        self.0.iter_mut().for_each(|keys| Self::cancel_on(keys, key, name));
    }

    fn cancel_on(keys: &mut Deadlines<K, Pending>, key: &K, name: &str) {
        keys.change(key, |pending| {
            pending.retain(|timer| timer.name != name);
            ((), next_due(pending))
        });
    }

    pub fn cancel_all(&mut self, key: &K) {
        self.0.iter_mut().for_each(|keys| _ = keys.remove(key));
    }

    /// No timer on this clock is due before this.
    pub fn earliest(&self, clock: Clock) -> Option<Time> {
        self.0[clock as usize].earliest()
    }

    /// Takes the earliest timer that is due by `limit`.
    pub fn pop_due(&mut self, clock: Clock, limit: Time) -> Option<(K, Timer)> {
        self.0[clock as usize].change_due(limit, |key, pending| {
            let timer = pending.pop().expect("a key without a timer is removed");
            ((key.clone(), timer), next_due(pending))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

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
            assert_eq!(
                timers
                    .0
                    .iter()
                    .flat_map(Deadlines::iter)
                    .map(|(_, pending, _)| pending.len())
                    .sum::<usize>(),
                model.len()
            );
        }
    }
}
