//! The one drain: pause the generators, then empty the stages in the order that items flow.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::{MutexGuard, oneshot};

use super::{Pause, Run, Stage, Unit};
use crate::flow::Message;

/// While this lives no item is in flight, and no generator or clock timer runs.
pub(super) struct Paused<'a> {
    run: &'a Run,
    _turn: MutexGuard<'a, ()>,
}

pub(super) async fn drain(run: &Run) -> Paused<'_> {
    let paused = Paused { run, _turn: run.draining.lock().await };
    run.board.set_pause(Pause::Generators);
    // A full outbox takes more now.
    run.slots().filter(|slot| slot.outbox.is_some()).for_each(|slot| slot.inbox.bell.ring());
    // The embedding program may be waiting for this drain rather than reading.
    run.hatches.iter().for_each(|hatch| hatch.lift_bound(true));
    join_all(run.hatches.iter().map(|hatch| hatch.sent_items_taken())).await;
    run.board.set_pause(Pause::Everything);
    paused.flush().await;
    paused
}

impl Paused<'_> {
    /// Returns when every stage has handled what the stages before it had sent.
    pub async fn flush(&self) {
        flush(self.run.stages.iter().map(|stage| &**stage)).await;
    }
}

pub(super) async fn flush(stages: impl Iterator<Item = &Stage>) {
    for stage in stages {
        ask_each(&stage.combiners, Message::Flush).await;
        ask_each(&stage.workers, Message::Flush).await;
    }
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        self.run.hatches.iter().for_each(|hatch| hatch.lift_bound(false));
        self.run.board.set_pause(Pause::Nothing);
        self.run.slots().for_each(|slot| slot.inbox.bell.ring());
    }
}

/// A worker that has failed for good drops the question, which counts as its answer. So does a generator
/// that blocks in a call, which sends nothing until the drain is over.
pub(super) async fn ask_each(units: &[Unit], question: impl Fn(oneshot::Sender<()>) -> Message) {
    let answers = units.iter().map(|Unit { slot, .. }| {
        let (done, answer) = oneshot::channel();
        slot.inbox.send(question(done));
        async move {
            tokio::select! {
                biased;
                _ = answer => {}
                () = until(|| slot.meter.is_in_blocking_call.load(SeqCst)), if slot.blocking => {}
            }
        }
    });
    join_all(answers).await;
}

/// For what is rare, or not urgent enough to be worth a waker.
pub(super) async fn until(condition: impl Fn() -> bool) {
    loop {
        tokio::time::sleep(Duration::from_millis(10)).await;
        if condition() {
            return;
        }
    }
}
