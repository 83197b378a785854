//! Runs a [`Sink`].

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::BoxFuture;

use super::backoff::retrying;
use super::guard::guard;
use super::{Failure, Slot, Task, Trouble, Turn};
use crate::api::{Items, Severity, Sink};
use crate::define::Factory;
use crate::flow::{AnyBatch, Arrival, Intake, Message, Signal, recycle};

/// A sink is never restarted, so its task keeps nothing between actors.
pub(crate) struct SinkTask<S> {
    make: Factory<S>,
    slot: Arc<Slot>,
}

impl<S: Sink> Task for SinkTask<S> {
    fn run(self: Arc<Self>) -> BoxFuture<'static, Failure> {
        Box::pin(async move {
            match self.serve().await {
                Ok(()) => std::future::pending().await,
                Err(Trouble::Error(error)) if error.severity() == Severity::OutputClosed => {
                    Failure::OutputClosed
                }
                Err(trouble) => Failure::Fatal(trouble.to_string()),
            }
        })
    }
}

impl<S: Sink> SinkTask<S> {
    pub fn build(make: Factory<S>, slot: Arc<Slot>) -> Arc<dyn Task> {
        Arc::new(Self { make, slot })
    }

    async fn serve(&self) -> Result<(), Trouble> {
        let slot = &*self.slot;
        let mut sink = guard(|| Ok((self.make)()))?;
        let mut position = S::Position::default();
        slot.meter.set_engaged(true);
        retrying!(slot, sink.start(&mut position, &slot.place))?;
        slot.meter.set_engaged(false);
        let (mut intake, mut turn) = (Intake::new(self.slot.clone()), Turn::new());
        let mut unflushed = false;
        loop {
            let arrival = intake.next();
            let keeps_coming = matches!(
                arrival,
                Some(Arrival::Work(_) | Arrival::Held | Arrival::Signal(Signal::Watermark(_)))
            );
            if !keeps_coming && std::mem::take(&mut unflushed) {
                if let Err(trouble) = retrying!(slot, sink.flush()) {
                    // Dropping the question would answer it before the run knows of the failure.
                    if let Some(Arrival::Flush(done)) = arrival {
                        slot.inbox.push(Message::Flush(done));
                    }
                    return Err(trouble);
                }
                intake.skip_time();
            }
            match arrival {
                Some(Arrival::Work(mut work)) => {
                    intake.top_up::<S::In>(&mut work);
                    self.write(&mut sink, &mut position, &*work.batch).await?;
                    intake.advance_batch(work.remaining(), Instant::now());
                    recycle(work.batch);
                    unflushed = true;
                    turn.yield_if_over().await;
                }
                Some(Arrival::Held) => turn.yield_if_over().await,
                Some(Arrival::Signal(Signal::Watermark(_))) => {}
                Some(Arrival::Signal(Signal::End(_))) => slot.board.worker_ended(),
                Some(Arrival::Flush(done)) => _ = done.send(()),
                Some(Arrival::Close(outcome, done)) => {
                    // The run must know of a failure before it hears that the sink is closed.
                    if let Err(trouble) = retrying!(slot, sink.close(outcome)) {
                        slot.board.fail(format!("{}: {trouble}", slot.place));
                    }
                    drop(sink);
                    slot.inbox.close();
                    let _ = done.send(());
                    return Ok(());
                }
                None => {
                    intake.rest();
                    slot.inbox.bell.wait().await;
                }
            }
        }
    }

    async fn write(
        &self,
        sink: &mut S,
        position: &mut S::Position,
        batch: &dyn AnyBatch,
    ) -> Result<(), Trouble> {
        let items = Items::new(&batch.typed::<S::In>().items);
        retrying!(self.slot, {
            items.rejected.lock().clear();
            sink.write(&items, position)
        })?;
        let mut rejected = items.rejected.into_inner();
        rejected.sort_by_key(|(index, _)| *index);
        rejected.dedup_by_key(|(index, _)| *index);
        self.slot.meter.handled.add((batch.len() - rejected.len()) as u64);
        for (index, reason) in rejected {
            self.slot.dead_letter(batch.letter(index, reason));
        }
        Ok(())
    }
}
