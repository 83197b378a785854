//! The time from a program's `send` until the third of three stages handles the item.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use brisa::{Context, Embedding, NoKey, Registry, Routing, Stage, Topology, Worker, worker};
use ractor::{Actor, ActorProcessingErr, ActorRef, ActorRuntime};

use crate::Options;
use crate::contest::{Results, median};
use crate::engines;

const INTERVAL: Duration = Duration::from_micros(100);

type Delays = mpsc::Sender<Duration>;
type Engine = fn(usize, Delays);

pub fn run(options: &Options, items: usize) -> Results {
    let mut results = Results { items, keys: 1, ..Results::default() };
    let engines: [(_, Engine); 2] = [("brisa", with_brisa), ("ractor", with_ractor)];
    for (name, engine) in engines.into_iter().filter(|(name, _)| options.includes(name)) {
        let rounds: Vec<_> = (0..options.rounds).map(|_| round(engine, items)).collect();
        let middle = |figure: usize| median(rounds.iter().map(|round| round[figure]).collect());
        results.rate.insert(name, middle(0).round());
        results.latency_us.insert(name, BTreeMap::from([("p50", middle(1)), ("p99", middle(2))]));
    }
    results.p99_us = results.latency_us.get("brisa").map(|quantiles| quantiles["p99"]);
    results
}

/// The rate, the median and the 99th percentile.
fn round(engine: Engine, items: usize) -> [f64; 3] {
    let (began, (delays, seen)) = (Instant::now(), mpsc::channel());
    engine(items, delays);
    let rate = items as f64 / began.elapsed().as_secs_f64();
    let mut seen: Vec<_> = seen.try_iter().map(|delay| delay.as_secs_f64() * 1e6).collect();
    assert_eq!(seen.len(), items, "every item arrives");
    seen.sort_by(f64::total_cmp);
    [rate, seen[items / 2], seen[items * 99 / 100]]
}

fn pace(items: usize, send: impl Fn(Instant)) {
    let began = Instant::now();
    for index in 1..=items as u32 {
        std::thread::sleep((began + INTERVAL * index).saturating_duration_since(Instant::now()));
        send(Instant::now());
    }
}

/// It has state, so it is not fused: each stage is an actor with a queue.
struct Relay(Option<Delays>);

impl Worker for Relay {
    type In = Instant;
    type Key = NoKey;
    type State = u64;
    type Out = Instant;

    fn process(
        &mut self,
        sent: &Instant,
        seen: &mut u64,
        context: &mut Context<Self>,
    ) -> brisa::Result {
        *seen += 1;
        match &self.0 {
            Some(delays) => delays.send(sent.elapsed())?,
            None => context.emit(*sent),
        }
        Ok(())
    }
}

fn with_brisa(items: usize, delays: Delays) {
    let workers = Registry::new()
        .with("relay", worker!(|| Relay(None)))
        .with("last", worker!(move || Relay(Some(delays.clone()))));
    let topology = Topology::new()
        .stage(Stage::processing("one", "relay").target("two", Routing::Random))
        .stage(Stage::processing("two", "relay").target("three", Routing::Random))
        .stage(Stage::processing("three", "last"));
    let mut embedding = Embedding::new(topology);
    let sender = embedding.opaque_sender("one", Routing::Random);
    let mut master = engines::brisa::start(workers);
    master.load(embedding).expect("the topology is sound");
    pace(items, |now| sender.blocking_send(now).expect("the run goes on"));
    pollster::block_on(master.stop()).expect("the run succeeds");
}

enum Hop {
    To(ActorRef<Instant>),
    Last(Delays),
}

impl Actor for Hop {
    type Msg = Instant;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Instant>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<Instant>,
        sent: Instant,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        match self {
            Self::To(next) => next.cast(sent)?,
            Self::Last(delays) => delays.send(sent.elapsed())?,
        }
        Ok(())
    }
}

fn with_ractor(items: usize, delays: Delays) {
    let runtime = engines::ractor::runtime();
    let spawn = |hop| runtime.block_on(ActorRuntime::spawn(None, hop, ())).expect("it starts").0;
    let three = spawn(Hop::Last(delays));
    let two = spawn(Hop::To(three.clone()));
    let one = spawn(Hop::To(two.clone()));
    pace(items, |now| one.cast(now).expect("the actor is alive"));
    for actor in [one, two, three] {
        runtime.block_on(actor.drain_and_wait(None)).expect("the actor drains");
    }
}
