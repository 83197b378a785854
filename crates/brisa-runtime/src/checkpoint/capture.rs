//! Takes what a drained run holds. This is the part of a checkpoint that processing waits for.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::future::join_all;
use tokio::runtime::Handle;

use super::{Log, Manifest, SavedStage, held};
use crate::api::Commit;
use crate::machine::Saving;
use crate::tasks::{Saved, Trouble, guard};
use crate::tree::{Run, Stage};
use crate::world;

/// The logs go on from those of `earlier`. Where that has none for a stage, all of its keys are saved.
pub(crate) async fn capture(
    run: &Run,
    earlier: &[SavedStage],
    data: &Handle,
    is_saving: &AtomicBool,
) -> Result<(Manifest, Commit), String> {
    let _nothing_leaves_an_outbox = run.board.capturing.lock().await;
    run.board
        .dead_letters
        .take_held()
        .into_iter()
        .for_each(|letters| run.post_dead_letters(letters));
    let tasks =
        run.stages.iter().map(|stage| join_all(stage.workers.iter().map(|unit| unit.task.save())));
    let tasks = join_all(tasks).await;
    // No sink is waited for from here on.
    is_saving.store(true, Relaxed);
    let each = run.stages.iter().zip(tasks).map(|(stage, tasks)| async move {
        let earlier = earlier.iter().find(|earlier| earlier.name == stage.name);
        let logs = earlier.map(|earlier| (earlier.state.clone(), earlier.held.clone()));
        let outcome = capture_stage(stage, tasks, logs.unwrap_or_default(), data).await;
        outcome.map_err(|error| format!("cannot save stage `{}`: {error}", stage.name))
    });
    let (mut stages, mut commit) = (Vec::new(), Commit::default());
    let outcomes = join_all(each).await;
    is_saving.store(false, Relaxed);
    for outcome in outcomes {
        let (stage, own) = outcome?;
        stages.push(stage);
        commit.join(own);
    }
    let manifest = Manifest {
        taken_at: world::now(),
        is_finite: run.whole.finite,
        is_last: false,
        is_completed: false,
        pledge: run.pledge.clone(),
        source_names: run.whole.source_names.lock().to_save(),
        dead_letters: run.board.dead_letters.checkpoint(&mut commit)?,
        stages,
    };
    Ok((manifest, commit))
}

async fn capture_stage(
    stage: &Stage,
    tasks: Vec<Saved>,
    (mut state, mut held): (Log, Log),
    data: &Handle,
) -> Result<(SavedStage, Commit), String> {
    let (mut workers, mut commit) = (Vec::new(), Commit::default());
    for outcome in tasks {
        let (worker, own) = outcome?;
        workers.push(worker);
        commit.join(own);
    }
    let changes = each_keeper(stage, data, |keeper| keeper.save_changes()).await?;
    let (keys, sweep) =
        (changes.iter().map(|changes| changes.keys).sum(), state.next_sweep(&changes));
    let swept = each_keeper(stage, data, move |keeper| keeper.save_sweep(sweep)).await?;
    state.extend(changes, sweep, swept);
    let held_items = guarded(|| held::save(stage, &mut held))?;
    let counts = stage.report();
    let saved = SavedStage {
        name: stage.name.clone(),
        layout: stage.layout.clone(),
        handled: counts.handled,
        emitted: counts.emitted,
        dead_letters: counts.dead_letters,
        workers,
        keys,
        state,
        held_items,
        held,
    };
    Ok((saved, commit))
}

/// Runs `save` for all of the stage's workers at once, on the data threads.
async fn each_keeper<T: Send + 'static>(
    stage: &Stage,
    data: &Handle,
    save: impl Fn(&mut dyn Saving) -> Result<T, String> + Copy + Send + 'static,
) -> Result<Vec<T>, String> {
    let running = stage.workers.iter().filter_map(|unit| unit.worker()).map(|task| {
        data.spawn(async move {
            let mut machine = task.machine().await;
            guarded(|| machine.saving().map(save).transpose())
        })
    });
    join_all(running)
        .await
        .into_iter()
        .filter_map(|outcome| outcome.unwrap_or_else(|error| Err(error.to_string())).transpose())
        .collect()
}

/// For work that runs a user's serde code.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    guard(|| Ok(work())).map_err(|panic: Trouble| format!("it {panic}"))?
}
