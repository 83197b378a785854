//! A worker's fixed address, which its senders keep while actors come and go.

use std::sync::Arc;

use super::Meter;
use crate::api::Place;
use crate::dead_letters::Letter;
use crate::define::Port;
use crate::flow::{Audit, Inbox, Work};
use crate::tree::{Board, Pause};

pub(crate) struct Slot {
    pub place: Place,
    pub inbox: Inbox,
    pub meter: Meter,
    pub audit: Arc<Audit>,
    pub board: Arc<Board>,
    pub span: tracing::Span,
    /// For an `ordered` stage, the types of its inputs.
    pub ordered: Option<Arc<[Box<dyn Port>]>>,
    /// Whether it runs on a thread of its own.
    pub blocking: bool,
    /// How many of its stage's workers compete for each thread. It is at least 1.
    pub crowding: f64,
    /// The step of a drain at which it rests.
    pub pauses_at: Pause,
}

impl Slot {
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
            self.board
                .fail(format!("cannot write dead letters to {}: {error}", file.path().display()));
        }
    }
}
