//! Runs a [`Sink`], straight from its queue or through an outbox.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::backoff::retrying;
use super::guard::guard;
use super::{Failure, Outbox, Saved, Slot, Task, Trouble, Turn};
use crate::api::{Commit, Error, ItemId, Items, Severity, Sink};
use crate::checkpoint::{SavedWorker, guarded};
use crate::define::Factory;
use crate::flow::{AnyBatch, Arrival, Intake, Message, Signal, recycle};
use crate::report::Outcome;

pub(crate) enum SinkOrder {
    /// Reply with what a checkpoint holds of it.
    Save(oneshot::Sender<Saved>),
    /// The run is over. Reply once closed.
    Close(Outcome, oneshot::Sender<()>),
}

/// A sink is never restarted, so its task keeps only what a checkpoint needs.
pub(crate) struct SinkTask<S> {
    make: Factory<S>,
    slot: Arc<Slot>,
    /// What it starts from. With an outbox, its position is kept current here.
    saved: Mutex<SavedWorker>,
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

    fn save(&self) -> BoxFuture<'_, Saved> {
        Box::pin(async {
            let Some(outbox) = &self.slot.outbox else {
                let (reply, saved) = oneshot::channel();
                self.slot.inbox.send(Message::ToSink(SinkOrder::Save(reply)));
                return saved.await.map_err(|_| "its sink is gone")?;
            };
            let ((batches, count), slot) = (guarded(|| outbox.save())?, self.slot.clone());
            let mut commit = Commit::default();
            commit.after(move || slot.outbox.iter().for_each(|outbox| outbox.release(count)));
            let position = self.saved.lock().position.clone();
            Ok((SavedWorker { position, outbox: batches, ..self.slot.saved() }, commit))
        })
    }

    fn restore(&self, mut saved: SavedWorker) -> Result<(), String> {
        saved.position::<S::Position>()?;
        if let Some(outbox) = &self.slot.outbox {
            outbox.restore(std::mem::take(&mut saved.outbox))?;
        }
        *self.saved.lock() = saved;
        Ok(())
    }
}

type Close = (Outcome, oneshot::Sender<()>);

/// The part of a batch that one `write` was given.
struct Written {
    indexes: Range<usize>,
    /// Those that it refused, counting from the first, with its reasons.
    rejected: Vec<(usize, String)>,
}

impl<S: Sink> SinkTask<S> {
    pub fn build(make: Factory<S>, slot: Arc<Slot>) -> Arc<dyn Task> {
        Arc::new(Self { make, slot, saved: Mutex::default() })
    }

    async fn serve(&self) -> Result<(), Trouble> {
        let (slot, mut started) = (&*self.slot, None);
        let (outcome, done) = match &slot.outbox {
            None => self.write_from_queue(&mut started).await?,
            Some(outbox) => tokio::select! {
                biased;
                close = self.fill(outbox) => close,
                Err(trouble) = self.write_from(outbox, &mut started) => return Err(trouble),
            },
        };
        // The run must know of a failure before it hears that the sink is closed.
        if let Some(mut sink) = started
            && let Err(trouble) = retrying!(slot, sink.close(outcome))
        {
            slot.fail(trouble);
        }
        slot.inbox.close();
        let _ = done.send(());
        Ok(())
    }

    async fn start(&self) -> Result<(S, S::Position), Trouble> {
        let mut sink = guard(|| Ok((self.make)()))?;
        let mut position = guard(|| self.saved.lock().position().map_err(Error::fatal))?;
        self.slot.meter.set_engaged(true);
        retrying!(self.slot, sink.start(&mut position, &self.slot.place))?;
        self.slot.meter.set_engaged(false);
        Ok((sink, position))
    }

    async fn write_from_queue(&self, started: &mut Option<S>) -> Result<Close, Trouble> {
        let (slot, (sink, mut position)) = (&*self.slot, self.start().await?);
        let (sink, mut ids) = (started.insert(sink), ItemId::first());
        let (mut intake, mut turn) = (Intake::new(self.slot.clone()), Turn::new());
        let mut unflushed = false;
        loop {
            let arrival = intake.next();
            let keeps_coming = matches!(
                arrival,
                Some(Arrival::Work(_) | Arrival::Held | Arrival::Signal(Signal::Watermark(_)))
            );
            if !keeps_coming && std::mem::take(&mut unflushed) {
                if let Err(trouble) = self.flush(sink).await {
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
                    let (first_id, mut done) = (ids.take(work.batch.len()), 0);
                    while done < work.batch.len() {
                        let written =
                            self.write(sink, &mut position, &*work.batch, first_id, done).await?;
                        done = self.settle(&*work.batch, written);
                    }
                    intake.advance_batch(work.remaining(), Instant::now());
                    recycle(work.batch);
                    unflushed = true;
                    turn.yield_if_over().await;
                }
                Some(Arrival::ToSink(SinkOrder::Save(reply))) => {
                    let mut commit = Commit::default();
                    if let Err(trouble) =
                        retrying!(slot, sink.checkpoint(&mut position, &mut commit))
                    {
                        slot.inbox.push(Message::ToSink(SinkOrder::Save(reply)));
                        return Err(trouble);
                    }
                    let position = guarded(|| SavedWorker::encode_position(&position));
                    let _ =
                        reply
                            .send(position.map(|position| {
                                (SavedWorker { position, ..slot.saved() }, commit)
                            }));
                    intake.skip_time();
                }
                other => {
                    if let Some(close) = self.attend(other, &mut intake, &mut turn).await {
                        return Ok(close);
                    }
                }
            }
        }
    }

    /// Deals with an arrival that is the same with an outbox and without.
    async fn attend(
        &self,
        arrival: Option<Arrival>,
        intake: &mut Intake,
        turn: &mut Turn,
    ) -> Option<Close> {
        match arrival {
            Some(Arrival::Held) => turn.yield_if_over().await,
            Some(Arrival::Signal(Signal::Watermark(_))) => {}
            Some(Arrival::Signal(Signal::End(_))) => self.slot.board.worker_ended(),
            Some(Arrival::Flush(done) | Arrival::Probe(done)) => _ = done.send(()),
            Some(Arrival::ToSink(SinkOrder::Close(outcome, done))) => return Some((outcome, done)),
            Some(Arrival::Work(_) | Arrival::ToSink(SinkOrder::Save(_))) => {
                unreachable!("its caller takes those")
            }
            None => {
                intake.rest();
                self.slot.inbox.bell.wait().await;
            }
        }
        None
    }

    async fn fill(&self, outbox: &Outbox) -> Close {
        let (slot, mut ids) = (&*self.slot, ItemId::first());
        let (mut intake, mut turn) = (Intake::new(self.slot.clone()), Turn::new());
        loop {
            // A reload waits for a replay, and may be what mends the destination.
            let has_room = !outbox.is_full() || slot.is_paused() || slot.board.is_replaying();
            match has_room.then(|| intake.next()).flatten() {
                Some(Arrival::Work(mut work)) => {
                    intake.top_up::<S::In>(&mut work);
                    intake.advance_batch(work.remaining(), Instant::now());
                    outbox.push(ids.take(work.batch.len()), work.batch, 0);
                    slot.board.wants_checkpoint.notify_one();
                    turn.yield_if_over().await;
                }
                other => {
                    if let Some(close) = self.attend(other, &mut intake, &mut turn).await {
                        return close;
                    }
                }
            }
        }
    }

    async fn write_from(
        &self,
        outbox: &Outbox,
        started: &mut Option<S>,
    ) -> Result<Infallible, Trouble> {
        let (slot, (sink, mut position)) = (&*self.slot, self.start().await?);
        let (sink, mut turn) = (started.insert(sink), Turn::new());
        loop {
            let (first_id, batch, done) = outbox.first().await;
            let written = self.write(sink, &mut position, &*batch, first_id, done).await?;
            self.flush(sink).await?;
            let position = guard(|| SavedWorker::encode_position(&position).map_err(Error::fatal))?;
            // A checkpoint must hold either the batch or its dead letters.
            let no_capture = slot.board.capturing.lock().await;
            self.saved.lock().position = position;
            outbox.advance(self.settle(&*batch, written));
            drop(no_capture);
            // Until a checkpoint knows that they have left, a crash would send them again.
            if outbox.is_empty() {
                slot.board.wants_checkpoint.notify_one();
            }
            slot.inbox.bell.ring();
            turn.yield_if_over().await;
        }
    }

    async fn write(
        &self,
        sink: &mut S,
        position: &mut S::Position,
        batch: &dyn AnyBatch,
        first_id: ItemId,
        done: usize,
    ) -> Result<Written, Trouble> {
        let indexes = done..batch.len().min(done.saturating_add(sink.largest_batch().max(1)));
        self.slot.place.common.watchers.sample(batch, indexes.clone());
        let items =
            Items::new(&batch.typed::<S::In>().items[indexes.clone()], first_id.after(done));
        self.slot.meter.awaiting.set_running(true);
        retrying!(self.slot, {
            items.rejected.lock().clear();
            sink.write(&items, position)
        })?;
        self.slot.meter.awaiting.set_running(false);
        Ok(Written { indexes, rejected: items.rejected.into_inner() })
    }

    async fn flush(&self, sink: &mut S) -> Result<(), Trouble> {
        self.slot.meter.awaiting.set_running(true);
        retrying!(self.slot, sink.flush())?;
        self.slot.meter.awaiting.set_running(false);
        Ok(())
    }

    /// Gives how many of the batch's items are done.
    fn settle(&self, batch: &dyn AnyBatch, Written { indexes, mut rejected }: Written) -> usize {
        rejected.sort_by_key(|(index, _)| *index);
        rejected.dedup_by_key(|(index, _)| *index);
        self.slot.meter.handled.add((indexes.len() - rejected.len()) as u64);
        self.slot.meter.beats.add(1);
        for (index, reason) in rejected {
            self.slot.dead_letter(batch.letter(indexes.start + index, reason));
        }
        indexes.end
    }
}
