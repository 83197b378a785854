//! Runs a [`Generator`], and pauses or stops it between batches.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::{BoxFuture, poll_immediate};
use tokio::sync::Mutex;

use super::backoff::{Backoff, retrying};
use super::dispatch::Dispatch;
use super::guard::{guard, guard_async};
use super::{Failure, Slot, Task, Trouble, Turn};
use crate::api::{Emitter, Flow, Generator, Time};
use crate::define::Factory;
use crate::flow::{AnyBatch, Bell, Message, Outlets};

/// The pause before a restart doubles up to this, so the default limit is reached in 10 s.
const LONGEST_RESTART_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct GeneratorTask<G: Generator>(Mutex<Driver<G>>);

struct Driver<G: Generator> {
    make: Factory<G>,
    slot: Arc<Slot>,
    dispatch: Dispatch,
    out: Emitter<G::Out>,
    /// As of the last batch that was delivered.
    position: G::Position,
    restart_pause: Duration,
    /// Rung by targets that have room again. The inbox's bell is for drains and stops.
    room: Arc<Bell>,
}

impl<G: Generator> GeneratorTask<G> {
    pub fn build(make: Factory<G>, slot: Arc<Slot>, mut outlets: Outlets) -> Arc<dyn Task> {
        Arc::new(Self(Mutex::new(Driver {
            make,
            out: Emitter::new(outlets.main().buffer.like(), slot.place.clone()),
            dispatch: Dispatch::new(slot.clone(), outlets),
            slot,
            position: G::Position::default(),
            restart_pause: Duration::ZERO,
            room: Arc::default(),
        })))
    }
}

impl<G: Generator> Task for GeneratorTask<G> {
    fn run(self: Arc<Self>) -> BoxFuture<'static, Failure> {
        Box::pin(async move {
            let mut driver = self.0.lock().await;
            let slot = driver.slot.clone();
            match until_stopped(&slot, driver.generate_all()).await {
                Some(Ok(())) => {}
                Some(Err(trouble)) => return driver.fail(trouble),
                None => {
                    driver.salvage();
                    slot.board.input_cut_short();
                }
            }
            let greatest_time = driver.out.greatest_time;
            driver.dispatch.end(greatest_time);
            slot.board.worker_ended();
            loop {
                until_stopped(&slot, std::future::pending::<()>()).await;
            }
        })
    }
}

/// Polls `work` except during a drain. Wherever it waits, all that it has delivered is sent, so a
/// drain needs no more than that. Gives `None` if the generator is told to stop.
async fn until_stopped<T>(slot: &Slot, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    loop {
        while let Some(message) = slot.inbox.pop() {
            match message {
                // One poll first, or drains that follow each other closely would starve it.
                Message::Flush(done) => match poll_immediate(&mut work).await {
                    None => _ = done.send(()),
                    outcome => {
                        slot.inbox.push(Message::Flush(done));
                        return outcome;
                    }
                },
                Message::Stop => return None,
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
            outcome = unless_paused => return Some(outcome),
        }
    }
}

impl<G: Generator> Driver<G> {
    async fn generate_all(&mut self) -> Result<(), Trouble> {
        if !self.restart_pause.is_zero() {
            tokio::time::sleep(self.restart_pause).await;
        }
        let mut generator = guard(|| Ok((self.make)()))?;
        let mut position = self.position.clone();
        retrying!(self.slot, generator.start(&position, &self.slot.place))?;
        let (mut backoff, mut turn) = (Backoff::default(), Turn::new());
        self.dispatch.tick(false);
        loop {
            let outcome = self.generate(&mut generator, &mut position).await;
            let mut is_quiet = false;
            if !matches!(outcome, Err(Trouble::Panic(_))) {
                self.position.clone_from(&position);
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
                self.room.wait().await;
                (turn, is_quiet) = (Turn::new(), false);
            }
            self.dispatch.tick(is_quiet);
            turn.yield_if_over().await;
        }
    }

    /// One call. The watermark is seen to while it waits.
    async fn generate(
        &mut self,
        generator: &mut G,
        position: &mut G::Position,
    ) -> Result<Flow, Trouble> {
        let Self { dispatch, out, .. } = self;
        out.limit = dispatch.outlets.main::<G::Out>().limit();
        let is_behind = out.is_behind.clone();
        is_behind.store(false, Relaxed);
        let mut call = pin!(guard_async(async { generator.generate(position, out).await }));
        loop {
            tokio::select! {
                biased;
                outcome = &mut call => return outcome,
                () = dispatch.due() => dispatch.tick(!is_behind.load(Relaxed)),
            }
        }
    }

    /// Gives the number of items.
    fn deliver(&mut self) -> u64 {
        let (out, meter) = (&mut self.out, &self.slot.meter);
        out.rejected.drain(..).for_each(|letter| self.slot.dead_letter(letter));
        out.delivered += out.batch.len() as u64;
        out.batch.arrival = Time::now();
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
        self.dispatch.advance(out.watermark);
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
