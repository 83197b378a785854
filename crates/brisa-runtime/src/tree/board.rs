//! What every worker of a run shares.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering};

use tokio::sync::{Mutex, Notify, watch};

use crate::dead_letters::DeadLetters;

/// How near the run is to its end.
#[derive(Clone, Default)]
pub(crate) struct Status {
    /// Workers whose input has not ended.
    pub open_workers: usize,
    pub stop_requested: bool,
    /// A generator was stopped before its input ended.
    pub cut_short: bool,
    pub output_closed: bool,
    /// The first, which any other most likely follows from.
    pub failure: Option<String>,
}

impl Status {
    /// Whether items may have been dropped, so that no checkpoint may be taken.
    pub fn is_broken(&self) -> bool {
        self.output_closed || self.failure.is_some()
    }

    pub fn is_ending_early(&self) -> bool {
        self.stop_requested || self.is_broken()
    }
}

/// What a drain has paused so far.
#[derive(Clone, Copy)]
pub(crate) enum Pause {
    Nothing,
    Generators,
    /// A program's senders too, once what they had sent has come in.
    Everything,
}

pub(crate) struct Board {
    pub dead_letters: DeadLetters,
    /// Told when the next checkpoint should not wait for its time.
    pub wants_checkpoint: Notify,
    /// Set while a generator is what wants it.
    pub input_wants_checkpoint: AtomicBool,
    /// Held while a checkpoint is taken.
    pub capturing: Mutex<()>,
    status: watch::Sender<Status>,
    pause: AtomicU8,
    /// How many generators that are answered have yet to reach the end of their logs.
    replays: AtomicUsize,
}

impl Board {
    pub fn new(dead_letters: DeadLetters) -> Self {
        Self {
            dead_letters,
            wants_checkpoint: Notify::new(),
            input_wants_checkpoint: AtomicBool::new(false),
            capturing: Mutex::default(),
            status: watch::Sender::default(),
            pause: AtomicU8::new(Pause::Nothing as u8),
            replays: AtomicUsize::new(0),
        }
    }

    pub fn status(&self) -> Status {
        self.status.borrow().clone()
    }

    pub async fn wait_for(&self, condition: impl Fn(&Status) -> bool) -> Status {
        let mut status = self.status.subscribe();
        status.wait_for(condition).await.expect("the sender is right here").clone()
    }

    /// Whether the drain, if there is one, has come as far as `pause`.
    pub fn has_paused(&self, pause: Pause) -> bool {
        self.pause.load(Ordering::SeqCst) >= pause as u8
    }

    pub fn set_pause(&self, pause: Pause) {
        self.pause.store(pause as u8, Ordering::SeqCst);
    }

    pub fn add_replay(&self) {
        self.replays.fetch_add(1, Ordering::SeqCst);
    }

    pub fn replay_ended(&self) {
        self.replays.fetch_sub(1, Ordering::SeqCst);
    }

    pub fn is_replaying(&self) -> bool {
        self.replays.load(Ordering::SeqCst) > 0
    }

    pub fn add_worker(&self) {
        self.status.send_modify(|status| status.open_workers += 1);
    }

    pub fn worker_ended(&self) {
        self.status.send_modify(|status| status.open_workers -= 1);
    }

    pub fn request_stop(&self) {
        self.status.send_modify(|status| status.stop_requested = true);
    }

    pub fn input_cut_short(&self) {
        self.status.send_modify(|status| status.cut_short = true);
    }

    /// A sink has lost its reader, and will never hear the end of its input.
    pub fn output_closed(&self) {
        self.status.send_modify(|status| {
            status.output_closed = true;
            status.open_workers -= 1;
        });
    }

    pub fn fail(&self, reason: String) {
        self.status.send_modify(|status| _ = status.failure.get_or_insert(reason));
    }
}
