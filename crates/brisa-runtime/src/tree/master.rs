//! The master actor: the root of the tree, and the one that outside commands go to.

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};

use super::Run;
use super::drain::drain;
use super::ending::conclude;
use super::supervisor::Supervisor;
use crate::report::Report;

pub(crate) struct MasterActor {
    pub data: Handle,
    /// Set once, when the run has ended.
    pub final_report: watch::Sender<Option<Report>>,
}

pub(crate) enum Command {
    Start(Arc<Run>),
    /// Reply when all that is in flight has been handled.
    Drain(oneshot::Sender<()>),
    Stop,
    /// Nobody holds the master any more: stop, and then exit.
    Release,
}

impl Actor for MasterActor {
    type Msg = Command;
    type State = Option<Arc<Run>>;
    type Arguments = ();

    async fn pre_start(
        &self,
        _: ActorRef<Command>,
        (): (),
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(None)
    }

    /// Whatever takes time is spawned, so that the next command never waits behind it.
    async fn handle(
        &self,
        myself: ActorRef<Command>,
        command: Command,
        running: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        match (command, running.clone()) {
            (Command::Start(run), _) => {
                for stage in &run.stages {
                    let supervisor = Supervisor { stage: stage.clone(), data: self.data.clone() };
                    Actor::spawn_linked(None, supervisor, (), myself.get_cell()).await?;
                }
                *running = Some(run.clone());
                let final_report = self.final_report.clone();
                tokio::spawn(async move { final_report.send_replace(Some(conclude(&run).await)) });
            }
            (Command::Drain(done), Some(run)) => {
                tokio::spawn(async move {
                    let _paused = drain(&run).await;
                    let _ = done.send(());
                });
            }
            (Command::Stop, Some(run)) => run.board.request_stop(),
            (Command::Release, Some(run)) => {
                run.board.request_stop();
                let mut final_report = self.final_report.subscribe();
                tokio::spawn(async move {
                    let _ = final_report.wait_for(Option::is_some).await;
                    myself.stop(None);
                });
            }
            (Command::Release, None) => myself.stop(None),
            (Command::Drain(_) | Command::Stop, None) => {}
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Command>,
        event: SupervisionEvent,
        running: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        if let (SupervisionEvent::ActorFailed(_, error), Some(run)) = (event, running) {
            run.board.fail(format!("a stage's supervisor failed: {error}"));
        }
        Ok(())
    }
}
