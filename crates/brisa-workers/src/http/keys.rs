//! The `Idempotency-Key`s that have been seen, with the replies that they got.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ahash::AHashMap;
use brisa_runtime::Time;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::journal::Journal;

/// A key is kept for the longer time while there is room, and for the shorter in any case.
const KEPT_FOR: (Duration, Duration) = (Duration::from_mins(10), Duration::from_hours(24));
const MOST_BYTES: usize = 256 << 20;
/// About what one takes beside its text and its reply.
pub(super) const KEY_BYTES: usize = 200;

/// A request's key, with a checksum of its body.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Claim {
    pub key: Arc<str>,
    pub checksum: u32,
}

pub(super) struct Seen {
    pub claim: Claim,
    arrival: Time,
    reply: OnceLock<Bytes>,
}

pub(super) type SavedKey = (Claim, Time, Bytes);

impl Seen {
    pub fn reply(&self) -> Bytes {
        self.reply.get().cloned().expect("requests are answered in order")
    }

    pub fn to_save(&self) -> SavedKey {
        (self.claim.clone(), self.arrival, self.reply())
    }

    fn bytes(&self) -> usize {
        KEY_BYTES + self.claim.key.len() + self.reply.get().map_or(0, Bytes::len)
    }
}

/// They are numbered in the order that they came, as in their journal.
#[derive(Default)]
pub(super) struct Keys {
    by_key: AHashMap<Arc<str>, Arc<Seen>>,
    in_order: VecDeque<Arc<Seen>>,
    /// That of the oldest.
    pub first: u64,
    /// How many of the newest are in no journal yet, if there is one.
    unsaved: Option<usize>,
    bytes: usize,
}

impl Keys {
    pub fn load(journal: &Journal) -> io::Result<Self> {
        let (files, now) = (journal.files()?, Time::now());
        let mut keys = Self { first: files.first().copied().unwrap_or(0), ..Self::default() };
        for first in files {
            if first != keys.first + keys.in_order.len() as u64 {
                return Err(journal.damage(first));
            }
            for (claim, arrival, reply) in journal.read::<SavedKey>(first)? {
                let seen = keys.add(claim, arrival);
                keys.answer(&seen, reply);
            }
            keys.make_room(now);
        }
        Ok(Self { unsaved: Some(0), ..keys })
    }

    pub fn get(&self, key: &str) -> Option<Arc<Seen>> {
        self.by_key.get(key).cloned()
    }

    pub fn add(&mut self, claim: Claim, arrival: Time) -> Arc<Seen> {
        let seen = Arc::new(Seen { claim, arrival, reply: OnceLock::new() });
        self.by_key.insert(seen.claim.key.clone(), seen.clone());
        self.in_order.push_back(seen.clone());
        self.unsaved = self.unsaved.map(|count| count + 1);
        self.bytes += seen.bytes();
        seen
    }

    pub fn answer(&mut self, seen: &Seen, reply: Bytes) {
        self.bytes += reply.len();
        seen.reply.set(reply).expect("it is answered once");
    }

    /// Forgets what it may, and gives whether there is room for another.
    pub fn make_room(&mut self, now: Time) -> bool {
        while self.in_order.len() > self.unsaved.unwrap_or(0) {
            let kept_for = if self.bytes < MOST_BYTES { KEPT_FOR.1 } else { KEPT_FOR.0 };
            let is_due = |oldest: &mut Arc<Seen>| {
                oldest.arrival + kept_for <= now && oldest.reply.get().is_some()
            };
            let Some(oldest) = self.in_order.pop_front_if(is_due) else { break };
            // A journal can hold a key that was forgotten and then came again.
            if self.by_key.get(&oldest.claim.key).is_some_and(|own| Arc::ptr_eq(own, &oldest)) {
                self.by_key.remove(&oldest.claim.key);
            }
            self.bytes -= oldest.bytes();
            self.first += 1;
        }
        self.bytes < MOST_BYTES
    }

    pub fn take_unsaved(&mut self) -> Vec<Arc<Seen>> {
        let count = self.unsaved.as_mut().map_or(0, std::mem::take);
        self.in_order.range(self.in_order.len() - count..).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_stays_a_day_if_there_is_room_and_ten_minutes_if_not() {
        let (mut keys, minute) = (Keys::default(), |minutes: i64| Time::from_secs(minutes * 60));
        let add = |keys: &mut Keys, key: &str, at, bytes| {
            let seen = keys.add(Claim { key: key.into(), checksum: 0 }, minute(at));
            keys.answer(&seen, vec![0; bytes].into());
        };
        add(&mut keys, "small", 0, 1);
        assert!(keys.make_room(minute(24 * 60 - 1)) && keys.get("small").is_some());
        assert!(keys.make_room(minute(24 * 60)) && keys.get("small").is_none());
        add(&mut keys, "huge", 2000, MOST_BYTES);
        assert!(!keys.make_room(minute(2009)) && keys.get("huge").is_some());
        assert!(keys.make_room(minute(2010)) && keys.get("huge").is_none());
        assert_eq!((keys.first, keys.bytes), (2, 0));
    }
}
