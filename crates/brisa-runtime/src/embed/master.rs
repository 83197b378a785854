//! The handle by which a program runs a topology.

use std::any::{Any, type_name};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use brisa_topology::{Graph, Topology};
use ractor::{ActorRef, ActorRuntime};
use tokio::runtime;
use tokio::sync::{oneshot, watch};

use super::{Embedding, MasterError, Settings};
use crate::api::{Key, NoKey, State};
use crate::dead_letters::DeadLetters;
use crate::define::{Plan, Registry};
use crate::machine::{Machine, States};
use crate::report::Report;
use crate::tasks::{WorkerTask, hush_guarded_panics};
use crate::tree::{Board, Command, MasterActor, Run, wire};

/// Runs one topology on threads of its own, so that it neither needs nor disturbs the caller's
/// runtime. A process can hold any number of masters.
///
/// Dropping it stops the run in the background. [`stop`](Self::stop) and [`join`](Self::join) wait.
pub struct Master {
    actor: ActorRef<Command>,
    registry: Registry,
    settings: Settings,
    run: Option<Arc<Run>>,
    final_report: watch::Receiver<Option<Report>>,
    /// Closes when the master's threads are done.
    exited: Option<oneshot::Receiver<()>>,
}

/// How long the data threads get to exit. Only one that was abandoned takes that long.
const THREAD_EXIT: Duration = Duration::from_secs(1);

impl Master {
    /// Starts a master that has no topology yet.
    pub fn start(registry: Registry) -> io::Result<Self> {
        Self::start_with(registry, Settings::default())
    }

    /// [`start`](Self::start), with other settings than the defaults.
    pub fn start_with(registry: Registry, settings: Settings) -> io::Result<Self> {
        hush_guarded_panics();
        let control = runtime::Builder::new_current_thread().enable_time().build()?;
        let mut data = runtime::Builder::new_multi_thread();
        let data = data
            .worker_threads(settings.threads.get())
            .thread_name("brisa-data")
            .enable_all()
            .build()?;
        let (publish, final_report) = watch::channel(None);
        let master = MasterActor { data: data.handle().clone(), final_report: publish };
        let (actor, started) = {
            let _on_control_thread = control.enter();
            ActorRuntime::spawn_instant(None, master, ()).map_err(io::Error::other)?
        };
        let (exit, exited) = oneshot::channel::<()>();
        thread::Builder::new().name("brisa-control".into()).spawn(move || {
            if let Ok(Ok(running)) = control.block_on(started) {
                let _ = control.block_on(running);
            }
            drop(control);
            data.shutdown_timeout(THREAD_EXIT);
            drop(exit);
        })?;
        Ok(Self { actor, registry, settings, run: None, final_report, exited: Some(exited) })
    }

    /// Checks a [`Topology`] or an [`Embedding`], and starts it. If it is refused, the master stays
    /// empty and can be given another.
    pub fn load(&mut self, topology: impl Into<Embedding>) -> Result<(), MasterError> {
        if self.run.is_some() {
            return Err(MasterError::Misuse("this master already has a topology".into()));
        }
        let Embedding { topology, workers, taps, .. } = topology.into();
        let registry = workers
            .into_iter()
            .fold(self.registry.clone(), |all, (name, one)| all.with(&name, one));
        let graph = registry.plan(&topology).map_err(MasterError::Refused)?;
        let finite = graph.nodes.iter().all(|node| !node.upstream.is_endless);
        let board = Arc::new(Board::new(self.dead_letters(&topology, &graph, finite)?));
        let stages = wire(&graph, &board, self.settings.threads.get(), finite);
        let run = Arc::new(Run {
            stages: stages.into_iter().map(Arc::new).collect(),
            board,
            taps,
            finite,
            shutdown_deadline: self.settings.shutdown_deadline,
            began: Instant::now(),
            draining: tokio::sync::Mutex::default(),
        });
        self.command(Command::Start(run.clone()));
        self.run = Some(run);
        Ok(())
    }

    fn dead_letters(
        &self,
        topology: &Topology,
        graph: &Graph<Plan>,
        finite: bool,
    ) -> Result<DeadLetters, MasterError> {
        let beside = || topology.path().map(|path| path.with_extension("dead.jsonl"));
        let own = self.settings.dead_letters.clone().or_else(beside);
        // The last resort may be another master's too, so it is only ever added to.
        let replace = finite && own.is_some();
        let path = own.unwrap_or_else(|| "brisa.dead.jsonl".into());
        match graph.user_of(&path, topology) {
            None => Ok(DeadLetters::new(path, replace)),
            Some(user) => Err(MasterError::Misuse(format!(
                "dead letters would go to {}, which is {user}; name another file for them",
                path.display()
            ))),
        }
    }

    /// Returns when every item sent so far has been handled by every stage that it reaches, and the
    /// sinks have flushed. Generators pause meanwhile.
    pub async fn wait(&self) -> Result<(), MasterError> {
        let run = self.running()?;
        let (done, drained) = oneshot::channel();
        self.command(Command::Drain(done));
        tokio::select! {
            _ = drained => {}
            () = self.ended() => {}
        }
        succeeded(run.report()).map(drop)
    }

    /// A copy of one key's state, if the key is live. It does not wait for queued items.
    pub async fn state<K: Key, S: State + Clone>(
        &self,
        stage: &str,
        key: &K,
    ) -> Result<Option<S>, MasterError> {
        Ok(self.states(stage, key).await?.pop())
    }

    /// A copy of each worker's state, by index, in a stage whose key is [`NoKey`].
    pub async fn worker_states<S: State + Clone>(
        &self,
        stage: &str,
    ) -> Result<Vec<S>, MasterError> {
        self.states(stage, &NoKey).await
    }

    async fn states<K, S>(&self, name: &str, key: &K) -> Result<Vec<S>, MasterError>
    where
        K: Eq + std::hash::Hash + 'static,
        S: State + Clone,
    {
        let look = |machine: &dyn Machine| {
            Some(machine.states().downcast_ref::<States<K, S>>()?.get(key).cloned())
        };
        let found: Option<Vec<_>> = self.inspect(name, look).await?.into_iter().collect();
        found.map(|found| found.into_iter().flatten().collect()).ok_or_else(|| {
            let (state, key) = (type_name::<S>(), type_name::<K>());
            MasterError::Misuse(format!("stage `{name}` keeps no `{state}` by `{key}`"))
        })
    }

    /// How many keys the workers of a stage hold state for.
    pub async fn live_keys(&self, stage: &str) -> Result<usize, MasterError> {
        Ok(self.inspect(stage, |machine| machine.live_keys()).await?.into_iter().sum())
    }

    async fn inspect<T>(
        &self,
        name: &str,
        look: impl Fn(&dyn Machine) -> T,
    ) -> Result<Vec<T>, MasterError> {
        let stage = self.running()?.stages.iter().find(|stage| stage.name == name);
        let stage =
            stage.ok_or_else(|| MasterError::Misuse(format!("there is no stage `{name}`")))?;
        let mut found = Vec::new();
        for unit in &stage.workers {
            let task: Option<&WorkerTask> = (&*unit.task as &dyn Any).downcast_ref();
            let task =
                task.ok_or_else(|| MasterError::Misuse(format!("stage `{name}` keeps no state")))?;
            found.push(task.inspect(&look).await);
        }
        Ok(found)
    }

    /// The counts so far.
    pub fn report(&self) -> Report {
        let ended = self.final_report.borrow().clone();
        ended.or_else(|| self.run.as_ref().map(|run| run.report())).unwrap_or_default()
    }

    /// Begins to stop: the generators end, and all that is in flight is handled.
    pub fn request_stop(&self) {
        self.command(Command::Stop);
    }

    /// Returns when the run has ended, for whatever reason. State can still be read then.
    pub async fn ended(&self) {
        if self.run.is_some() {
            let _ = self.final_report.clone().wait_for(Option::is_some).await;
        }
    }

    /// Stops the run, and waits for it to end.
    pub async fn stop(self) -> Result<Report, MasterError> {
        self.request_stop();
        self.join().await
    }

    /// Waits for the run to end, and for the master's threads to exit.
    pub async fn join(mut self) -> Result<Report, MasterError> {
        self.ended().await;
        let mut report = self.report();
        if self.run.is_some() && report.outcome.is_none() {
            report.failure.get_or_insert_with(|| "the master actor failed".into());
        }
        let exited = self.exited.take().expect("only `join` takes it");
        drop(self);
        let _ = exited.await;
        succeeded(report)
    }

    fn running(&self) -> Result<&Run, MasterError> {
        self.run.as_deref().ok_or_else(|| MasterError::Misuse("this master has no topology".into()))
    }

    /// If the actor is gone, so is the sender of the final report, which is how callers find out.
    fn command(&self, command: Command) {
        let _ = self.actor.cast(command);
    }
}

impl Drop for Master {
    fn drop(&mut self) {
        // Letting go first leaves the freeing of all state to the master's own threads.
        self.run = None;
        self.command(Command::Release);
    }
}

fn succeeded(report: Report) -> Result<Report, MasterError> {
    match report.failure {
        Some(_) => Err(MasterError::Failed(Box::new(report))),
        None => Ok(report),
    }
}
