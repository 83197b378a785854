//! The real runtime and its checkpoints, on one thread, with simulated storage, time and chance.
//!
//! A **life** is one process: it starts from whatever storage holds, and ends by a fault or by completing.
//! Whatever befalls the lives, the results must be those of one unbroken run. A seed decides everything, so
//! `BRISA_SEED=N cargo test -p brisa-runtime simulation` replays a failure.

mod disk;
mod lives;
mod workers;

use std::cell::RefCell;

use disk::{Bug, Fault};
use lives::{Plan, Results, simulate};
use tokio::time::Instant;

use crate::api::Time;

struct World {
    random: fastrand::Rng,
    /// The time at which this life's paused clock showed that instant.
    origin: (Time, Instant),
}

thread_local! {
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
}

pub(crate) fn now() -> Option<Time> {
    WORLD.with_borrow(|world| world.as_ref().map(|world| world.origin.0 + world.origin.1.elapsed()))
}

pub(crate) fn random() -> Option<u64> {
    WORLD.with_borrow_mut(|world| world.as_mut().map(|world| world.random.u64(..)))
}

fn unbroken() -> Results {
    simulate(0, Plan::Unbroken, None).expect("an unbroken run completes")
}

fn verdict(seed: u64, plan: Plan, bug: Option<Bug>, want: &Results) -> Result<Results, String> {
    simulate(seed, plan, bug).and_then(|got| got.compare(want).map(|()| got))
}

#[test]
fn any_series_of_faults_gives_the_unbroken_results() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds =
        number("BRISA_SEED").map_or(0..number("BRISA_SEEDS").unwrap_or(40), |seed| seed..seed + 1);
    let want = unbroken();
    assert!(want.is_rich(), "the workload leaves something untried");
    for seed in seeds {
        if let Err(error) = verdict(seed, Plan::Random, None, &want) {
            panic!("BRISA_SEED={seed}: {error}");
        }
    }
}

#[test]
fn a_fault_at_each_step_of_a_checkpoint_loses_nothing() {
    let (want, steps) =
        (unbroken(), simulate(1, Plan::At(u64::MAX, Fault::Kill), None).unwrap().steps);
    // The first checkpoints, the last ones, and the first that writes a segment and removes one.
    let middle =
        steps.iter().position(|step| step.contains("remove") && step.contains(".segment")).unwrap();
    let chosen = (0..12).chain(middle - 16..middle + 4).chain(steps.len() - 20..steps.len());
    for step in chosen {
        for fault in [Fault::Kill, Fault::PowerCut, Fault::Error] {
            if let Err(error) = verdict(1, Plan::At(step as u64, fault), None, &want) {
                panic!("{fault:?} at `{}`: {error}", steps[step]);
            }
        }
    }
}

#[test]
fn a_seed_replays_step_for_step() {
    let [first, second] = [(); 2].map(|()| simulate(7, Plan::Random, None).unwrap());
    assert_eq!(first.steps, second.steps);
    assert_ne!(first.steps, simulate(8, Plan::Random, None).unwrap().steps);
}

#[test]
fn planted_bugs_are_caught() {
    let want = unbroken();
    for bug in Bug::ALL {
        let is_caught = (0..40).any(|seed| verdict(seed, Plan::Random, Some(bug), &want).is_err());
        assert!(is_caught, "no seed notices {bug:?}");
    }
}
