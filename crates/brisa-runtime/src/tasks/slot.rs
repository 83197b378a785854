//! A worker's fixed address, which its senders keep while actors come and go.

use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Meter, Outbox, SavedTimes};
use crate::api::{Place, Time};
use crate::checkpoint::SavedWorker;
use crate::dead_letters::Letter;
use crate::flow::{Audit, Inbox, Sorter, Work};
use crate::tree::{Board, Pause};

pub(crate) struct Slot {
    pub place: Place,
    pub inbox: Inbox,
    pub meter: Meter,
    pub audit: Arc<Audit>,
    pub board: Arc<Board>,
    pub span: tracing::Span,
    /// For an `ordered` stage.
    pub sorter: Option<Mutex<Sorter>>,
    /// For a sink that declares one, in a run with checkpoints.
    pub outbox: Option<Outbox>,
    /// The watermark that its stage had reached before a restore.
    pub first_watermark: Time,
    /// A companion's generator, whose targets count it as no sender.
    pub is_aside: bool,
    /// Whether it runs on a thread of its own.
    pub blocking: bool,
    /// How many of its stage's workers compete for each thread. It is at least 1.
    pub crowding: f64,
    /// The step of a drain at which it rests.
    pub pauses_at: Pause,
}

impl Slot {
    /// Fails the run in this worker's name.
    pub fn fail(&self, reason: impl std::fmt::Display) {
        self.board.fail(format!("{}: {}", self.place, self.place.whole.secrets.mask(&reason)));
    }

    /// Whether a drain keeps it from generating, or from firing clock timers.
    pub fn is_paused(&self) -> bool {
        self.board.has_paused(self.pauses_at)
    }

    /// Records that lack a column would give wrong results, so they fail the run and go no further.
    pub fn admits(&self, work: &Work) -> bool {
        let verdict = if work.input == 0 { self.audit.inspect(&*work.batch) } else { Ok(()) };
        verdict
            .map_err(|reason| self.board.fail(format!("stage `{}`: {reason}", self.place.stage())))
            .is_ok()
    }

    /// If the letter cannot be written, the run fails rather than lose the item in silence.
    pub fn dead_letter(&self, letter: Letter) {
        self.meter.dead_letters.add(1);
        let file = &self.board.dead_letters;
        if let Err(error) = self.span.in_scope(|| file.write(&self.place, &letter)) {
            self.board.fail(file.failure(error));
        }
    }

    /// A drain does not wait for a generator that blocks in a call, so what follows that must wait for the
    /// drain. The generator's task is not polled until that is over.
    pub async fn blocking_generator_may_send(&self) {
        let is_held = || self.blocking && self.is_paused();
        std::future::poll_fn(|_| if is_held() { Poll::Pending } else { Poll::Ready(()) }).await;
    }

    /// Whether it has been retrying for a while, and still is.
    pub fn is_stuck(&self) -> bool {
        self.meter.stuck_until.lock().is_some_and(|until| Instant::now() < until)
    }

    /// What a checkpoint holds of a task that keeps no watermark but its sorter's.
    pub fn saved(&self) -> SavedWorker {
        let watermark = self.sorter.as_ref().map_or(Time::MIN, |sorter| sorter.lock().watermark());
        SavedWorker { times: SavedTimes::at(watermark), ..SavedWorker::default() }
    }
}
