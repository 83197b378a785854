//! A topology that uses each thing that a checkpoint holds, and whose results do not depend on timing.

use std::collections::BTreeMap;
use std::time::Duration;

use brisa_topology::Topology;
use serde::{Deserialize, Serialize};

use super::disk::{Bug, Disk};
use crate::api::{
    Commit, Context, Declaration, Emitter, Error, Flow, Generator, Items, NoKey, Place, Result,
    Sink, Time, Watermark, Worker,
};
use crate::{Registry, worker};

/// A key and a value.
type Event = (u32, u64);
/// Who made it, a key, and two numbers.
pub(super) type Row = (char, u32, i64, u64);

/// The rows of [`Pulses`], of which only each key's sum is fixed.
pub(super) const PULSE: char = 'p';

pub(super) fn registry(disk: &Disk) -> Registry {
    let (file, broker, bug) = (disk.clone(), disk.clone(), disk.bug);
    Registry::new()
        .with("events", worker!(Events))
        .with("sums", worker!(|| Sums))
        .with("windows", worker!(|| Windows))
        .with("chains", worker!(|| Chains))
        .with("pulses", worker!(|| Pulses))
        .with("tally", worker!(move || Tally(bug, 0)))
        .with("file", worker!(move || File(file.clone())))
        .with("broker", worker!(move || Broker(broker.clone())))
}

/// With counts and routings that `random` picks.
pub(super) fn topology(random: &mut fastrand::Rng) -> Topology {
    let mut keyed = || match random.u8(..4) {
        0 => ("'dynamic'".to_owned(), "'dynamic'"),
        _ => (random.usize(1..6).to_string(), "'keyhash'"),
    };
    let [(sums, to_sums), (windows, to_windows), (chains, to_chains), (pulses, to_pulses)] =
        [(); 4].map(|()| keyed());
    let brokers = random.usize(1..4);
    let text = format!(
        "generating.long = {{ worker = 'events', config.limit = 500, targets = {{ sums = {to_sums}, windows = {to_windows}, chains = {to_chains}, pulses = {to_pulses} }} }}
        generating.short = {{ worker = 'events', count = 2, config.limit = 80, targets = {{ sums = {to_sums}, tally = 'random' }} }}
        processing.sums = {{ worker = 'sums', count = {sums}, targets.file = 'random' }}
        processing.windows = {{ worker = 'windows', count = {windows}, targets.file = 'random' }}
        processing.chains = {{ worker = 'chains', count = {chains}, ordered = true, targets = {{ file = 'random', broker = 'random' }} }}
        processing.pulses = {{ worker = 'pulses', count = {pulses}, targets.broker = 'random' }}
        processing.tally = {{ worker = 'tally', targets.file = 'random' }}
        processing.file = {{ worker = 'file' }}
        processing.broker = {{ worker = 'broker', count = {brokers} }}"
    );
    Topology::parse(&text).expect("it is TOML")
}

/// One a millisecond, a second apart in event time and out of order. A few are late, and it panics now and then.
#[derive(Deserialize)]
struct Events {
    limit: u64,
}

impl Generator for Events {
    type Out = Event;
    type Position = u64;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.shares_work();
        stage.watermark(Watermark::Behind(Duration::from_secs(20)));
    }

    async fn generate(&mut self, next: &mut u64, out: &mut Emitter<Event>) -> Result<Flow> {
        let chance = super::random().expect("it is simulated");
        let end = self.limit.min(*next + 1 + chance % 12);
        tokio::time::sleep(Duration::from_millis(end - *next)).await;
        for number in *next..end {
            let mut random = fastrand::Rng::with_seed(number + 10_000 * out.place().index() as u64);
            let delay = if random.u8(..25) == 0 { 60 } else { random.i64(0..15) };
            // Some keys stay, and most come and go.
            let key =
                if random.bool() { random.u32(..8) } else { number as u32 / 4 + random.u32(8..40) };
            out.emit_at(Time::from_secs(number as i64 - delay), (key, random.u64(..1000)));
        }
        assert!(!(chance >> 8).is_multiple_of(40), "a generator's bad luck");
        *next = end;
        Ok(if end < self.limit { Flow::More } else { Flow::End })
    }
}

/// It is large, so that its log has files of its own.
#[derive(Default, Serialize, Deserialize)]
struct Sum {
    total: u64,
    ballast: String,
}

struct Sums;

impl Worker for Sums {
    type In = Event;
    type Key = u32;
    type State = Sum;
    type Out = Row;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.combine(|sum, part| {
            sum.total += part.total;
            sum.ballast.clone_from(&part.ballast);
        });
    }

    fn process(&mut self, (_, value): &Event, sum: &mut Sum, _: &mut Context<Self>) -> Result {
        assert!(value % 97 != 0, "a value that sums cannot take");
        (sum.total, sum.ballast) = (sum.total + value, "#".repeat(1000));
        Ok(())
    }

    fn finish(&mut self, sum: &mut Sum, context: &mut Context<Self>) -> Result {
        context.emit(('s', *context.key(), 0, sum.total));
        Ok(())
    }
}

/// Sums by 30 s of event time. A key retires when its last has closed.
struct Windows;

impl Worker for Windows {
    type In = Event;
    type Key = u32;
    type State = BTreeMap<i64, u64>;
    type Out = Row;

    fn process(
        &mut self,
        (_, value): &Event,
        open: &mut Self::State,
        context: &mut Context<Self>,
    ) -> Result {
        let end = (context.time().as_nanos().div_euclid(30_000_000_000) + 1) * 30;
        if Time::from_secs(end) <= context.watermark() {
            return Err(Error::reject("late"));
        }
        *open.entry(end).or_default() += value;
        context.set_event_timer(&end.to_string(), Time::from_secs(end));
        Ok(())
    }

    fn timer(&mut self, name: &str, open: &mut Self::State, context: &mut Context<Self>) -> Result {
        let (end, sum) = open.remove_entry(&name.parse()?).expect("a timer fires once");
        context.emit(('w', *context.key(), end, sum));
        Ok(())
    }

    fn finish(&mut self, open: &mut Self::State, context: &mut Context<Self>) -> Result {
        // Another kind of row, so that a timer which was lost shows.
        open.iter().for_each(|(end, sum)| context.emit(('f', *context.key(), *end, *sum)));
        Ok(())
    }
}

/// Each row depends on the order of all its key's items before it.
struct Chains;

impl Worker for Chains {
    type In = Event;
    type Key = u32;
    type State = u64;
    type Out = Row;

    fn process(
        &mut self,
        &(key, value): &Event,
        chain: &mut u64,
        context: &mut Context<Self>,
    ) -> Result {
        *chain = chain.wrapping_mul(1_000_003).wrapping_add(value);
        assert!(value % 89 != 0, "a value that chains cannot take");
        context.emit(('c', key, context.time().as_nanos(), *chain));
        Ok(())
    }
}

/// Emits by the clock, so a rerun gives other rows than the lost run did.
struct Pulses;

impl Worker for Pulses {
    type In = Event;
    type Key = u32;
    type State = Option<u64>;
    type Out = Row;

    fn process(
        &mut self,
        (_, value): &Event,
        sum: &mut Option<u64>,
        context: &mut Context<Self>,
    ) -> Result {
        if sum.is_none() {
            context.set_timer("pulse", Duration::from_millis(40));
        }
        *sum.get_or_insert(0) += value;
        Ok(())
    }

    fn timer(&mut self, _: &str, sum: &mut Option<u64>, context: &mut Context<Self>) -> Result {
        self.finish(sum, context)
    }

    fn finish(&mut self, sum: &mut Option<u64>, context: &mut Context<Self>) -> Result {
        sum.take().into_iter().for_each(|sum| context.emit((PULSE, *context.key(), 0, sum)));
        Ok(())
    }
}

/// It finishes long before the others, and must do so once.
struct Tally(Option<Bug>, u64);

impl Worker for Tally {
    type In = Event;
    type Key = NoKey;
    type State = u64;
    type Out = Row;

    fn process(&mut self, _: &Event, count: &mut u64, _: &mut Context<Self>) -> Result {
        *(if self.0 == Some(Bug::StateOutsideTheCheckpoint) { &mut self.1 } else { count }) += 1;
        Ok(())
    }

    fn finish(&mut self, count: &mut u64, context: &mut Context<Self>) -> Result {
        context.emit(('t', 0, 0, *count + self.1));
        Ok(())
    }
}

struct File(Disk);

impl Sink for File {
    type In = Row;
    type Position = usize;

    async fn start(&mut self, length: &mut usize, _: &Place) -> Result {
        let mut disk = self.0.lock();
        disk.output_synced = disk.output_synced.min(*length);
        if self.0.bug != Some(Bug::OutputNotCutBack) {
            disk.output.truncate(*length);
        }
        Ok(())
    }

    async fn write(&mut self, rows: &Items<'_, Row>, length: &mut usize) -> Result {
        self.0.lock().output.extend(rows);
        *length += rows.len();
        Ok(())
    }

    async fn checkpoint(&mut self, &mut length: &mut usize, commit: &mut Commit) -> Result {
        let disk = self.0.clone();
        if disk.bug != Some(Bug::OutputNotSynced) {
            commit.before(move || {
                disk.lock().output_synced = length;
                Ok(())
            });
        }
        Ok(())
    }
}

/// It is slow, refuses some rows, and at times fails halfway.
struct Broker(Disk);

impl Sink for Broker {
    type In = Row;
    type Position = ();

    fn declare(&self, stage: &mut Declaration<Self>) {
        if self.0.bug != Some(Bug::NoOutbox) {
            stage.outbox();
        }
    }

    async fn write(&mut self, rows: &Items<'_, Row>, (): &mut ()) -> Result {
        for (index, row) in rows.iter().enumerate() {
            match row {
                ('c', .., chain) if chain % 53 == 0 => rows.reject(index, "refused"),
                _ => self.0.lock().published.push((rows.id(index), *row)),
            }
            if self.0.lock().random.u8(..) == 0 {
                return Err(Error::retry("down"));
            }
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
        Ok(())
    }
}
