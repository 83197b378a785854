//! A master's runs from first to last: each is started, checkpointed, and ended or replaced.

use std::sync::Arc;
use std::time::Duration;

use brisa_topology::Kind;
use ractor::{Actor, ActorCell, ActorRef};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use super::checkpointer::Checkpointer;
use super::drain::{Paused, drain, flush, until};
use super::ending::{close_sinks, outcome, save_last, suspend, wind_down, wind_down_saving};
use super::launcher::{Blueprint, Launcher, Prepared};
use super::supervisor::Supervisor;
use super::{Run, Stage, watchdog};
use crate::checkpoint::Manifest;
use crate::report::{Outcome, Report};
use crate::world;

/// How long the sinks get to clean up once another worker has been abandoned, or has failed to start.
const LAST_CHANCE: Duration = Duration::from_secs(1);

/// It is dropped if the run ends first.
pub(crate) type Reply = oneshot::Sender<Result<(), String>>;

pub(crate) enum Request {
    Checkpoint(Reply),
    Reload(Arc<Blueprint>, Reply),
}

pub(crate) struct Life {
    pub launcher: Arc<Launcher>,
    pub blueprint: Arc<Blueprint>,
    pub checkpointer: Checkpointer,
    pub requests: mpsc::UnboundedReceiver<Request>,
    pub current: watch::Sender<Arc<Run>>,
    pub data: Handle,
}

/// A reload whose run has yet to start, with what it takes to go back.
struct Trial {
    earlier: Arc<Blueprint>,
    saved: Arc<Manifest>,
    reply: Reply,
}

/// The actors of one run.
struct Tree<'a> {
    master: &'a ActorCell,
    supervisors: Vec<ActorRef<()>>,
}

impl Life {
    /// `stop` tells of a request to stop, whichever run it finds.
    pub async fn live(mut self, master: ActorCell, mut stop: watch::Receiver<bool>) -> Report {
        let mut trial = None;
        loop {
            let (run, is_saving) =
                (self.current.borrow().clone(), self.checkpointer.is_saving.clone());
            let mut tree = Tree { master: &master, supervisors: Vec::new() };
            let pass_on_stop = async {
                let _ = stop.wait_for(|stop| *stop).await;
                run.board.request_stop();
                std::future::pending().await
            };
            let reload = tokio::select! {
                biased;
                never = pass_on_stop => never,
                reload = self.see_through(&run, &mut tree, &mut trial) => reload,
                abandoned = watchdog::watch(&run, &is_saving) => {
                    run.board.fail(abandoned);
                    let _ = tokio::time::timeout(LAST_CHANCE, close_sinks(&run, Outcome::Failed)).await;
                    None
                }
            };
            let outcome = match (reload, trial.take()) {
                (Some((blueprint, mut saved, reply)), _) => {
                    // A stand-in has replayed into them.
                    if run.whole.catch_up.is_some() {
                        saved.discard(&self.launcher.discard);
                    }
                    tree.fell(&run).await;
                    let earlier = std::mem::replace(&mut self.blueprint, blueprint);
                    let own = Trial { earlier, saved: Arc::new(saved), reply };
                    match self.replace_run(&own.saved, run.whole.catch_up.is_none()).await {
                        Ok(()) => {
                            trial = Some(own);
                            Ok(())
                        }
                        Err(refusal) => self.go_back(own, refusal).await,
                    }
                }
                (None, Some(trial)) => {
                    tree.fell(&run).await;
                    self.go_back(
                        trial,
                        run.board.status().failure.unwrap_or_else(|| "its output is closed".into()),
                    )
                    .await
                }
                (None, None) => return conclude(&run).await,
            };
            if let Err(error) = outcome {
                run.board.fail(error);
                return conclude(&run).await;
            }
        }
    }

    async fn go_back(
        &mut self,
        Trial { earlier, saved, reply }: Trial,
        reason: String,
    ) -> Result<(), String> {
        self.blueprint = earlier;
        // What the failed run has written must be taken back.
        let saved = Arc::new(Manifest { is_last: false, ..Manifest::clone(&saved) });
        self.replace_run(&saved, false).await?;
        let _ = reply.send(Err(reason));
        Ok(())
    }

    /// A run that failed to start may have taken a checkpoint, so `saved` need not be the newest.
    async fn replace_run(&mut self, saved: &Arc<Manifest>, is_newest: bool) -> Result<(), String> {
        let (launcher, blueprint, saved) =
            (self.launcher.clone(), self.blueprint.clone(), saved.clone());
        let Prepared { run, inherits } =
            world::unblock(move || launcher.prepare(&blueprint, Some(&saved), true)).await?;
        self.checkpointer.inherit(if is_newest { &inherits } else { &[] });
        run.hatches.iter().for_each(|hatch| hatch.lift_bound(false));
        self.current.send_replace(run);
        Ok(())
    }

    /// Returns when the run is over, with what takes its place if anything does. If `trial` is still set
    /// then, the run has failed to start.
    async fn see_through(
        &mut self,
        run: &Run,
        tree: &mut Tree<'_>,
        trial: &mut Option<Trial>,
    ) -> Option<(Arc<Blueprint>, Manifest, Reply)> {
        if run.checkpoints.as_ref().is_some_and(|report| report.lock().was_completed) {
            return None;
        } else if !self.start(run, tree, trial.is_some()).await {
            let closing =
                close_sinks(run, if trial.is_some() { Outcome::Reloaded } else { outcome(run) });
            let _ = tokio::time::timeout(LAST_CHANCE, closing).await;
            return None;
        }
        trial.take().into_iter().for_each(|trial| _ = trial.reply.send(Ok(())));
        if let Some((blueprint, reply, paused)) = self.serve(run).await {
            suspend(run, paused).await;
            let saved = self.hand_over(run).await;
            close_sinks(run, if saved.is_some() { Outcome::Reloaded } else { outcome(run) }).await;
            return saved
                .filter(|_| !run.board.status().is_broken())
                .map(|saved| (blueprint, saved, reply));
        }
        match self.checkpointer.is_on() {
            true => wind_down_saving(run, &mut self.checkpointer).await,
            false => wind_down(run).await,
        }
        close_sinks(run, outcome(run)).await;
        if outcome(run) == Outcome::Completed {
            run.board.dead_letters.remove_if_stale();
            if run.whole.finite {
                self.checkpointer.note_completed(run).await;
            }
        }
        None
    }

    /// Gives whether the generators have been started, which is when the run has begun.
    async fn start(&mut self, run: &Run, tree: &mut Tree<'_>, is_trial: bool) -> bool {
        if let Err(error) = run.board.dead_letters.roll_back() {
            run.board.fail(error);
        }
        tree.grow(run, &self.data, |stage| stage.is_sink).await;
        if is_trial && !have_started(run, |stage| stage.is_sink).await {
            return false;
        }
        // A file's length is saved before the first write to it.
        if self.checkpointer.is_on() && !self.checkpointer.take(run, false).await {
            return false;
        }
        let is_processing = |stage: &Stage| stage.kind == Kind::Processing;
        tree.grow(run, &self.data, |stage| is_processing(stage) && !stage.is_sink).await;
        if is_trial && !have_started(run, is_processing).await {
            return false;
        }
        let_go(run, |name| run.stages.iter().all(|stage| stage.name != name)).await;
        tree.grow(run, &self.data, |stage| !is_processing(stage)).await;
        true
    }

    /// Takes checkpoints until the run is to end, or is drained for a reload.
    async fn serve<'a>(&mut self, run: &'a Run) -> Option<(Arc<Blueprint>, Reply, Paused<'a>)> {
        loop {
            let is_replaying = run.board.is_replaying();
            let request = tokio::select! {
                biased;
                _ = run.board.wait_for(|status| status.open_workers == 0 || status.is_ending_early()) => return None,
                () = until(|| !run.board.is_replaying()), if is_replaying => continue,
                Some(request) = self.requests.recv(), if !is_replaying => Some(request),
                () = self.checkpointer.due(run) => None,
            };
            let began = Instant::now();
            let paused = tokio::select! {
                biased;
                _ = run.board.wait_for(|status| status.is_ending_early()) => return None,
                paused = drain(run) => paused,
                () = until(|| run.stuck().is_some()) => {
                    let who = run.stuck().map_or("a worker".to_owned(), |slot| slot.place.to_string());
                    let reason = format!("{who} keeps retrying, so the topology cannot be drained");
                    match request {
                        Some(Request::Checkpoint(reply) | Request::Reload(_, reply)) => _ = reply.send(Err(reason)),
                        None => tracing::info!("no checkpoint is taken: {reason}"),
                    }
                    continue;
                }
            };
            let reply = match request {
                Some(Request::Reload(blueprint, reply)) => return Some((blueprint, reply, paused)),
                Some(Request::Checkpoint(reply)) => Some(reply),
                None => None,
            };
            let captured = self.checkpointer.capture(run, began).await?;
            drop(paused);
            if self.checkpointer.commit(run, captured).await {
                reply.into_iter().for_each(|reply| _ = reply.send(Ok(())));
            }
        }
    }

    /// All that a suspended run holds, for the next.
    async fn hand_over(&mut self, run: &Run) -> Option<Manifest> {
        let saved = if self.checkpointer.is_on() {
            save_last(run, &mut self.checkpointer, false).await;
            if run.board.status().is_broken() {
                return None;
            }
            self.checkpointer.load().await.map_err(|error| run.board.fail(error)).ok()?
        } else {
            self.checkpointer.capture(run, Instant::now()).await?.0
        };
        // Only in this process, since a later one may fall back to it from a damaged successor.
        Some(Manifest { is_last: true, ..saved })
    }
}

/// A worker answers a drain once it has started. One that keeps retrying counts as having failed, unless it has
/// an outbox.
async fn have_started(run: &Run, is_asked: impl Fn(&Stage) -> bool) -> bool {
    let stages = run.stages.iter().map(|stage| &**stage);
    tokio::select! {
        biased;
        () = flush(stages.filter(|stage| is_asked(stage) && stage.workers[0].slot.outbox.is_none())) => {}
        () = until(|| run.stuck().is_some() || run.is_congested()) => {}
    }
    if let Some(slot) = run.stuck() {
        run.board.fail(format!("{} keeps retrying as it starts", slot.place));
    }
    !run.board.status().is_broken()
}

/// Drops the lasting values of the stages that are gone, which may take a while.
async fn let_go(run: &Run, is_gone: impl Fn(&str) -> bool) {
    let gone = Vec::from_iter(run.whole.lasting.lock().extract_if(|(stage, _), _| is_gone(stage)));
    if !gone.is_empty() {
        world::unblock(|| drop(gone)).await;
    }
}

async fn conclude(run: &Run) -> Report {
    let_go(run, |_| true).await;
    run.hatches.iter().for_each(|hatch| hatch.close());
    Report { outcome: Some(outcome(run)), ..run.report() }
}

impl Tree<'_> {
    async fn grow(&mut self, run: &Run, data: &Handle, is_due: impl Fn(&Stage) -> bool) {
        for stage in run.stages.iter().filter(|stage| is_due(stage)) {
            let supervisor = Supervisor { stage: stage.clone(), data: data.clone() };
            match Actor::spawn_linked(None, supervisor, (), self.master.clone()).await {
                Ok((supervisor, _)) => self.supervisors.push(supervisor),
                Err(error) => {
                    run.board.fail(format!("cannot start stage `{}`: {error}", stage.name));
                    stage.units().for_each(|unit| unit.slot.inbox.close());
                }
            }
        }
    }

    /// Stops the actors and drops the workers' structs, which may hold what the next run's need.
    async fn fell(self, run: &Run) {
        for supervisor in self.supervisors {
            let _ = supervisor.stop_and_wait(None, None).await;
        }
        for unit in run.stages.iter().flat_map(|stage| stage.units()) {
            unit.slot.inbox.close();
            unit.task.abandon();
        }
    }
}
