//! Takes a run's checkpoints, and says when the next is due.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{Instant, sleep_until};

use super::Run;
use super::drain::until;
use crate::api::Commit;
use crate::checkpoint::{Log, Manifest, SavedStage, Store, capture};

/// One that is brought forward waits this long after the last, or this many of its pauses if that is more.
const SHORTEST_GAP: Duration = Duration::from_millis(20);
const PAUSES_PER_GAP: u32 = 3;

pub(crate) struct Checkpointer {
    /// `None` in a run without checkpoints, which takes one only to reload.
    store: Option<Store>,
    every: Duration,
    data: Handle,
    /// The logs that the next goes on from.
    logs: Vec<SavedStage>,
    /// When the last pause began and ended.
    last: (Instant, Instant),
    is_wanted: bool,
    pub is_saving: Arc<AtomicBool>,
}

impl Checkpointer {
    pub fn new(store: Option<Store>, every: Duration, data: Handle) -> Self {
        let last = (Instant::now(), Instant::now());
        Self {
            store,
            every,
            data,
            logs: Vec::new(),
            last,
            is_wanted: false,
            is_saving: Arc::default(),
        }
    }

    pub fn is_on(&self) -> bool {
        self.store.is_some()
    }

    /// Begins a run that was restored from the newest checkpoint, with the logs of these stages.
    pub fn inherit(&mut self, stages: &[String]) {
        let saved = self.store.iter().filter_map(Store::newest).flat_map(|newest| &newest.stages);
        let inherited = saved.filter(|saved| stages.contains(&saved.name));
        // Held items have gone to other workers, under other numbers.
        let logs = inherited.map(|saved| SavedStage {
            state: saved.state.unswept(),
            held: Log::default(),
            ..saved.clone()
        });
        self.logs = logs.collect();
    }

    pub async fn due(&mut self, run: &Run) {
        if !self.is_on() {
            return std::future::pending().await;
        }
        let (began, ended) = self.last;
        let regular = (began + self.every).max(ended + (ended - began));
        tokio::select! {
            biased;
            () = sleep_until(regular), if !self.is_wanted => {}
            () = run.board.wants_checkpoint.notified(), if !self.is_wanted => self.is_wanted = true,
            else => {}
        }
        sleep_until(regular.min(ended + SHORTEST_GAP.max((ended - began) * PAUSES_PER_GAP))).await;
        // Input that goes past a dead destination must not fill the disk with its log.
        let is_urgent = || run.board.input_wants_checkpoint.load(Relaxed) && !run.is_backed_up();
        let can_drain = || run.stuck().is_none() && (!run.is_congested() || is_urgent());
        if !can_drain() {
            until(can_drain).await;
        }
    }

    /// Takes what a drained run holds, unless it is broken. Its pause `began` then.
    pub async fn capture(&mut self, run: &Run, began: Instant) -> Option<(Manifest, Commit)> {
        if run.board.status().is_broken() {
            return None;
        }
        // This one holds whatever has asked for one so far.
        futures_util::FutureExt::now_or_never(run.board.wants_checkpoint.notified());
        self.is_wanted = false;
        run.board.input_wants_checkpoint.store(false, Relaxed);
        let outcome = capture(run, &self.logs, &self.data, &self.is_saving).await;
        self.last = (began, Instant::now());
        if run.board.status().is_broken() {
            return None;
        }
        outcome.map_err(|error| run.board.fail(error)).ok()
    }

    /// Gives whether it counts. If not, the run has failed.
    pub async fn commit(&mut self, run: &Run, (manifest, commit): (Manifest, Commit)) -> bool {
        let (Some(store), Some(report)) = (&mut self.store, &run.checkpoints) else { return true };
        let taken_at = manifest.taken_at;
        self.is_saving.store(true, Relaxed);
        let outcome = store.commit(manifest, commit).await;
        self.is_saving.store(false, Relaxed);
        if let Err(error) = outcome {
            run.board.fail(format!("a checkpoint failed: {error}; the one before it stands, and a restart goes on from there"));
            return false;
        }
        self.logs = store.newest().expect("one has been committed").stages.clone();
        let mut report = report.lock();
        report.taken += 1;
        (report.last_at, report.last_pause) = (Some(taken_at), self.last.1 - self.last.0);
        let sizes = self
            .logs
            .iter()
            .map(|stage| (stage.name.clone(), stage.state.bytes() + stage.held.bytes()));
        report.stage_bytes = sizes.collect();
        report.bytes = report.stage_bytes.values().sum();
        true
    }

    /// A whole checkpoint of a run that has yet to start, or stays paused. Gives whether it
    /// counts.
    pub async fn take(&mut self, run: &Run, is_last: bool) -> bool {
        match self.capture(run, Instant::now()).await {
            Some((manifest, commit)) => {
                let pledge = manifest.pledge.filter(|_| !is_last || run.board.is_replaying());
                self.commit(run, (Manifest { is_last, pledge, ..manifest }, commit)).await
            }
            None => false,
        }
    }

    pub async fn note_completed(&mut self, run: &Run) {
        if let Some(newest) = self.store.as_ref().and_then(Store::newest) {
            let completed = Manifest { is_completed: true, ..newest.clone() };
            self.commit(run, (completed, Commit::default())).await;
        }
    }

    /// The newest checkpoint, read back.
    pub async fn load(&self) -> Result<Manifest, String> {
        self.store.as_ref().expect("it is on").load_newest().await
    }
}
