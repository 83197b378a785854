//! The ring and the TTL map by themselves, on one thread.

use std::collections::VecDeque;
use std::hint::black_box;
use std::time::{Duration, Instant};

use brisa::Time;
use brisa::state::{Ring, TtlMap, Update};
use fastrand::Rng;

use crate::Options;
use crate::contest::{Answer, Results, hold};
use crate::digest::Digest;

const SLOTS: usize = 1440;

/// Indexes and values, which come round again so that making them costs little.
fn operands(items: usize, seed: u64) -> impl Iterator<Item = (usize, u64)> {
    let mut random = Rng::with_seed(seed);
    let some = Vec::from_iter((0..1 << 16).map(|_| (random.u16(..SLOTS as u16), random.u16(..))));
    (0..items)
        .map(move |item| some[item % (1 << 16)])
        .map(|(index, value)| (index.into(), value.into()))
}

fn digest(numbers: impl Iterator<Item = Option<u64>>) -> Digest {
    let mut digest = Digest::default();
    numbers.zip(0..).for_each(|(number, index)| digest.add(&number, index));
    digest
}

pub fn ring(options: &Options, items: usize) -> Results {
    let modes = [
        ("push", None),
        ("update: sum", Some(Update::Sum)),
        ("update: max", Some(Update::Max)),
        ("update: average", Some(Update::Average)),
    ];
    let seed = options.seed;
    let entrants = modes.map(|(mode, update)| {
        let mut model = VecDeque::from(vec![(0, 0, 0); SLOTS]);
        for (index, value) in operands(items, seed) {
            if update.is_none() {
                model.rotate_right(1);
                model[0] = (0, 0, 0);
            }
            let (count, sum, max) = &mut model[update.map_or(0, |_| index)];
            (*count, *sum, *max) = (*count + 1, *sum + value, value.max(*max));
        }
        let expected = model.into_iter().map(|(count, sum, max)| match update {
            _ if count == 0 => None,
            Some(Update::Max) => Some(max),
            Some(Update::Average) => Some((sum + count / 2) / count),
            _ => Some(sum),
        });
        Answer { items, digest: digest(expected) }.entrant("brisa", mode, move || {
            let mut ring =
                Ring::<u64>::new(SLOTS, update.unwrap_or(Update::Last)).expect("it is short");
            // Each operation must take place, on a ring of which nothing is known.
            match update {
                None => operands(items, seed)
                    .try_for_each(|(_, value)| black_box(&mut ring).push(value)),
                Some(_) => operands(items, seed).try_for_each(|(index, value)| {
                    black_box(&mut ring).update(index, value).map(drop)
                }),
            }
            .expect("the values fit");
            digest(ring.iter().map(|slot| slot.number()))
        })
    });
    hold(options, entrants.into())
}

/// Each value gives its entry a TTL of its own, which outlasts the run.
fn life(value: u64) -> Duration {
    Duration::from_secs(3600 + value % 3600)
}

struct ByValue;

impl moka::Expiry<u32, u64> for ByValue {
    fn expire_after_create(&self, _: &u32, value: &u64, _: Instant) -> Option<Duration> {
        Some(life(*value))
    }

    fn expire_after_update(
        &self,
        _: &u32,
        value: &u64,
        _: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        Some(life(*value))
    }
}

/// Each item is a put of one random key and a get of another.
fn puts_and_gets(
    options: &Options,
    items: usize,
) -> impl Fn(&mut dyn FnMut(u32, u64, u32) -> Option<u64>) -> Digest + Copy + use<> {
    let (keys, seed) = (options.keys, options.seed);
    move |put_and_get| {
        let (mut random, mut digest) = (Rng::with_seed(seed), Digest::default());
        for _ in 0..items {
            let found = put_and_get(random.u32(..keys), random.u64(..), random.u32(..keys));
            found.into_iter().for_each(|value| digest.add(&(), value));
        }
        digest
    }
}

pub fn ttl(options: &Options, items: usize) -> Results {
    let (drive, mut plain) = (puts_and_gets(options, items), ahash::AHashMap::new());
    let digest = drive(&mut |key, value, wanted| {
        plain.insert(key, value);
        plain.get(&wanted).copied()
    });
    let answer = Answer { items, digest };
    // moka reads the clock for each operation, so here the caller does.
    let brisa = answer.entrant("brisa", "", move || {
        let mut map = TtlMap::default();
        drive(&mut |key, value, wanted| {
            map.put(key, value, life(value), Time::now());
            map.get(&wanted, Time::now()).copied()
        })
    });
    let moka = answer.entrant("moka", "", move || {
        let cache = moka::sync::Cache::builder()
            .expire_after(ByValue)
            .build_with_hasher(ahash::RandomState::new());
        drive(&mut |key, value, wanted| {
            cache.insert(key, value);
            cache.get(&wanted)
        })
    });
    hold(options, vec![brisa, moka])
}
