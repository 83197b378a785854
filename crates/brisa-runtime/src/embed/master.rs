//! The handle by which a program runs a topology.

use std::any::type_name;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use brisa_topology::Topology;
use ractor::{ActorRef, ActorRuntime};
use tokio::runtime::{self, Handle};
use tokio::sync::{mpsc, oneshot, watch};

use super::embedding::End;
use super::loading::FirstRun;
use super::{Embedding, MasterError, Settings, loading};
use crate::api::{Key, NoKey, State};
use crate::define::Registry;
use crate::machine::{Machine, States};
use crate::monitor::Monitor;
use crate::report::Report;
use crate::tasks::hush_guarded_panics;
use crate::tree::{Command, Life, MasterActor, Reply, Request, Run};

/// Runs one topology on threads of its own, so that it neither needs nor disturbs the caller's
/// runtime. A process can hold any number of masters.
///
/// Dropping it stops the run in the background. [`stop`](Self::stop) and [`join`](Self::join) wait.
pub struct Master {
    actor: ActorRef<Command>,
    registry: Registry,
    settings: Settings,
    data: Handle,
    loaded: Option<Loaded>,
    final_report: watch::Receiver<Option<Report>>,
    /// Closes when the master's threads are done.
    exited: Option<oneshot::Receiver<()>>,
}

struct Loaded {
    /// A reload replaces it.
    run: watch::Receiver<Arc<Run>>,
    requests: mpsc::UnboundedSender<Request>,
    ends: Vec<End>,
    /// With the workers of those.
    registry: Registry,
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
        let control = runtime::Builder::new_current_thread().enable_time().build()?;
        let mut data = runtime::Builder::new_multi_thread();
        let data = data
            .worker_threads(settings.threads.get())
            .thread_name("brisa-data")
            .enable_all()
            .build()?;
        let (mut master, serving) = {
            let _on_control_thread = control.enter();
            Self::on_this_runtime(registry, settings, data.handle().clone())?
        };
        let (exit, exited) = oneshot::channel::<()>();
        master.exited = Some(exited);
        thread::Builder::new().name("brisa-control".into()).spawn(move || {
            control.block_on(serving);
            drop(control);
            data.shutdown_timeout(THREAD_EXIT);
            drop(exit);
        })?;
        Ok(master)
    }

    /// Gives a future too, which is done when the master's actor has exited.
    pub(crate) fn on_this_runtime(
        registry: Registry,
        settings: Settings,
        data: Handle,
    ) -> io::Result<(Self, impl Future<Output = ()> + use<>)> {
        hush_guarded_panics();
        let (publish, final_report) = watch::channel(None);
        let master = MasterActor { final_report: publish, stop: watch::Sender::default() };
        let (actor, started) =
            ActorRuntime::spawn_instant(None, master, ()).map_err(io::Error::other)?;
        let serving = async {
            if let Ok(Ok(running)) = started.await {
                let _ = running.await;
            }
        };
        Ok((
            Self { actor, registry, settings, data, loaded: None, final_report, exited: None },
            serving,
        ))
    }

    /// Checks a [`Topology`] or an [`Embedding`], restores its last checkpoint, and starts it. If it is
    /// refused, the master stays empty and can be given another.
    pub fn load(&mut self, topology: impl Into<Embedding>) -> Result<(), MasterError> {
        let data = self.data.clone();
        let _for_the_storage = data.enter();
        // Within a task, tokio's budget would run out and wait for a yield that never comes.
        pollster::block_on(tokio::task::unconstrained(self.load_async(topology.into())))
    }

    pub(crate) async fn load_async(&mut self, embedding: Embedding) -> Result<(), MasterError> {
        if self.loaded.is_some() {
            return Err(MasterError::Misuse("this master already has a topology".into()));
        }
        let Embedding { topology, workers, hatches, ends, .. } = embedding;
        let registry = workers
            .into_iter()
            .fold(self.registry.clone(), |all, (name, one)| all.with(&name, one));
        let check = |topology| loading::check(&registry, topology, &ends, &self.settings);
        let blueprint = check(topology.clone())?;
        let FirstRun { launcher, checkpointer, run, stand_in } =
            loading::first_run((&topology, &blueprint), check, hatches, &self.settings, &self.data)
                .await?;
        let ((current, run), (sender, requests)) = (watch::channel(run), mpsc::unbounded_channel());
        let (launcher, mut blueprint, data) =
            (Arc::new(launcher), Arc::new(blueprint), self.data.clone());
        if let Some(stand_in) = stand_in {
            let ((reply, outcome), run) = (oneshot::channel(), run.clone());
            let _ = sender
                .send(Request::Reload(std::mem::replace(&mut blueprint, stand_in.into()), reply));
            data.spawn(async move {
                if let Ok(Err(reason)) = outcome.await {
                    run.borrow().board.fail(reason);
                }
            });
        }
        self.command(Command::Start(Box::new(Life {
            launcher,
            blueprint,
            checkpointer,
            requests,
            current,
            data,
        })));
        self.loaded = Some(Loaded { run, requests: sender, ends, registry });
        Ok(())
    }

    /// Replaces the running topology, and keeps state, positions, senders and receivers. If the new one is
    /// refused, does not fit the state or fails to start, the old one goes on.
    pub async fn reload(&self, topology: Topology) -> Result<(), MasterError> {
        let Loaded { ends, registry, .. } = self.loaded()?;
        let blueprint = Arc::new(loading::check(registry, topology, ends, &self.settings)?);
        self.request(|reply| Request::Reload(blueprint, reply)).await
    }

    /// Takes a checkpoint now. Once this returns, every item sent so far counts after a crash too.
    pub async fn checkpoint(&self) -> Result<(), MasterError> {
        if self.running()?.checkpoints.is_none() {
            return Err(MasterError::Misuse(
                "this master takes no checkpoints; see `Settings::checkpoints`".into(),
            ));
        }
        self.request(Request::Checkpoint).await
    }

    async fn request(&self, request: impl FnOnce(Reply) -> Request) -> Result<(), MasterError> {
        let (reply, answer) = oneshot::channel();
        let _ = self.loaded()?.requests.send(request(reply));
        if let Ok(answer) = answer.await {
            return answer.map_err(MasterError::Declined);
        }
        self.ended().await;
        succeeded(self.report()).and(Err(MasterError::Misuse("the run has ended".into())))
    }

    /// Returns when every item sent so far has been handled by every stage that it reaches, and the
    /// sinks have flushed or put it in their outboxes. Generators pause meanwhile.
    pub async fn wait(&self) -> Result<(), MasterError> {
        let mut current = self.loaded()?.run.clone();
        loop {
            let (done, drained) = oneshot::channel();
            self.command(Command::Drain(current.borrow_and_update().clone(), done));
            tokio::select! {
                biased;
                Ok(()) = current.changed() => continue,
                _ = drained => {}
                () = self.ended() => {}
            }
            return succeeded(self.report()).map(drop);
        }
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
        let run = self.running()?;
        let stage = run.stages.iter().find(|stage| stage.name == name);
        let stage =
            stage.ok_or_else(|| MasterError::Misuse(format!("there is no stage `{name}`")))?;
        let mut found = Vec::new();
        for unit in &stage.workers {
            let task = unit
                .worker()
                .ok_or_else(|| MasterError::Misuse(format!("stage `{name}` keeps no state")))?;
            found.push(look(&**task.machine().await));
        }
        Ok(found)
    }

    /// A handle for watching the run from any task, across reloads.
    pub fn monitor(&self) -> Result<Monitor, MasterError> {
        Ok(Monitor::new(self.loaded()?.run.clone()))
    }

    /// The counts so far.
    pub fn report(&self) -> Report {
        let ended = self.final_report.borrow().clone();
        ended.or_else(|| self.running().ok().map(|run| run.report())).unwrap_or_default()
    }

    /// Begins to stop: the generators do, and all that is in flight is handled. Then the state is saved if
    /// there are checkpoints, and finished if not.
    pub fn request_stop(&self) {
        self.command(Command::Stop);
    }

    /// Returns when the run has ended, for whatever reason. State can still be read then.
    pub async fn ended(&self) {
        if self.loaded.is_some() {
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
        if self.loaded.is_some() && report.outcome.is_none() {
            report.failure.get_or_insert_with(|| "the master actor failed".into());
        }
        let exited = self.exited.take();
        drop(self);
        if let Some(exited) = exited {
            let _ = exited.await;
        }
        succeeded(report)
    }

    fn loaded(&self) -> Result<&Loaded, MasterError> {
        self.loaded
            .as_ref()
            .ok_or_else(|| MasterError::Misuse("this master has no topology".into()))
    }

    fn running(&self) -> Result<Arc<Run>, MasterError> {
        Ok(self.loaded()?.run.borrow().clone())
    }

    /// If the actor is gone, so is the sender of the final report, which is how callers find out.
    fn command(&self, command: Command) {
        let _ = self.actor.cast(command);
    }
}

impl Drop for Master {
    fn drop(&mut self) {
        // Letting go first leaves the freeing of all state to the master's own threads.
        self.loaded = None;
        self.command(Command::Release);
    }
}

fn succeeded(report: Report) -> Result<Report, MasterError> {
    match report.failure {
        Some(_) => Err(MasterError::Failed(Box::new(report))),
        None => Ok(report),
    }
}
