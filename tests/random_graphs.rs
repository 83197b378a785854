//! Over random graphs with random panics, every item is delivered in order or is a dead letter.
//!
//! `BRISA_SEEDS=100..5000 cargo test random_graphs` tries other graphs.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use brisa::{
    Call, Context, Declaration, Definition, Emitter, Error, Flow, Generator, KeyOf, Keyed, NoKey,
    Place, Result, Routing, State, Worker, worker,
};
use serde::{Deserialize, Serialize};

use crate::support::*;

const ITEMS: u32 = 300;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Traced {
    key: u32,
    id: u32,
    /// Each stage and worker that it has been through.
    route: Vec<(usize, usize)>,
}

impl Keyed for Traced {
    type Key = u32;

    fn key(&self) -> &u32 {
        &self.key
    }
}

struct Source(usize);

impl Generator for Source {
    type Out = Traced;
    type Position = u32;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.shares_work();
    }

    async fn generate(&mut self, next: &mut u32, out: &mut Emitter<Traced>) -> Result<Flow> {
        let (index, count) = (out.place().index(), out.place().count());
        let ids = *next..ITEMS.min(*next + out.room() as u32);
        *next = ids.end;
        let own = ids.filter(|id| *id as usize % count == index);
        out.extend(own.map(|id| Traced { key: id % 17, id, route: vec![(self.0, index)] }));
        Ok(if *next < ITEMS { Flow::More } else { Flow::End })
    }
}

/// What a stage does with an item depends only on the seed, the stage and the item's id.
#[derive(Clone)]
struct Script {
    seed: u64,
    stage: usize,
    worker: usize,
    handled: Log<Traced>,
}

impl Script {
    fn roll(&self, id: u32) -> u64 {
        BuildHasherDefault::<DefaultHasher>::new().hash_one((self.seed, self.stage, id)) % 100
    }

    fn refuses(&self, id: u32) -> bool {
        self.roll(id) < 5
    }

    fn handle(&self, item: &Traced) -> Result<Traced> {
        match self.roll(item.id) {
            0..3 => panic!("by the script"),
            3..5 => return Err(Error::reject("by the script")),
            _ => {}
        }
        let mut item = item.clone();
        item.route.push((self.stage, self.worker));
        self.handled.push(item.clone());
        Ok(item)
    }
}

struct Step<K, S> {
    script: Script,
    blocking: bool,
    types: std::marker::PhantomData<(K, S)>,
}

impl<K: KeyOf<Traced>, S: State> Worker for Step<K, S> {
    type In = Traced;
    type Key = K;
    type State = S;
    type Out = Traced;

    fn declare(&self, stage: &mut Declaration<Self>) {
        if self.blocking {
            stage.blocking();
        }
    }

    fn start(&mut self, place: &Place) -> Result {
        self.script.worker = place.index();
        Ok(())
    }

    fn process(&mut self, item: &Traced, _: &mut S, context: &mut Context<Self>) -> Result {
        context.emit(self.script.handle(item)?);
        if self.script.roll(item.id) > 80 {
            context.retire();
        }
        Ok(())
    }
}

impl Call for Script {
    type In = Traced;
    type Out = Traced;

    async fn start(&mut self, place: &Place) -> Result {
        self.worker = place.index();
        Ok(())
    }

    async fn call(&self, item: &Traced) -> Result<Traced> {
        let handled = self.handle(item);
        for _ in 0..self.roll(item.id) % 3 {
            tokio::task::yield_now().await;
        }
        handled
    }
}

fn step<K: KeyOf<Traced>, S: State>(script: Script, blocking: bool) -> Definition {
    worker!(move || Step::<K, S> { script: script.clone(), blocking, types: Default::default() })
}

/// How many copies there are of each id, by the stages that they came through.
type Tally = BTreeMap<(Vec<usize>, u32), usize>;

fn tally(items: impl Iterator<Item = Traced>) -> Tally {
    let mut tally = Tally::new();
    items.for_each(|item| {
        *tally.entry((item.route.iter().map(|hop| hop.0).collect(), item.id)).or_default() += 1
    });
    tally
}

async fn check(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (sources, handled) = (random.usize(1..=2), Log::new());
    let mut rig = Rig::new();
    rig.settings.threads = random.usize(1..=3).try_into().unwrap();
    // What each stage should emit, and the edges, which only run to later stages.
    let mut emits = Vec::<Tally>::new();
    let (mut stages, mut edges) = (Vec::new(), Vec::new());
    let mut want_dead = BTreeMap::<usize, Tally>::new();
    for stage in 0..sources {
        stages.push((worker!(move || Source(stage)), Some(random.usize(1..=3))));
        emits.push((0..ITEMS).map(|id| ((vec![stage], id), 1)).collect());
    }
    for stage in sources..sources + random.usize(2..=6) {
        let script = Script { seed, stage, worker: 0, handled: handled.clone() };
        let (own, count, blocking) = (script.clone(), random.usize(1..=3), random.u8(..6) == 0);
        let any = &[Routing::Random, Routing::Random, Routing::KeyHash, Routing::All][..];
        let (worker, count, routings) = match random.u8(..6) {
            0 | 1 => (step::<NoKey, ()>(own, blocking), Some(count), any),
            2 => (step::<NoKey, u8>(own, blocking), Some(count), any),
            3 => (worker!(move || own.clone()), Some(count), any),
            4 => (step::<u32, u8>(own, blocking), Some(count), &[Routing::KeyHash][..]),
            _ => (step::<u32, u8>(own, blocking), None, &[Routing::Dynamic][..]),
        };
        let mut senders = vec![if stage < 2 * sources { stage - sources } else { stage - 1 }];
        senders.extend(
            Some(random.usize(..stage)).filter(|other| *other != senders[0] && random.bool()),
        );
        let mut emitted = Tally::new();
        for from in senders {
            // Copies multiply along a path, so `all` is kept to where there are few.
            let allowed = if emits[from].values().sum::<usize>() > 1000 {
                routings.len().min(3)
            } else {
                routings.len()
            };
            let routing = routings[random.usize(..allowed)];
            edges.push((from, stage, routing));
            for ((path, id), copies) in &emits[from] {
                let copies = copies * if routing == Routing::All { count.unwrap() } else { 1 };
                match script.refuses(*id) {
                    true => want_dead.entry(stage).or_default().insert((path.clone(), *id), copies),
                    false => emitted.insert(([&path[..], &[stage]].concat(), *id), copies),
                };
            }
        }
        stages.push((worker, count));
        emits.push(emitted);
    }
    for (index, (worker, count)) in stages.into_iter().enumerate() {
        rig = rig.stage(&index.to_string(), worker, |stage| {
            let stage = if let Some(count) = count { stage.count(count) } else { stage.dynamic() };
            let own = edges.iter().filter(|edge| edge.0 == index);
            own.fold(stage, |stage, (_, to, routing)| stage.target(&to.to_string(), *routing))
        });
    }

    let master = rig.start();
    for _ in 0..random.u8(..4) {
        eventually(master.wait()).await.unwrap();
    }
    eventually(master.join()).await.unwrap();

    let mut last_ids = HashMap::new();
    for item in handled.all() {
        let last = last_ids.insert(item.route.clone(), item.id);
        assert!(last < Some(item.id), "seed {seed}: {item:?} came after {last:?}");
    }
    let want: Tally = emits.into_iter().skip(sources).flatten().collect();
    assert!(tally(handled.all().into_iter()) == want, "seed {seed}: other items were handled");
    let letters = rig.dead_letters();
    let of_stage = |stage: &usize| {
        let own =
            letters.iter().filter(|letter| letter["stage"].as_str() == Some(&stage.to_string()));
        (*stage, tally(own.map(|letter| Traced::deserialize(&letter["record"]).unwrap())))
    };
    assert!(
        BTreeMap::from_iter(want_dead.keys().map(of_stage)) == want_dead,
        "seed {seed}: other dead letters"
    );
    assert_eq!(
        letters.len(),
        want_dead.values().flat_map(Tally::values).sum::<usize>(),
        "seed {seed}"
    );
}

#[tokio::test]
async fn every_item_is_delivered_in_order_or_is_a_dead_letter() {
    let seeds = std::env::var("BRISA_SEEDS").unwrap_or("0..60".into());
    let (first, end) = seeds.split_once("..").expect("BRISA_SEEDS is FIRST..END");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        check(seed).await;
    }
}
