//! Runs life after life until one completes, and gathers what they leave.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{self, Handle};
use tokio::time::{Instant, sleep};

use super::disk::{Bug, Disk, Fault};
use super::workers::{PULSE, Row, registry, topology};
use super::{WORLD, World};
use crate::api::Time;
use crate::{Checkpoints, Master, MasterError, Outcome, Settings, world};

const MOST_LIVES: usize = 300;
/// The state is about 170 KB. Two checkpoints are kept while a third is written.
const MOST_STORED_BYTES: usize = 1_200_000;

#[derive(Clone, Copy)]
pub(super) enum Plan {
    /// With no checkpoints at all.
    Unbroken,
    /// One fault, at this step.
    At(u64, Fault),
    Random,
}

pub(super) struct Results {
    output: Vec<Row>,
    /// Each id's row once, less the pulses.
    published: Vec<Row>,
    pulses: BTreeMap<u32, u64>,
    dead_letters: Vec<String>,
    /// A checkpoint that had let rows out to the broker may have been lost.
    was_damaged: bool,
    pub steps: Vec<String>,
}

fn same<T: PartialEq + std::fmt::Debug>(what: &str, got: &[T], want: &[T]) -> Result<(), String> {
    match (0..got.len().max(want.len())).find(|&index| got.get(index) != want.get(index)) {
        None => Ok(()),
        Some(index) => {
            Err(format!("{what}: got {:?} where {:?} should be", got.get(index), want.get(index)))
        }
    }
}

impl Results {
    pub fn compare(&self, want: &Self) -> Result<(), String> {
        same("the file", &self.output, &want.output)?;
        same("the dead letters", &self.dead_letters, &want.dead_letters)?;
        let mut published = self.published.clone();
        if self.was_damaged {
            published.dedup();
        } else {
            same("the pulses", &Vec::from_iter(&self.pulses), &Vec::from_iter(&want.pulses))?;
        }
        same("the broker", &published, &want.published)
    }

    pub fn is_rich(&self) -> bool {
        let has_letter = |text| self.dead_letters.iter().any(|letter| letter.contains(text));
        "swfct".chars().all(|kind| self.output.iter().any(|row| row.0 == kind))
            && ["\"late", "ordered", "sums cannot", "chains cannot", "refused"]
                .into_iter()
                .all(has_letter)
    }
}

pub(super) fn simulate(seed: u64, plan: Plan, bug: Option<Bug>) -> Result<Results, String> {
    // Spare batches are kept by thread, and must not carry over from another seed.
    let lives = std::thread::spawn(move || all_lives(seed, plan, bug));
    lives.join().unwrap_or_else(|_| Err("it panicked".to_owned()))
}

fn all_lives(seed: u64, plan: Plan, bug: Option<Bug>) -> Result<Results, String> {
    let (disk, mut random) = (Disk::new(seed, bug), fastrand::Rng::with_seed(!seed));
    let folder = tempfile::tempdir().unwrap();
    let (dead_letters, mut now, mut was_damaged) =
        (folder.path().join("dead.jsonl"), Time::from_secs(1_000_000), false);
    let may_damage = matches!(plan, Plan::Random) && random.u8(..3) == 0;
    for life in 0..MOST_LIVES {
        let fault = match plan {
            Plan::At(step, fault) if life == 0 => Some((step, fault)),
            Plan::Random => {
                let fault = [Fault::Kill, Fault::PowerCut, Fault::PowerCut, Fault::Error]
                    [random.usize(..4)];
                Some((disk.lock().steps.len() as u64 + random.u64(..60), fault))
            }
            _ => None,
        };
        disk.lock().fault = fault;
        disk.lock().commits_in_this_life = 0;
        let runtime = runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        let has_completed = runtime.block_on(async {
            WORLD.set(Some(World { random: random.fork(), origin: (now, Instant::now()) }));
            let outcome = tokio::select! {
                biased;
                () = disk.crashed.notified() => Ok(false),
                outcome = one_life(&disk, plan, &dead_letters, &mut random) => outcome,
                () = sleep(Duration::from_secs(600)) => Err("it hangs".to_owned()),
            };
            now = world::now() + Duration::from_millis(random.u64(..100));
            outcome
        })?;
        drop(runtime);
        let mut contents = disk.lock();
        // Even a run that has completed may lose power just afterwards.
        if matches!(fault, Some((_, Fault::PowerCut)))
            || (matches!(plan, Plan::Random) && random.u8(..4) == 0)
        {
            contents.cut_power();
        }
        if has_completed {
            drop(contents);
            return gather(&disk, &dead_letters, was_damaged);
        } else if may_damage && contents.commits_in_this_life > 2 {
            contents.damage_the_newest();
            was_damaged = true;
        }
    }
    Err("it never completes".to_owned())
}

/// Gives whether it completed.
async fn one_life(
    disk: &Disk,
    plan: Plan,
    dead_letters: &Path,
    random: &mut fastrand::Rng,
) -> Result<bool, String> {
    let settings = Settings {
        threads: random.usize(1..4).try_into().unwrap(),
        dead_letters: Some(dead_letters.to_owned()),
        checkpoints: if let Plan::Unbroken = plan {
            Checkpoints::Off
        } else {
            Checkpoints::Storage(Arc::new(disk.clone()))
        },
        checkpoint_every: Duration::from_millis(random.u64(5..100)),
        ..Settings::default()
    };
    let (mut master, _) =
        Master::on_this_runtime(registry(disk), settings, Handle::current()).unwrap();
    let mut outcome = master.load_async(topology(random).into()).await;
    while outcome.is_ok() && matches!(plan, Plan::Random) {
        tokio::select! {
            biased;
            () = master.ended() => break,
            () = sleep(Duration::from_millis(random.u64(..200))) => {}
        }
        match random.u8(..5) {
            0 => return Ok(false),
            1 => master.request_stop(),
            _ => outcome = master.reload(topology(random)).await,
        }
        if outcome
            .as_ref()
            .is_err_and(|error| matches!(error, MasterError::Misuse(_)) || is_planned(error))
        {
            outcome = Ok(());
        }
    }
    let report = match outcome {
        Ok(()) => master.join().await,
        Err(error) => Err(error),
    };
    match report {
        Ok(report) => Ok(report.outcome == Some(Outcome::Completed)),
        Err(error) if is_planned(&error) => Ok(false),
        Err(error) => Err(error.to_string()),
    }
}

fn is_planned(error: &MasterError) -> bool {
    error.to_string().contains(&std::io::ErrorKind::StorageFull.to_string())
}

fn gather(disk: &Disk, dead_letters: &Path, was_damaged: bool) -> Result<Results, String> {
    let contents = disk.lock();
    if contents.most_bytes > MOST_STORED_BYTES {
        return Err(format!("storage grew to {} bytes", contents.most_bytes));
    }
    let (mut by_id, mut published, mut pulses) = (BTreeMap::new(), Vec::new(), BTreeMap::new());
    for (id, row) in &contents.published {
        match (by_id.insert(id, row), row) {
            (Some(other), _) if other != row => {
                return Err(format!("{other:?} and {row:?} have one id"));
            }
            (Some(_), _) => {}
            (None, (PULSE, key, _, sum)) => *pulses.entry(*key).or_default() += sum,
            (None, _) => published.push(*row),
        }
    }
    let letters = std::fs::read_to_string(dead_letters).unwrap_or_default();
    let (mut output, mut dead_letters) =
        (contents.output.clone(), Vec::from_iter(letters.lines().map(String::from)));
    output.sort();
    published.sort();
    dead_letters.sort();
    Ok(Results {
        output,
        published,
        pulses,
        dead_letters,
        was_damaged,
        steps: contents.steps.clone(),
    })
}
