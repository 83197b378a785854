//! A stage's supervisor: it starts the stage's actors, and replaces those that panic.

use std::collections::HashMap;
use std::sync::Arc;

use ractor::{Actor, ActorId, ActorProcessingErr, ActorRef, ActorRuntime, SupervisionEvent};
use tokio::runtime::Handle;

use super::actor::WorkerActor;
use super::{Stage, Unit};
use crate::tasks::{Blame, Failure};

pub(super) struct Supervisor {
    pub stage: Arc<Stage>,
    /// Where the workers run. The supervisor itself stays on the control thread.
    pub data: Handle,
}

pub(super) struct Child {
    unit: Unit,
    /// Panics with no item handled between them.
    streak: usize,
    handled_at_last_panic: u64,
}

type Children = HashMap<ActorId, Child>;

impl Actor for Supervisor {
    type Msg = ();
    type State = Children;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<()>, (): ()) -> Result<Children, ActorProcessingErr> {
        Ok(Children::new())
    }

    async fn post_start(
        &self,
        myself: ActorRef<()>,
        children: &mut Children,
    ) -> Result<(), ActorProcessingErr> {
        self.stage.units().try_for_each(|unit| {
            self.spawn(
                &myself,
                children,
                Child { unit: unit.clone(), streak: 0, handled_at_last_panic: 0 },
            )
        })
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<()>,
        event: SupervisionEvent,
        children: &mut Children,
    ) -> Result<(), ActorProcessingErr> {
        let SupervisionEvent::ActorFailed(actor, error) = event else { return Ok(()) };
        let mut child = children.remove(&actor.get_id()).ok_or("an unknown actor failed")?;
        let slot = child.unit.slot.clone();
        // Anything else is a panic outside the worker's callbacks, such as in a key's `Hash`.
        let failure =
            error.downcast().map_or_else(|other| Failure::Fatal(other.to_string()), |own| *own);
        match failure {
            Failure::Panic { message, blame } => {
                let message = slot.place.whole.secrets.mask(message);
                *slot.meter.last_panic.lock() = Some(message.clone());
                let (whose, streak) = match blame {
                    Blame::Worker => (String::new(), child.count_panic()),
                    Blame::Key(key, streak) => {
                        (format!("the worker for the key {key} in "), streak)
                    }
                    Blame::SameItem => (String::new(), child.streak),
                };
                if streak < self.stage.restart_limit {
                    slot.meter.restarts.add(1);
                    tracing::info!(parent: &slot.span, "replacing {whose}{}: {message}", slot.place);
                    return self.spawn(&myself, children, child);
                }
                slot.board.fail(format!(
                    "{whose}{} reached its `restart.limit` of {streak}; it last {message}",
                    slot.place
                ));
            }
            Failure::Fatal(message) => slot.fail(message),
            Failure::OutputClosed => slot.board.output_closed(),
        }
        slot.inbox.close();
        child.unit.task.abandon();
        Ok(())
    }
}

impl Supervisor {
    fn spawn(
        &self,
        myself: &ActorRef<()>,
        children: &mut Children,
        child: Child,
    ) -> Result<(), ActorProcessingErr> {
        let _on_data_threads = self.data.enter();
        let worker = WorkerActor(child.unit.clone());
        // Not waiting for it to start keeps the supervisor free, even if every data thread is stuck.
        let (actor, _) = ActorRuntime::spawn_linked_instant(None, worker, (), myself.get_cell())?;
        children.insert(actor.get_id(), child);
        Ok(())
    }
}

impl Child {
    fn count_panic(&mut self) -> usize {
        let meter = &self.unit.slot.meter;
        let handled = meter.handled.get() + meter.other_successes.get();
        let progressed = std::mem::replace(&mut self.handled_at_last_panic, handled) != handled;
        self.streak = if progressed { 1 } else { self.streak + 1 };
        self.streak
    }
}
