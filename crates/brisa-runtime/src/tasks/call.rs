//! Runs a [`Call`], with several items in flight and their results in order.

use std::convert::Infallible;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::backoff::retrying;
use super::guard::guard;
use super::{Failure, Saved, Slot, Task, Trouble, Turn};
use crate::api::{Call, Commit};
use crate::define::Factory;
use crate::flow::{AnyBatch, Arrival, Intake, Outlets, Signal, Work};

pub(crate) struct CallTask<C: Call>(Mutex<Driver<C>>, Arc<Slot>);

struct Driver<C: Call> {
    make: Factory<C>,
    slot: Arc<Slot>,
    intake: Intake,
    outlets: Outlets,
    unstarted: Option<Work>,
    /// After a panic the other calls go on, with the struct that they began on.
    in_flight: FuturesOrdered<BoxFuture<'static, Landed<C::Out>>>,
}

enum Landed<T> {
    Call {
        batch: Arc<dyn AnyBatch>,
        index: usize,
        outcome: Result<T, Trouble>,
    },
    /// It waited its turn behind the calls that came before it.
    Other(Arrival),
}

impl<C: Call> CallTask<C> {
    pub fn build(make: Factory<C>, slot: Arc<Slot>, outlets: Outlets) -> Arc<dyn Task> {
        let (intake, in_flight) = (Intake::new(slot.clone()), FuturesOrdered::new());
        let driver =
            Driver { make, slot: slot.clone(), intake, outlets, unstarted: None, in_flight };
        Arc::new(Self(Mutex::new(driver), slot))
    }
}

impl<C: Call> Task for CallTask<C> {
    fn run(self: Arc<Self>) -> BoxFuture<'static, Failure> {
        Box::pin(async move {
            let mut driver = self.0.lock().await;
            let Err(trouble) = driver.serve().await;
            driver.send();
            trouble.into()
        })
    }

    fn save(&self) -> BoxFuture<'_, Saved> {
        Box::pin(async { Ok((self.1.saved(), Commit::default())) })
    }

    fn abandon(&self) {
        if let Ok(mut driver) = self.0.try_lock() {
            driver.in_flight = FuturesOrdered::new();
        }
    }
}

impl<C: Call> Driver<C> {
    async fn serve(&mut self) -> Result<Infallible, Trouble> {
        let mut worker = guard(|| Ok((self.make)()))?;
        let slot = self.slot.clone();
        retrying!(slot, worker.start(&slot.place))?;
        let (worker, bell, mut turn) = (Arc::new(worker), &slot.inbox.bell, Turn::new());
        loop {
            // Calls in flight are driven even without room, since they may hold a connection or a
            // lock. Only starting new ones waits.
            let has_room = self.outlets.has_room(bell);
            if has_room {
                self.launch(&worker);
            }
            slot.meter.blocked.set_running(!has_room);
            slot.meter.awaiting.set_running(self.in_flight.len() >= worker.concurrency().max(1));
            let landed = match self.in_flight.next().now_or_never() {
                Some(Some(landed)) => landed,
                waiting => {
                    self.send();
                    if waiting.is_some() && self.unstarted.is_none() {
                        self.intake.rest();
                    }
                    tokio::select! {
                        biased;
                        Some(landed) = self.in_flight.next() => landed,
                        () = bell.wait() => continue,
                    }
                }
            };
            self.land(landed)?;
            turn.yield_if_over().await;
        }
    }

    fn launch(&mut self, worker: &Arc<C>) {
        while self.in_flight.len() < worker.concurrency().max(1) {
            let mut work =
                match self.unstarted.take().map(Arrival::Work).or_else(|| self.intake.next()) {
                    Some(Arrival::Work(work)) => work,
                    Some(other) => {
                        self.in_flight.push_back(Box::pin(async { Landed::Other(other) }));
                        continue;
                    }
                    None => return,
                };
            let (worker, batch, index) = (worker.clone(), work.batch.clone(), work.cursor);
            let slot = self.slot.clone();
            self.in_flight.push_back(Box::pin(async move {
                let outcome = retrying!(slot, worker.call(&batch.typed().items[index]));
                Landed::Call { batch, index, outcome }
            }));
            work.cursor += 1;
            self.unstarted = Some(work).filter(|work| work.remaining() > 0);
        }
    }

    fn land(&mut self, landed: Landed<C::Out>) -> Result<(), Trouble> {
        let (batch, index, outcome) = match landed {
            Landed::Call { batch, index, outcome } => (batch, index, outcome),
            Landed::Other(arrival) => {
                self.pass_on(arrival);
                return Ok(());
            }
        };
        match outcome {
            Ok(result) => {
                self.outlets.begin(batch.arrival());
                self.outlets.main().push(result, batch.typed::<C::In>().stamps.get(index));
                self.slot.meter.handled.add(1);
            }
            Err(trouble) if trouble.refuses_item() => {
                self.slot.dead_letter(batch.letter(index, trouble.to_string()));
                if matches!(trouble, Trouble::Panic(_)) {
                    return Err(trouble);
                }
            }
            Err(fatal) => return Err(fatal),
        }
        let now = Instant::now();
        self.outlets.send_if_due(now);
        self.slot.meter.emitted.add(self.outlets.take_sent());
        self.intake.advance(1, now, self.outlets.take_cost());
        Ok(())
    }

    fn pass_on(&mut self, arrival: Arrival) {
        self.send();
        match arrival {
            Arrival::Signal(signal) => {
                self.outlets.signal(signal);
                if matches!(signal, Signal::End(_)) {
                    self.slot.board.worker_ended();
                }
            }
            Arrival::Flush(done) | Arrival::Probe(done) => _ = done.send(()),
            Arrival::Held => {}
            Arrival::Work(_) | Arrival::ToSink(_) => unreachable!("neither waits in line here"),
        }
    }

    fn send(&mut self) {
        self.outlets.send();
        self.slot.meter.emitted.add(self.outlets.take_sent());
    }
}
