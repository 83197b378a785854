//! The master actor: the root of the tree, and the one that outside commands go to.

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::{oneshot, watch};

use super::drain::drain;
use super::{Life, Run};
use crate::report::Report;

pub(crate) struct MasterActor {
    /// Set once, when the last run has ended.
    pub final_report: watch::Sender<Option<Report>>,
    pub stop: watch::Sender<bool>,
}

pub(crate) enum Command {
    Start(Box<Life>),
    /// Reply when all that is in flight has been handled. It gives up once nobody waits for that.
    Drain(Arc<Run>, oneshot::Sender<()>),
    Stop,
    /// Nobody holds the master any more: stop, and then exit.
    Release,
}

impl Actor for MasterActor {
    type Msg = Command;
    type State = Option<watch::Receiver<Arc<Run>>>;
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
        current: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        match command {
            Command::Start(life) => {
                *current = Some(life.current.subscribe());
                let (living, final_report) = (
                    life.live(myself.get_cell(), self.stop.subscribe()),
                    self.final_report.clone(),
                );
                tokio::spawn(async move { final_report.send_replace(Some(living.await)) });
            }
            Command::Drain(run, mut done) => {
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        _paused = drain(&run) => { let _ = done.send(()); }
                        () = done.closed() => {}
                    }
                });
            }
            Command::Stop => _ = self.stop.send_replace(current.is_some()),
            Command::Release if current.is_none() => myself.stop(None),
            Command::Release => {
                self.stop.send_replace(true);
                let mut final_report = self.final_report.subscribe();
                tokio::spawn(async move {
                    let _ = final_report.wait_for(Option::is_some).await;
                    myself.stop(None);
                });
            }
        }
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Command>,
        event: SupervisionEvent,
        current: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        if let (SupervisionEvent::ActorFailed(_, error), Some(run)) = (event, current) {
            run.borrow().board.fail(format!("a stage's supervisor failed: {error}"));
        }
        Ok(())
    }
}
