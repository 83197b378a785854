//! Runs a [`Generator`], and pauses or stops it between batches.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::Poll;
use std::time::Duration;

use futures_util::future::{BoxFuture, poll_immediate};
use tokio::sync::Mutex;

use super::backoff::{Backoff, retrying};
use super::dispatch::Dispatch;
use super::guard::{guard, guard_async};
use super::{Failure, Saved, SavedTimes, Slot, Task, Trouble, Turn};
use crate::api::{Commit, Emitter, Flow, Generator, Time};
use crate::checkpoint::{SavedWorker, guarded};
use crate::define::Factory;
use crate::flow::{AnyBatch, Bell, Message, Outlets};
use crate::world;

/// The pause before a restart doubles up to this, so the default limit is reached in 10 s.
const LONGEST_RESTART_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct GeneratorTask<G: Generator> {
    driver: Mutex<Driver<G>>,
    slot: Arc<Slot>,
    progress: SharedProgress<G>,
    times: Arc<parking_lot::Mutex<SavedTimes>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Stop {
    /// The targets are told that the input has ended.
    End,
    /// They are not, since a checkpoint will let another run go on.
    Suspend,
}

/// As of the last batch that was delivered.
#[derive(Default)]
struct Progress<P> {
    position: P,
    delivered: u64,
    has_ended: bool,
}

/// A checkpoint reads it while the driver is within a call.
type SharedProgress<G> = Arc<parking_lot::Mutex<Progress<<G as Generator>::Position>>>;

struct Driver<G: Generator> {
    make: Factory<G>,
    slot: Arc<Slot>,
    dispatch: Dispatch,
    out: Emitter<G::Out>,
    progress: SharedProgress<G>,
    restart_pause: Duration,
    /// Rung by targets that have room again. The inbox's bell is for drains and stops.
    room: Arc<Bell>,
}

impl<G: Generator> GeneratorTask<G> {
    pub fn build(make: Factory<G>, slot: Arc<Slot>, mut outlets: Outlets) -> Arc<dyn Task> {
        let batch = outlets.main().buffer.like();
        let dispatch = Dispatch::new(slot.clone(), outlets);
        let driver = Driver {
            make,
            out: Emitter::new(batch, slot.place.clone(), dispatch.saved.clone()),
            dispatch,
            slot: slot.clone(),
            progress: Arc::default(),
            restart_pause: Duration::ZERO,
            room: Arc::default(),
        };
        let (progress, times) = (driver.progress.clone(), driver.dispatch.saved.clone());
        Arc::new(Self { driver: Mutex::new(driver), slot, progress, times })
    }
}

impl<G: Generator> Task for GeneratorTask<G> {
    fn run(self: Arc<Self>) -> BoxFuture<'static, Failure> {
        Box::pin(async move {
            let (mut driver, slot) = (self.driver.lock().await, &self.slot);
            let stop = match until_stopped(slot, driver.generate_all()).await {
                Ok(Ok(())) => {
                    self.progress.lock().has_ended = true;
                    slot.place.common.abreast.note(slot.place.index, slot.place.count, Time::MAX);
                    Stop::End
                }
                Ok(Err(trouble)) => return driver.fail(trouble),
                Err(stop) => {
                    driver.salvage();
                    if !slot.is_aside {
                        slot.board.input_cut_short();
                    }
                    stop
                }
            };
            if matches!(stop, Stop::End) && !slot.is_aside {
                driver.dispatch.end();
                slot.board.worker_ended();
            }
            loop {
                let _ = until_stopped(slot, std::future::pending::<()>()).await;
            }
        })
    }

    fn abandon(&self) {
        self.slot.place.common.answers.get().inspect(|answers| _ = answers.sent.send_replace(None));
    }

    fn save(&self) -> BoxFuture<'_, Saved> {
        let (mut commit, progress) = (Commit::default(), self.progress.lock());
        let saved = guarded(|| {
            G::checkpoint(&progress.position, &self.slot.place, &mut commit);
            Ok(SavedWorker {
                has_ended: progress.has_ended,
                times: *self.times.lock(),
                position: SavedWorker::encode_position(&progress.position)?,
                delivered: progress.delivered,
                ..SavedWorker::default()
            })
        });
        Box::pin(async { Ok((saved?, commit)) })
    }

    fn restore(&self, saved: SavedWorker) -> Result<(), String> {
        let SavedWorker { has_ended, times, delivered, .. } = saved;
        *self.progress.lock() = Progress { position: saved.position()?, delivered, has_ended };
        let mut driver = self.driver.try_lock().expect("nothing runs it yet");
        (driver.out.delivered, driver.out.ceiling) = (delivered, times.ceiling);
        driver.dispatch.restore(times);
        Ok(())
    }
}

/// Polls `work` except during a drain. Wherever it waits, all that it has delivered is sent, so a
/// drain needs no more than that. It fails if the generator is told to stop.
async fn until_stopped<T>(slot: &Slot, work: impl Future<Output = T>) -> Result<T, Stop> {
    let mut work = pin!(work);
    loop {
        while let Some(message) = slot.inbox.pop() {
            match message {
                // The drain may have gone on without this answer.
                Message::Flush(done) if slot.blocking => _ = done.send(()),
                // One poll first, or drains that follow each other closely would starve it.
                Message::Flush(done) => match poll_immediate(&mut work).await {
                    None => _ = done.send(()),
                    Some(outcome) => {
                        slot.inbox.push(Message::Flush(done));
                        return Ok(outcome);
                    }
                },
                Message::Stop(stop) => return Err(stop),
                _ => unreachable!("a generator is no target"),
            }
        }
        let unless_paused = std::future::poll_fn(|context| match slot.is_paused() {
            true => Poll::Pending,
            false => work.as_mut().poll(context),
        });
        tokio::select! {
            biased;
            () = slot.inbox.bell.wait() => {}
            outcome = unless_paused => return Ok(outcome),
        }
    }
}

impl<G: Generator> Driver<G> {
    async fn generate_all(&mut self) -> Result<(), Trouble> {
        self.dispatch.resume();
        if self.progress.lock().has_ended {
            return Ok(());
        } else if self.slot.place.run_only_replays() && self.slot.place.answers().is_none() {
            return std::future::pending().await;
        } else if !self.restart_pause.is_zero() {
            tokio::time::sleep(self.restart_pause).await;
        }
        let mut generator = guard(|| Ok((self.make)()))?;
        let mut position = self.progress.lock().position.clone();
        retrying!(self.slot, generator.start(&position, &self.slot.place))?;
        let (mut backoff, mut turn) = (Backoff::default(), Turn::new());
        self.dispatch.tick(false);
        loop {
            let outcome = self.generate(&mut generator, &mut position).await;
            let mut is_quiet = false;
            if !matches!(outcome, Err(Trouble::Panic(_))) {
                self.progress.lock().position.clone_from(&position);
                let count = self.deliver();
                self.slot.meter.handled.add(count);
                if count > 0 {
                    self.restart_pause = Duration::ZERO;
                }
                is_quiet = count == 0 && outcome.is_ok() && !self.out.is_behind.load(Relaxed);
            }
            if backoff.unless_retry(&self.slot, outcome).await.transpose()? == Some(Flow::End) {
                return Ok(());
            }
            while !self.dispatch.outlets.has_room(&self.room) {
                self.slot.meter.blocked.set_running(true);
                self.room.wait().await;
                (turn, is_quiet) = (Turn::new(), false);
            }
            while self.slot.place.whole.is_partition && self.slot.board.dead_letters.is_full() {
                self.slot.board.wants_checkpoint.notify_one();
                tokio::time::sleep(Duration::from_millis(10)).await;
                is_quiet = false;
            }
            self.keep_abreast().await;
            self.slot.meter.blocked.set_running(false);
            self.dispatch.tick(is_quiet);
            turn.yield_if_over().await;
        }
    }

    async fn keep_abreast(&mut self) {
        let (place, watermark) = (&self.slot.place, self.dispatch.watermark());
        if let Some(lead) = place.timing.max_lead {
            place.common.abreast.note(place.index, place.count, watermark);
            place.common.abreast.until_all_reach(watermark - lead).await;
        }
    }

    /// One call. The watermark is seen to while it waits.
    async fn generate(
        &mut self,
        generator: &mut G,
        position: &mut G::Position,
    ) -> Result<Flow, Trouble> {
        let Self { dispatch, out, slot, .. } = self;
        out.limit = dispatch.outlets.main::<G::Out>().limit();
        let is_behind = out.is_behind.clone();
        is_behind.store(false, Relaxed);
        let mut call = pin!(guard_async(async { generator.generate(position, out).await }));
        let mut call = std::future::poll_fn(|context| {
            slot.meter.is_in_blocking_call.store(slot.blocking, SeqCst);
            let poll = call.as_mut().poll(context);
            slot.meter.is_in_blocking_call.store(false, SeqCst);
            poll
        });
        let outcome = loop {
            tokio::select! {
                biased;
                outcome = &mut call => break outcome,
                () = dispatch.due() => dispatch.tick(!is_behind.load(Relaxed)),
            }
        };
        slot.blocking_generator_may_send().await;
        outcome
    }

    /// Gives the number of items.
    fn deliver(&mut self) -> u64 {
        let (out, meter) = (&mut self.out, &self.slot.meter);
        out.rejected.drain(..).for_each(|letter| self.slot.dead_letter(letter));
        out.delivered += out.batch.len() as u64;
        self.progress.lock().delivered = out.delivered;
        // A higher one may rest on the last of these items.
        self.dispatch.ceiling = self.dispatch.ceiling.min(out.ceiling);
        self.dispatch.greatest_time = self.dispatch.greatest_time.max(out.greatest_time);
        if std::mem::take(&mut out.wants_checkpoint) {
            self.slot.board.input_wants_checkpoint.store(true, Relaxed);
            self.slot.board.wants_checkpoint.notify_one();
        }
        let cue = out.cue.take();
        if let (Some(cue), true) = (cue, std::mem::take(&mut out.is_replayed)) {
            self.dispatch.replay(cue);
        }
        out.batch.arrival = cue.map_or_else(world::now, |cue| cue.arrival);
        out.batch.seal();
        self.dispatch.screen(&mut out.batch);
        let count = out.batch.len() as u64;
        let parts = out.parts_ahead.take();
        let passed_over =
            settle_counts(&self.slot, &std::mem::take(&mut out.counts_ahead), parts.is_some());
        if let Some(mut parts) = parts {
            self.dispatch
                .outlets
                .send_parts(Arc::get_mut(&mut parts).expect("they were just made"));
        }
        self.dispatch.send(&mut out.batch, &std::mem::take(&mut out.stamps_ahead));
        self.dispatch.lift_ceiling(out.ceiling);
        self.dispatch.advance(out.watermark);
        if out.has_replayed_all {
            self.dispatch.end_replay();
        }
        if let Some(answers) = self.slot.place.common.answers.get() {
            answers.sent.send_replace(Some(out.delivered));
        }
        meter.emitted.add(count);
        if let Some(progress) = out.progress.take() {
            *meter.progress.lock() = Some(progress);
        }
        out.batch.stages_ahead = 0;
        count + passed_over
    }

    /// Deals with the batch of a call that never returned. With a position, a replacement would make
    /// it again. Without, it may hold items that nobody can read again.
    fn salvage(&mut self) {
        if size_of::<G::Position>() == 0 {
            self.deliver();
        }
        self.out.batch.clear();
        self.out.rejected.clear();
        self.out.stamps_ahead.clear();
        self.out.counts_ahead.clear();
        self.out.parts_ahead = None;
        self.out.cue = None;
        self.out.watermark = Time::MIN;
    }

    fn fail(&mut self, trouble: Trouble) -> Failure {
        self.salvage();
        if matches!(trouble, Trouble::Panic(_)) && self.restart_pause.is_zero() {
            tracing::warn!("the generator {trouble}");
        }
        let doubled = (self.restart_pause * 2).max(Duration::from_millis(1));
        self.restart_pause = doubled.min(LONGEST_RESTART_PAUSE);
        trouble.into()
    }
}

/// Each stage counts the results of a head start as they pass. This adds the items that it took or
/// gave beyond those, and gives how many the generator did.
fn settle_counts(generator: &Slot, counts: &[u64], were_combined: bool) -> u64 {
    let (Some(stages), Some((&first, &last))) =
        (generator.place.common.stages_ahead.get(), counts.first().zip(counts.last()))
    else {
        return 0;
    };
    let merging = stages.merging.as_ref().filter(|_| were_combined);
    merging.into_iter().for_each(|stage| stage.slot.meter.handled.add(last));
    let passing = if were_combined { 0 } else { last };
    for (stage, [taken, given]) in stages.pure.iter().zip(counts.array_windows()) {
        stage.slot.meter.handled.add(taken - passing);
        stage.slot.meter.emitted.add(given - passing);
    }
    generator.meter.emitted.add(first - passing);
    first - passing
}
