//! Holds each structure to a naive model, over seeded random operations.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use brisa_record::Time;
use brisa_state::*;
use fastrand::Rng;

fn through_serde<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

/// The model keeps every number that went into each slot.
#[test]
fn a_ring_of_signed_numbers_is_a_queue_of_lists() {
    let updates = [Update::Last, Update::Max, Update::Min, Update::Sum, Update::Average];
    for (seed, update) in (0..40).zip(updates.into_iter().cycle()) {
        let mut random = Rng::with_seed(seed);
        let len = random.usize(1..9);
        let mut ring = Ring::<i64>::new(len, update).unwrap();
        let mut model = VecDeque::from(vec![Vec::<i128>::new(); len]);
        let outcome = |all: &[i128]| {
            let (sum, count) = (all.iter().sum::<i128>(), all.len() as i128);
            let last = *all.last()?;
            Some(match update {
                Update::Last => last,
                Update::Max => *all.iter().max()?,
                Update::Min => *all.iter().min()?,
                Update::Sum => sum,
                Update::Average => (2 * sum + count).div_euclid(2 * count),
            })
        };
        for _ in 0..400 {
            let (index, number) = (random.usize(..len), random.i64(..) >> random.u32(..64));
            match random.u8(..12) {
                0 => {
                    let count = random.u64(..4);
                    ring.push_many(count, number).unwrap();
                    (0..count).for_each(|_| model.push_front(vec![number.into()]));
                    model.truncate(len);
                }
                1 => {
                    ring.set(index, Slot::Empty).unwrap();
                    model[index].clear();
                }
                2 => ring = through_serde(&ring),
                _ => {
                    model[index].push(number.into());
                    let fits = i64::try_from(outcome(&model[index]).unwrap()).is_ok();
                    assert_eq!(ring.update(index, number).is_ok(), fits, "seed {seed}");
                    model[index].pop_if(|_| !fits);
                }
            }
            let held = ring.iter().map(|slot| slot.number().map(i128::from));
            assert!(held.eq(model.iter().map(|all| outcome(all))), "seed {seed}");
        }
    }
}

#[test]
fn a_gap_leaves_empty_slots_and_costs_at_most_the_ring() {
    let (mut ring, mut last) = (Ring::<u16>::new(5, Update::Sum).unwrap(), 0);
    let mut write = |step: u64| {
        ring.push_many(step - std::mem::replace(&mut last, step), Slot::Empty).unwrap();
        ring.update(0, 1).unwrap();
        Vec::from_iter(ring.iter().map(|slot| slot.number().unwrap_or(0)))
    };
    assert_eq!([0, 1, 2, 3, 4, 7].map(&mut write)[5], [1, 0, 0, 1, 1]);
    assert_eq!(write(u64::MAX), [1, 0, 0, 0, 0]);
}

#[test]
fn floats_average_and_must_be_finite() {
    let mut ring = Ring::<f64>::new(1, Update::Average).unwrap();
    ring.push_list(&[9.0, 1.0]).unwrap();
    assert_eq!(ring.update(0, 2.0), Ok((Slot::Number(1.0), Slot::Number(1.5))));
    assert_eq!(ring.update(0, f64::NAN), Err(RingError::Overflow));
    ring.set(0, f64::MAX).unwrap();
    assert_eq!(ring.update(0, f64::MAX), Err(RingError::Overflow));
    assert_eq!(ring.update(0, 0.0).unwrap().1, Slot::Number(f64::MAX / 2.0));
    assert_eq!(Ring::<f64>::new(usize::MAX, Update::Sum).unwrap_err(), RingError::Length);
}

#[test]
fn saved_bytes_are_fixed_and_any_damage_is_refused() {
    let markers = Markers::new([("up", Strength::Strong)]).unwrap();
    let mut ring = Ring::<u16>::with_markers(2, Update::Sum, markers).unwrap();
    ring.push_list(&[ring.markers().named("up").unwrap().into(), Slot::Number(0x123)]).unwrap();
    let bytes = ring.save();
    assert!(bytes.starts_with(b"RING\x01\x02\x03\x02\0\0\0\x01\x01\x02\0\0\0up\x23\xf1\0\x10"));
    assert!(Ring::<u32>::load(&bytes).unwrap_err().to_string().contains("another type"));
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 4;
        assert!(Ring::<u16>::load(&damaged).is_err() && Ring::<u16>::load(&bytes[..at]).is_err());
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Steps(Vec<i64>);

impl Merge for Steps {
    fn merge(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }
}

#[test]
fn a_slider_and_a_step_ring_hold_just_their_window() {
    for seed in 0..20 {
        let mut random = Rng::with_seed(seed);
        let (mut slider, mut ring, mut model) =
            (Slider::default(), StepRing::default(), Vec::new());
        let (mut step, width) = (-50, random.i64(1..12));
        for _ in 0..200 {
            step += random.i64(1..4).pow(random.u32(..4));
            if random.bool() {
                slider.push(step, Steps(vec![step]));
                ring.entry(step, || ());
                model.push(step);
            }
            slider.drop_before(step - width);
            ring.drop_before(step - width);
            model.retain(|held| *held >= step - width);
            assert_eq!(slider.total().map_or(Vec::new(), |total| total.0), model, "seed {seed}");
            assert_eq!(slider.newest(), ring.newest());
            assert!(ring.range(i64::MIN..step + 1).map(|(step, ())| step).eq(model.clone()));
        }
    }
}

/// Each field's value and deadline, and the record's deadline, in seconds.
#[derive(Default)]
struct NaiveRecord(BTreeMap<u8, (u32, i64)>, Option<i64>);

#[test]
fn a_ttl_store_is_a_map_that_is_filtered_by_time() {
    for seed in 0..30 {
        let mut random = Rng::with_seed(seed);
        let (mut store, mut model) = (TtlStore::default(), BTreeMap::<u8, NaiveRecord>::new());
        let mut second = 0;
        for value in 0..600 {
            second += random.i64(0..2);
            let now = Time::from_secs(second);
            model.retain(|_, NaiveRecord(fields, deadline)| {
                fields.retain(|_, (_, own)| second < *own);
                !fields.is_empty() && deadline.is_none_or(|deadline| second < deadline)
            });
            let (key, field, life) = (random.u8(..4), random.u8(..5), random.u64(..25));
            let (ttl, deadline) = match life {
                24 => (Ttl::Never, i64::MAX),
                _ => (Duration::from_secs(life).into(), second + life as i64),
            };
            let NaiveRecord(fields, record_deadline) = model.entry(key).or_default();
            store.change(key, now, |record: &mut TtlMap<u8, u32>| match random.u8(..12) {
                0 => {
                    record.touch_record(ttl, now);
                    *record_deadline = Some(deadline);
                }
                1 | 2 => {
                    let held = fields.get_mut(&field).map(|(_, own)| *own = deadline);
                    assert_eq!(record.touch(&field, ttl, now), held.is_some(), "seed {seed}");
                }
                3 => {
                    assert_eq!(record.remove(&field, now), fields.remove(&field).map(|held| held.0))
                }
                4 => {
                    record.get_mut(&field, now).into_iter().for_each(|held| *held += 1);
                    fields.entry(field).and_modify(|held| held.0 += 1);
                }
                5 => assert!(record.puts([Ok((field, value, ttl)), Err(())], now).is_err()),
                _ => {
                    record.put(field, value, ttl, now);
                    fields.insert(field, (value, deadline));
                }
            });
            let mut live_records = 0;
            for key in 0..4 {
                let live = (0..5).filter(|field| {
                    let want = model.get(&key).and_then(|NaiveRecord(fields, record)| {
                        let (value, own) = *fields.get(field)?;
                        match own.min(record.unwrap_or(own)) {
                            i64::MAX => Some((value, Ttl::Never)),
                            due if due <= second => None,
                            due => Some((value, Duration::from_secs((due - second) as u64).into())),
                        }
                    });
                    let read = |map: &TtlMap<u8, u32>| {
                        map.get(field, now).copied().zip(map.ttl(field, now))
                    };
                    assert_eq!(store.record(&key).and_then(read), want, "seed {seed}");
                    want.is_some()
                });
                live_records += usize::from(live.count() > 0);
            }
            if random.u8(..10) == 0 {
                store = through_serde(&store);
                store.sweep(now);
                assert_eq!(store.len(), live_records, "seed {seed}");
            }
        }
    }
}

#[test]
fn expired_fields_come_out_in_order_and_none_outlives_its_record() {
    let (mut map, at, seconds) = (TtlMap::default(), Time::from_secs, Duration::from_secs);
    let fields = [('a', seconds(30).into()), ('b', seconds(10).into()), ('c', Ttl::Never)];
    map.puts(fields.map(|(field, ttl)| Ok::<_, ()>((field, (), ttl))), at(0)).unwrap();
    map.touch_record(seconds(40), at(0));
    assert!(!map.touch(&'b', seconds(99), at(10)));
    let expired =
        std::iter::from_fn(|| map.pop_expired(at(50))).map(|(field, (), due)| (field, due));
    assert!(expired.eq([('b', at(10)), ('a', at(30)), ('c', at(40))]));
    assert_eq!(map.next_expiry(), None);
}

#[test]
fn puts_alone_free_what_has_expired() {
    let mut map = TtlMap::default();
    for key in 0..100_000 {
        map.put(key, (), Duration::from_secs(10), Time::from_secs(key));
    }
    assert_eq!(map.len(), 10);
}

#[test]
fn sites_agree_however_deltas_are_repeated_and_reordered() {
    for seed in 0..30 {
        let mut random = Rng::with_seed(seed);
        let mut sites = ["a", "b", "c"].map(|name| (name, DeltaCounter::default()));
        let (mut total, mut posted) = (0, Vec::new());
        for _ in 0..200 {
            let ((name, counter), change) = (&mut sites[random.usize(..3)], random.i64(..).into());
            counter.add(change);
            total += change;
            posted.extend(random.bool().then(|| (*name, counter.take_delta().unwrap())));
            if let Some(&(from, delta)) = random.choice(&posted).filter(|(from, _)| from != name) {
                counter.merge(from, delta);
            }
        }
        posted.extend(sites.iter_mut().map(|(name, counter)| (*name, counter.take_whole())));
        for (name, counter) in &mut sites {
            random.shuffle(&mut posted);
            for &(from, delta) in posted.iter().filter(|(from, _)| from != name) {
                counter.merge(from, delta);
            }
            assert_eq!((through_serde(counter).value(), counter.take_delta()), (total, None));
        }
    }
}

#[test]
fn a_bound_holds_from_the_first_change_and_may_be_reached() {
    let mut counter = DeltaCounter::default();
    let outcomes = [11, 10, 1, -13, -12].map(|change| counter.add_within(change, -2..=10).ok());
    assert_eq!(outcomes, [None, Some(10), None, None, Some(-2)]);
    counter.set(50);
    assert_eq!((counter.add_within(-1, 0..=10), counter.unsent()), (Ok(49), 49));
    counter.take_delta();
    [5, -5].into_iter().for_each(|change| counter.add(change));
    assert_eq!(counter.take_delta(), None);
}
