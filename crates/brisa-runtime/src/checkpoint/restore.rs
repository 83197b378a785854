//! Fills a run that is wired, and not yet started, from a checkpoint.

use std::thread;

use brisa_topology::{Graph, Kind};

use super::{SavedStage, SavedWorker, guarded, held};
use crate::define::{Build, Plan};
use crate::machine::{Restore, Share};
use crate::tree::{Run, Stage};

/// A log smaller than this is not worth more threads.
const LARGE_LOG: u64 = 1 << 20;
/// Each thread reads all keys to find its own, so more would gain little.
const MOST_THREADS: usize = 8;

/// Gives the stages whose logs are worth going on from, or a stage and what is wrong with it.
///
/// Endless input that has ended is tried again, unless this `is_reload`.
pub(crate) fn restore<'a>(
    run: &Run,
    graph: &Graph<Plan>,
    saved: &[Option<&'a SavedStage>],
    is_reload: bool,
) -> Result<Vec<&'a str>, (&'a str, String)> {
    let (mut ended, mut compact) = (Vec::<bool>::new(), Vec::new());
    for (index, ((stage, node), saved)) in
        run.stages.iter().zip(&graph.nodes).zip(saved).enumerate()
    {
        let is_generator = node.kind == Kind::Generating;
        let has_all_ended =
            saved.is_some_and(|saved| saved.workers.iter().all(|worker| worker.has_ended));
        let stays_ended = match is_generator {
            true => is_reload || !node.upstream.is_endless,
            false => graph.edges.iter().all(|edge| edge.to != index || ended[edge.from]),
        };
        ended.push(stays_ended && (has_all_ended || !is_generator));
        let Some(saved) = saved else { continue };
        let failed = |error| (&*saved.name, error);
        let meter = &stage.workers[0].slot.meter;
        meter.handled.add(saved.handled);
        meter.emitted.add(saved.emitted);
        meter.dead_letters.add(saved.dead_letters);
        for (unit, mut own) in stage.workers.iter().zip(deal(saved, stage.workers.len())) {
            own.has_ended = stays_ended && if is_generator { own.has_ended } else { has_all_ended };
            guarded(|| unit.task.restore(own)).map_err(failed)?;
        }
        if saved.held_items > 0 {
            guarded(|| held::restore(stage, saved)).map_err(failed)?;
        }
        if let Build::Worker(.., restore) = node.resolved.build {
            let live_bytes =
                restore_keys(stage, saved, restore, run.whole.threads).map_err(failed)?;
            // Each run sweeps from the start, so short ones would otherwise let a log grow for ever.
            compact.extend((saved.state.bytes() <= 2 * live_bytes).then_some(&*saved.name));
        }
    }
    Ok(compact)
}

/// One for each of so many workers, by index. Those that are gone leave their outboxes to the others.
fn deal(saved: &SavedStage, count: usize) -> Vec<SavedWorker> {
    let mut workers = saved.workers.clone();
    for (index, gone) in workers.split_off(count.min(workers.len())).into_iter().enumerate() {
        let heir = &mut workers[index % count];
        heir.outbox.extend(gone.outbox);
        heir.times.greatest = heir.times.greatest.max(gone.times.greatest);
    }
    workers.resize_with(count, SavedWorker::default);
    workers
}

fn restore_keys(
    stage: &Stage,
    saved: &SavedStage,
    restore: Restore,
    threads: usize,
) -> Result<u64, String> {
    let tasks = Vec::from_iter(stage.workers.iter().filter_map(|unit| unit.worker()));
    let mut machines = Vec::from_iter(tasks.iter().map(|task| task.unstarted_machine()));
    let threads = if saved.state.bytes() < LARGE_LOG { 1 } else { threads.min(MOST_THREADS) };
    let (log, each) = (&saved.state.newest_first(), machines.len().div_ceil(threads));
    let mut shares = machines.chunks_mut(each).enumerate().map(|(share, machines)| {
        let machines = machines.iter_mut().map(|machine| &mut ***machine).collect();
        move || guarded(|| restore(Share { machines, first: share * each, keys: saved.keys }, log))
    });
    thread::scope(|scope| {
        let own = shares.next().expect("a stage has a worker");
        let others = Vec::from_iter(shares.map(|share| scope.spawn(share)));
        let own = own();
        others.into_iter().map(|thread| thread.join().expect("it is guarded")).chain([own]).sum()
    })
}
