//! What checkpoints cost the keyed sum: its rate, its pauses, and a restore.

use std::io;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use ahash::AHashMap;
use brisa::{Checkpoints, Declaration, Emitter, Flow, Generator, Master, Result, Settings, worker};
use pollster::block_on;
use serde::Serialize;
use tokio::sync::watch;

use crate::contest::{Results, median};
use crate::digest::Digest;
use crate::engines::brisa::{digest, sum_of_rows, workers_for_sum};
use crate::input::{self, Ids, Input, Pairs};
use crate::{Options, THREADS};

/// How long each of the two runs at a time, with one checkpoint in that.
const TURN: Duration = Duration::from_secs(1);
/// For each turn, so many checkpoints of few keys, which lets the sweep go round more than once.
const PAUSES_PER_TURN: u16 = 5;

#[derive(Serialize)]
pub struct Costs {
    /// The rate without checkpoints over the rate with them.
    pub slowdown: f64,
    /// The median and the longest, while 1% of the keys change.
    pub pause_ms: f64,
    pub longest_pause_ms: f64,
    pub restore_s: f64,
    pub stored_bytes: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Gear {
    Rest,
    /// Round and round this one of the inputs.
    Input(usize),
    End,
}

type Keys = Ids<fn(u32) -> u64>;

#[derive(Clone)]
struct Laps {
    /// All keys, and a hundredth of them.
    inputs: [Keys; 2],
    gear: watch::Receiver<Gear>,
    /// How many rows each generator has emitted of each input, for the answer.
    emitted: Arc<watch::Sender<[[usize; 2]; THREADS]>>,
}

impl Generator for Laps {
    type Out = (u64, u64);
    type Position = [usize; 2];

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.shares_work();
    }

    async fn generate(
        &mut self,
        done: &mut [usize; 2],
        out: &mut Emitter<(u64, u64)>,
    ) -> Result<Flow> {
        let (gear, index) =
            (*self.gear.wait_for(|gear| *gear != Gear::Rest).await?, out.place().index());
        let Gear::Input(which) = gear else {
            self.emitted.send_modify(|emitted| emitted[index] = *done);
            return Ok(Flow::End);
        };
        let share = self.inputs[which].share(index);
        let rest = &share[done[which] % share.len()..];
        let batch = &rest[..rest.len().min(out.room())];
        out.extend(batch.iter().map(|&id| Ids(batch, u64::from).pair(id)));
        done[which] += batch.len();
        Ok(Flow::More)
    }
}

struct Sum {
    master: Master,
    gear: watch::Sender<Gear>,
    laps: Laps,
    busy: Duration,
}

impl Sum {
    fn start(inputs: [Keys; 2], checkpoints: Checkpoints) -> Self {
        let (gear, receiver) = watch::channel(Gear::Rest);
        let laps = Laps { inputs, gear: receiver, emitted: Arc::default() };
        let (own, threads) = (laps.clone(), THREADS.try_into().expect("it is not zero"));
        let workers = workers_for_sum().with("rows", worker!(move || own.clone()));
        // They are asked for, so that each turn has just one.
        let settings = Settings {
            threads,
            checkpoints,
            checkpoint_every: Duration::from_hours(1),
            ..Settings::default()
        };
        let mut master = Master::start_with(workers, settings).expect("threads start");
        master.load(sum_of_rows()).expect("the topology is sound");
        Self { master, gear, laps, busy: Duration::ZERO }
    }

    /// Runs for `length`, or until a checkpoint counts if that is later. Gives that one's pause.
    fn turn(&mut self, input: usize, length: Duration) -> Option<Duration> {
        let began = Instant::now();
        self.gear.send_replace(Gear::Input(input));
        sleep(length / 4);
        let pause = self.master.report().checkpoints.and_then(|_| {
            block_on(self.master.checkpoint()).expect("a checkpoint succeeds");
            Some(self.master.report().checkpoints?.last_pause)
        });
        sleep(length.saturating_sub(began.elapsed()));
        self.gear.send_replace(Gear::Rest);
        block_on(self.master.wait()).expect("the run goes on");
        self.busy += began.elapsed();
        pause
    }

    fn items(&self) -> u64 {
        self.master.report().stages[0].emitted
    }

    /// Ends the input, and checks the totals against a plain loop's.
    fn finish(self) -> Digest {
        self.gear.send_replace(Gear::End);
        let (got, mut totals) = (digest(self.master, || ()).0, AHashMap::new());
        for (index, counts) in self.laps.emitted.borrow().iter().enumerate() {
            for (input, count) in self.laps.inputs.iter().zip(counts) {
                let share = input.share(index);
                for (row, &id) in share.iter().enumerate().take(*count) {
                    let (key, value) = input.pair(id);
                    *totals.entry(key).or_default() +=
                        value * (count - row).div_ceil(share.len()) as u64;
                }
            }
        }
        assert_eq!(got, Digest::of_totals(&totals), "brisa gave a wrong result");
        got
    }
}

/// The two take turns, so that a drift in the machine's speed hits both alike.
pub fn run(options: &Options, items: usize) -> io::Result<Results> {
    let ids = |keys: u32, items: usize| {
        Ids(input::uniform(keys, items.max(THREADS), options.seed), u64::from as fn(u32) -> u64)
    };
    let inputs = [ids(options.keys, items), ids(options.keys.div_ceil(100), items / 10)];
    let folder = tempfile::tempdir()?;
    let saving = || Sum::start(inputs, Checkpoints::Folder(folder.path().to_owned()));
    let (mut without, mut with) = (Sum::start(inputs, Checkpoints::Off), saving());
    for _ in 0..options.checkpoints {
        without.turn(0, TURN);
        with.turn(0, TURN);
    }
    let [plain, saved] =
        [&without, &with].map(|sum| (sum.items() as f64 / sum.busy.as_secs_f64()).round());
    let items = with.items() as usize;
    without.finish();

    block_on(with.master.checkpoint()).expect("a checkpoint succeeds");
    let pauses = (0..options.checkpoints * PAUSES_PER_TURN).filter_map(|_| with.turn(1, TURN / 10));
    let pauses = Vec::from_iter(pauses.map(|pause| pause.as_secs_f64() * 1e3));
    let report = block_on(with.master.stop()).expect("the run stops");

    let began = Instant::now();
    let restored = saving();
    block_on(restored.master.wait()).expect("the run starts");
    let costs = Costs {
        slowdown: plain / saved,
        restore_s: began.elapsed().as_secs_f64(),
        longest_pause_ms: pauses.iter().copied().fold(0.0, f64::max),
        pause_ms: median(pauses),
        stored_bytes: report.checkpoints.map_or(0, |checkpoints| checkpoints.bytes),
    };
    Ok(Results {
        items,
        keys: restored.finish().keys,
        rate: [("brisa", saved)].into(),
        modes: [("brisa", [("with checkpoints", saved), ("without", plain)].into())].into(),
        checkpoints: Some(costs),
        ..Results::default()
    })
}
