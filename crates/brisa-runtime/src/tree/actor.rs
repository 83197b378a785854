//! A worker's actor: one life of the worker, from its start to its first panic.

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tracing::Instrument;

use super::Unit;
use crate::tasks::Failure;

pub(super) struct WorkerActor(pub Unit);

/// The one message. A mailbox dies with its actor, so all else goes through the slot's inbox.
pub(super) struct Work;

impl Actor for WorkerActor {
    type Msg = Work;
    type State = ();
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<Work>, (): ()) -> Result<(), ActorProcessingErr> {
        Ok(myself.cast(Work)?)
    }

    async fn handle(
        &self,
        _: ActorRef<Work>,
        _: Work,
        (): &mut (),
    ) -> Result<(), ActorProcessingErr> {
        let Unit { slot, task } = self.0.clone();
        let (span, blocking) = (slot.span.clone(), slot.blocking);
        let mut work = task.run();
        let metered = move |context: &mut std::task::Context| {
            slot.meter.holding_thread(|| work.as_mut().poll(context))
        };
        let work = std::future::poll_fn(metered).instrument(span);
        Err(Box::new(if blocking { on_own_thread(work).await? } else { work.await }))
    }
}

/// The thread can use the runtime's timers and sockets, but is none of its threads, so it may block.
async fn on_own_thread(
    work: impl Future<Output = Failure> + Send + 'static,
) -> Result<Failure, ActorProcessingErr> {
    let (mut report, reported) = oneshot::channel();
    let runtime = Handle::current();
    std::thread::Builder::new().name("brisa-blocking".into()).spawn(move || {
        let _entered = runtime.enter();
        pollster::block_on(async {
            tokio::select! {
                biased;
                () = report.closed() => {}
                failure = work => drop(report.send(failure)),
            }
        });
    })?;
    Ok(reported.await.map_err(|_| "its thread panicked")?)
}
