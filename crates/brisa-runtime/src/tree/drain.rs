//! The one drain: pause the generators, then empty the stages in the order that items flow.

use futures_util::future::join_all;
use tokio::sync::{MutexGuard, oneshot};

use super::{Pause, Run, Unit};
use crate::flow::Message;

/// While this lives no item is in flight, and no generator or clock timer runs.
pub(super) struct Paused<'a> {
    run: &'a Run,
    _turn: MutexGuard<'a, ()>,
}

pub(super) async fn drain(run: &Run) -> Paused<'_> {
    let paused = Paused { run, _turn: run.draining.lock().await };
    run.board.set_pause(Pause::Generators);
    // The embedding program may be waiting for this drain rather than reading.
    run.taps.iter().for_each(|tap| tap.lift_bound(true));
    join_all(run.taps.iter().map(|tap| tap.sent_items_taken())).await;
    run.board.set_pause(Pause::Everything);
    paused.flush().await;
    paused
}

impl Paused<'_> {
    /// Returns when every stage has handled what the stages before it had sent.
    pub async fn flush(&self) {
        for stage in &self.run.stages {
            ask_each(&stage.combiners, Message::Flush).await;
            ask_each(&stage.workers, Message::Flush).await;
        }
    }
}

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        self.run.taps.iter().for_each(|tap| tap.lift_bound(false));
        self.run.board.set_pause(Pause::Nothing);
        self.run.slots().for_each(|slot| slot.inbox.bell.ring());
    }
}

/// A worker that has failed for good drops the question, which counts as its answer.
pub(super) async fn ask_each<'a>(
    units: impl IntoIterator<Item = &'a Unit>,
    question: impl Fn(oneshot::Sender<()>) -> Message,
) {
    let ask = |unit: &Unit| {
        let (done, answer) = oneshot::channel();
        unit.slot.inbox.send(question(done));
        answer
    };
    join_all(units.into_iter().map(ask)).await;
}
