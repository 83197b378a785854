//! Drives a [`Machine`]: feeds it from the inbox, fires its timers, and sends what it emits.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard, oneshot};
use tokio::time::Instant;

use super::backoff::Backoff;
use super::{Failure, SLICE, Saved, SavedTimes, Slot, Task, Trouble};
use crate::api::{Commit, Time};
use crate::checkpoint::SavedWorker;
use crate::flow::{Arrival, Intake, Lender, Message, Outlets, Signal, Work, recycle};
use crate::machine::{Env, Machine, Mishap};
use crate::state::Clock;
use crate::world;

/// How many timers fire before the worker looks up.
const TIMERS_AT_ONCE: usize = 256;

/// The lock is held for a turn: by the actor, by a sender that lends its thread, or by a query.
pub(crate) struct WorkerTask(Mutex<Driver>);

impl WorkerTask {
    pub fn new(machine: Box<dyn Machine>, slot: Arc<Slot>, outlets: Outlets) -> Arc<Self> {
        let mut env = Env::new(outlets);
        env.moment.watermark = slot.first_watermark;
        Arc::new(Self(Mutex::new(Driver {
            machine,
            env,
            has_finished: false,
            greatest_time: Time::MIN,
            intake: Intake::new(slot.clone()),
            slot,
            life: Life::Vacant,
            doing: Doing::Nothing,
            drained: false,
            horizon: None,
            retry_at: None,
            backoff: Backoff::default(),
            alarm: None,
        })))
    }

    /// Lets `sender` take this worker's turn itself, while the batch is in its cache. Whatever
    /// it cannot finish on the spot, a panic included, is left to the worker's own actor.
    pub fn lender(self: Arc<Self>, slot: Arc<Slot>, sender: Arc<Slot>) -> Lender {
        Box::new(move || {
            let Ok(mut driver) = self.0.try_lock() else { return slot.inbox.bell.ring() };
            let mut needs_actor = true;
            sender.meter.lending_thread(|| {
                needs_actor =
                    slot.meter.holding_thread(|| slot.span.in_scope(|| driver.lent_turn()));
            });
            drop(driver);
            if needs_actor {
                slot.inbox.bell.ring();
            }
        })
    }

    /// The worker's machine between two turns, however long its queue is.
    pub async fn machine(&self) -> MappedMutexGuard<'_, Box<dyn Machine>> {
        MutexGuard::map(self.0.lock().await, |driver| &mut driver.machine)
    }

    pub fn unstarted_machine(&self) -> MappedMutexGuard<'_, Box<dyn Machine>> {
        MutexGuard::map(self.unstarted(), |driver| &mut driver.machine)
    }

    fn unstarted(&self) -> MutexGuard<'_, Driver> {
        self.0.try_lock().expect("nothing runs it yet")
    }

    async fn serve(&self) -> Result<std::convert::Infallible, Failure> {
        let bell = {
            let mut driver = self.0.lock().await;
            driver.life = Life::Starting;
            driver.slot.inbox.bell.clone()
        };
        loop {
            let next = self.0.lock().await.own_turn()?;
            match next {
                Next::Busy => tokio::task::yield_now().await,
                Next::Wait(None) => bell.wait().await,
                Next::Wait(Some(until)) => {
                    let _ = tokio::time::timeout(until.since(world::now()), bell.wait()).await;
                }
            }
        }
    }
}

impl Task for WorkerTask {
    fn run(self: Arc<Self>) -> BoxFuture<'static, Failure> {
        Box::pin(async move { self.serve().await.unwrap_err() })
    }

    fn abandon(&self) {
        if let Ok(mut driver) = self.0.try_lock() {
            driver.life = Life::Vacant;
            driver.machine.stop();
        }
    }

    fn save(&self) -> BoxFuture<'_, Saved> {
        Box::pin(async {
            let driver = self.0.lock().await;
            let greatest = driver.greatest_time.max(driver.env.outlets.greatest_time());
            let times = SavedTimes { greatest, ..SavedTimes::at(driver.env.moment.watermark) };
            Ok((
                SavedWorker { has_ended: driver.has_finished, times, ..SavedWorker::default() },
                Commit::default(),
            ))
        })
    }

    fn restore(&self, saved: SavedWorker) -> Result<(), String> {
        let mut driver = self.unstarted();
        (driver.has_finished, driver.greatest_time) = (saved.has_ended, saved.times.greatest);
        Ok(())
    }
}

enum Life {
    /// No actor has the slot.
    Vacant,
    Starting,
    Running,
    /// It failed on a sender's thread, and its actor has yet to hear.
    Failed(Failure),
}

enum Doing {
    Nothing,
    Work(Work),
    /// Firing the timers that this has made due, before it is passed on.
    Signal(Signal),
    Flush(oneshot::Sender<()>),
    Finishing,
    Ended,
}

#[derive(Clone, Copy)]
enum Next {
    Busy,
    /// For the bell, or until this time.
    Wait(Option<Time>),
}

struct Driver {
    machine: Box<dyn Machine>,
    env: Env,
    intake: Intake,
    slot: Arc<Slot>,
    life: Life,
    doing: Doing,
    /// It has run `finish`, in this run or the one that it was restored from.
    has_finished: bool,
    /// Among the items that it emitted before a restore.
    greatest_time: Time,
    /// It has answered a drain, and been sent nothing since.
    drained: bool,
    /// The clock time up to which timers are being fired.
    horizon: Option<Time>,
    retry_at: Option<Time>,
    backoff: Backoff,
    /// When the sleeping actor will wake by itself.
    alarm: Option<Time>,
}

impl Driver {
    fn own_turn(&mut self) -> Result<Next, Failure> {
        let next = match std::mem::replace(&mut self.life, Life::Vacant) {
            Life::Failed(failure) => return Err(failure),
            life => {
                self.life = life;
                self.turn().inspect_err(|_| self.life = Life::Vacant)?
            }
        };
        self.alarm = if let Next::Wait(until) = next { until } else { None };
        Ok(next)
    }

    /// Gives whether the actor must be woken.
    fn lent_turn(&mut self) -> bool {
        if !matches!(self.life, Life::Running) {
            return true;
        }
        match self.turn() {
            Ok(Next::Wait(until)) => {
                until.is_some_and(|at| self.alarm.is_none_or(|alarm| at < alarm))
            }
            Ok(Next::Busy) => true,
            Err(failure) => {
                self.life = Life::Failed(failure);
                true
            }
        }
    }

    fn turn(&mut self) -> Result<Next, Failure> {
        let began = Instant::now();
        self.intake.skip_time();
        let outcome = loop {
            self.env.moment.now = world::now();
            let mut done = 0;
            let next = self.step(&mut done).or_else(|mishap| self.recover(mishap));
            if !matches!(next, Ok(Next::Busy)) {
                self.env.outlets.send();
                break next;
            }
            let now = Instant::now();
            self.env.outlets.send_if_due(now);
            self.intake.advance(done, now, self.env.outlets.take_cost());
            if now - began >= SLICE {
                break next;
            }
        };
        // If no actor follows, closing the inbox is what answers the drain.
        if outcome.is_err()
            && let Some(done) = self.take_flush()
        {
            self.slot.inbox.push(Message::Flush(done));
        }
        self.publish_counts();
        outcome
    }

    /// Does the most pressing thing, a bounded amount of it. `done` counts the items.
    fn step(&mut self, done: &mut usize) -> Result<Next, Mishap> {
        if self.retry_at.is_some_and(|at| self.env.moment.now < at) {
            return Ok(Next::Wait(self.retry_at));
        }
        self.retry_at = None;
        if matches!(self.life, Life::Starting) {
            self.machine.start(&mut self.env)?;
            self.life = Life::Running;
        }
        let is_blocked = !self.env.outlets.has_room(&self.slot.inbox.bell);
        self.slot.meter.blocked.set_running(is_blocked);
        if is_blocked {
            return Ok(Next::Wait(None));
        }
        // Every timer that is due fires before the next item. Those that come due meanwhile wait for
        // one stride of items, so that neither can starve the other.
        let horizon = *self.horizon.get_or_insert(self.env.moment.now);
        for (clock, until) in [(Clock::Wall, horizon), (Clock::Event, self.env.moment.watermark)] {
            if self.next_timer(clock).is_some_and(|due| due <= until) {
                self.machine.fire(clock, until, TIMERS_AT_ONCE, &mut self.env)?;
                *done = 1;
                return Ok(Next::Busy);
            }
        }
        self.horizon = None;
        if matches!(self.doing, Doing::Nothing | Doing::Ended) {
            if !self.take_next() {
                self.intake.rest();
                return Ok(match self.next_timer(Clock::Wall) {
                    Some(due) if due <= self.env.moment.now => Next::Busy,
                    due => Next::Wait(due),
                });
            }
            // Timers that the last drain held back go first, even if the next has already begun.
            if std::mem::take(&mut self.drained) {
                return Ok(Next::Busy);
            }
        }
        match &mut self.doing {
            Doing::Work(work) => {
                let before = work.remaining();
                let outcome = match self.slot.sorter {
                    Some(_) if !work.is_aside => {
                        self.machine.handle_in_order(work, self.intake.stride(), &mut self.env)
                    }
                    _ => self.machine.handle(work, self.intake.stride(), &mut self.env),
                };
                *done = before - work.remaining();
                if work.remaining() == 0
                    && let Doing::Work(work) = std::mem::replace(&mut self.doing, Doing::Nothing)
                {
                    recycle(work.batch);
                }
                outcome?;
            }
            &mut Doing::Signal(signal) => self.pass_on(signal),
            Doing::Flush(_) => self.answer_drain(),
            Doing::Finishing => *done = self.finish()?,
            Doing::Nothing | Doing::Ended => {}
        }
        self.backoff = Backoff::default();
        Ok(Next::Busy)
    }

    fn next_timer(&self, clock: Clock) -> Option<Time> {
        let over = self.has_finished || matches!(self.doing, Doing::Finishing);
        // A drained worker must stay quiet until the drain is over. In the last drain all do, so that
        // a timer's output is not taken for the shutdown's progress.
        let is_held = || {
            self.slot.is_paused() && (self.drained || self.slot.board.status().is_ending_early())
        };
        self.machine.next_timer(clock).filter(|_| !(over || (clock == Clock::Wall && is_held())))
    }

    /// Gives whether the inbox held anything.
    fn take_next(&mut self) -> bool {
        match self.intake.next() {
            None => return false,
            Some(Arrival::Held) => {}
            Some(Arrival::Work(work)) => self.doing = Doing::Work(work),
            Some(Arrival::Signal(signal @ (Signal::Watermark(time) | Signal::End(time)))) => {
                self.env.moment.watermark = self.env.moment.watermark.max(time);
                self.doing = Doing::Signal(signal);
            }
            Some(Arrival::Flush(done)) if matches!(self.doing, Doing::Ended) => _ = done.send(()),
            Some(Arrival::Flush(done)) => self.doing = Doing::Flush(done),
            // It counts as no arrival, which would wake the timers of a drained worker.
            Some(Arrival::Probe(done)) => {
                self.env.outlets.send();
                let _ = done.send(());
                return self.take_next();
            }
            Some(Arrival::ToSink(_)) => unreachable!("only sinks are closed"),
        }
        true
    }

    fn answer_drain(&mut self) {
        self.send_everything();
        self.drained = true;
        if let Some(done) = self.take_flush() {
            let _ = done.send(());
        }
    }

    fn take_flush(&mut self) -> Option<oneshot::Sender<()>> {
        match std::mem::replace(&mut self.doing, Doing::Nothing) {
            Doing::Flush(done) => Some(done),
            other => {
                self.doing = other;
                None
            }
        }
    }

    fn pass_on(&mut self, signal: Signal) {
        if self.next_timer(Clock::Event).is_some_and(|due| due <= self.env.moment.watermark) {
            return;
        }
        self.doing = match signal {
            Signal::Watermark(_) => {
                self.machine.before_watermark(&mut self.env);
                self.env.outlets.signal(signal);
                self.publish_counts();
                Doing::Nothing
            }
            Signal::End(_) => {
                self.send_everything();
                Doing::Finishing
            }
        };
    }

    fn finish(&mut self) -> Result<usize, Mishap> {
        let finished = match self.has_finished {
            true => 0,
            false => self.machine.finish(self.intake.stride(), &mut self.env)?,
        };
        if finished == 0 {
            self.send_everything();
            self.env.outlets.signal(Signal::End(self.env.moment.watermark.max(self.greatest_time)));
            (self.doing, self.has_finished) = (Doing::Ended, true);
            self.slot.board.worker_ended();
        }
        Ok(finished)
    }

    fn send_everything(&mut self) {
        self.machine.release(&mut self.env);
        self.env.outlets.send();
        self.publish_counts();
    }

    fn publish_counts(&mut self) {
        self.slot.meter.handled.add(std::mem::take(&mut self.env.handled));
        self.slot.meter.other_successes.add(std::mem::take(&mut self.env.other_successes));
        self.slot.meter.emitted.add(self.env.outlets.take_sent());
        self.slot.meter.keys.set(self.machine.live_keys() as u64);
    }

    fn recover(&mut self, Mishap { trouble, letter, blame }: Mishap) -> Result<Next, Failure> {
        if trouble.is_retry() {
            self.retry_at = Some(world::now() + self.backoff.next(&self.slot, &trouble));
            return Ok(Next::Busy);
        }
        let refused = letter.filter(|_| trouble.refuses_item());
        let goes_on = refused.map(|letter| self.slot.dead_letter(*letter)).is_some();
        match trouble {
            Trouble::Panic(message) => Err(Failure::Panic { message, blame }),
            Trouble::Error(_) if goes_on => Ok(Next::Busy),
            trouble => Err(trouble.into()),
        }
    }
}
