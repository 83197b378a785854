//! Brisa, through its public API and with default settings but for the number of threads.

use std::hash::Hash;
use std::marker::PhantomData;

use brisa::{
    Context, Declaration, Emitter, Flow, Generator, Item, Key, Master, NoKey, Registry, Result,
    Routing, Settings, Stage, Text, Topology, Worker, worker,
};

use super::Mode;
use crate::THREADS;
use crate::digest::Digest;
use crate::input::{Input, Lines, Pairs};

/// Emits what `make` makes of each row of its share.
struct Rows<I, F>(I, F);

impl<I: Input, T: Item, F: Fn(I::Row) -> T + Send + 'static> Generator for Rows<I, F> {
    type Out = T;
    type Position = usize;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.shares_work();
    }

    async fn generate(&mut self, done: &mut usize, out: &mut Emitter<T>) -> Result<Flow> {
        let rest = &self.0.share(out.place().index())[*done..];
        let batch = &rest[..rest.len().min(out.room())];
        out.extend(batch.iter().map(|&row| self.1(row)));
        *done += batch.len();
        Ok(if batch.len() < rest.len() { Flow::More } else { Flow::End })
    }
}

struct Split(Lines);

impl Worker for Split {
    type In = &'static str;
    type Key = NoKey;
    type State = ();
    type Out = (Text, u64);

    fn process(&mut self, line: &&'static str, (): &mut (), context: &mut Context<Self>) -> Result {
        self.0.pairs(line).for_each(|pair| context.emit(pair));
        Ok(())
    }
}

struct Sum<K>(Mode, PhantomData<K>);

impl<K: Key> Worker for Sum<K> {
    type In = (K, u64);
    type Key = K;
    type State = u64;
    type Out = (K, u64);

    fn declare(&self, stage: &mut Declaration<Self>) {
        if self.0 == Mode::Combine {
            stage.combine(|total, part| *total += part);
        }
    }

    fn process(&mut self, (_, value): &(K, u64), total: &mut u64, _: &mut Context<Self>) -> Result {
        *total += value;
        Ok(())
    }

    fn finish(&mut self, total: &mut u64, context: &mut Context<Self>) -> Result {
        context.emit((context.key().clone(), *total));
        Ok(())
    }
}

pub struct Check<T>(pub PhantomData<T>);

impl<T: Item + Hash> Worker for Check<T> {
    type In = T;
    type Key = NoKey;
    type State = Digest;
    type Out = ();

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.combine(Digest::merge);
    }

    fn process(&mut self, row: &T, digest: &mut Digest, _: &mut Context<Self>) -> Result {
        digest.add_row(row);
        Ok(())
    }
}

pub fn sum(input: impl Pairs, mode: Mode) -> Digest {
    digest(start_sum(input, mode), || ()).0
}

pub fn start_sum(input: impl Pairs, mode: Mode) -> Master {
    load(pair_workers(input, mode), sum_of_rows())
}

pub fn sum_of_rows() -> Topology {
    rows_into("sum", Routing::KeyHash).stage(sum_stage().count(THREADS))
}

/// All that [`sum_of_rows`] needs but `rows`.
pub fn workers_for_sum() -> Registry {
    sum_workers::<u64>(Mode::Exchange)
}

/// `while_live` runs after the last item, while every key's worker is still there.
pub fn dynamic<T>(input: impl Pairs, while_live: impl FnOnce() -> T) -> (Digest, T) {
    let topology = rows_into("sum", Routing::Dynamic).stage(sum_stage().dynamic());
    digest(load(pair_workers(input, Mode::Exchange), topology), while_live)
}

pub fn word_count(lines: Lines) -> Digest {
    let workers = sum_workers::<Text>(Mode::Combine)
        .with("rows", worker!(move || Rows(lines, |line: &'static str| line)))
        .with("split", worker!(move || Split(lines)));
    let split = Stage::processing("split", "split").count(THREADS).target("sum", Routing::KeyHash);
    let topology =
        rows_into("split", Routing::Random).stage(split).stage(sum_stage().count(THREADS));
    digest(load(workers, topology), || ()).0
}

fn sum_workers<K: Key>(mode: Mode) -> Registry {
    Registry::new()
        .with("sum", worker!(move || Sum::<K>(mode, PhantomData)))
        .with("check", worker!(|| Check::<(K, u64)>(PhantomData)))
}

fn pair_workers<I: Pairs>(input: I, mode: Mode) -> Registry {
    sum_workers::<I::Key>(mode).with("rows", worker!(move || Rows(input, move |id| input.pair(id))))
}

fn rows_into(target: &str, routing: Routing) -> Topology {
    let rows = Stage::generating("rows", "rows").count(THREADS).target(target, routing);
    Topology::new().stage(rows).stage(Stage::processing("check", "check"))
}

fn sum_stage() -> Stage {
    Stage::processing("sum", "sum").target("check", Routing::Random)
}

pub fn start(workers: Registry) -> Master {
    let threads = THREADS.try_into().expect("it is not zero");
    Master::start_with(workers, Settings { threads, ..Settings::default() }).expect("threads start")
}

pub fn load(workers: Registry, topology: Topology) -> Master {
    let mut master = start(workers);
    master.load(topology).expect("the topology is sound");
    master
}

/// Waits for the run to end, and gives what its last stage has made of the totals.
pub fn digest<T>(master: Master, while_live: impl FnOnce() -> T) -> (Digest, T) {
    pollster::block_on(async {
        master.ended().await;
        let seen = while_live();
        let digests =
            master.worker_states::<Digest>("check").await.expect("the stage keeps digests");
        master.join().await.expect("the run succeeds");
        (digests[0], seen)
    })
}
