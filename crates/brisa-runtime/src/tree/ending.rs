//! How a run ends: by itself, on request, by a failure, or to make way for another.

use std::mem::ManuallyDrop;
use std::time::Duration;

use futures_util::future::join_all;

use super::checkpointer::Checkpointer;
use super::drain::{Paused, ask_each, drain, until};
use super::{Pause, Run};
use crate::flow::Message;
use crate::report::Outcome;
use crate::tasks::{Outbox, SinkOrder, Stop};

/// How long a stop waits for the outboxes. What is left in them is safe in the checkpoint.
const OUTBOX_GRACE: Duration = Duration::from_secs(2);

/// Sees out a run without checkpoints: a stop ends its input.
pub(super) async fn wind_down(run: &Run) {
    let board = &run.board;
    if board.status().open_workers > 0 {
        run.hatches.iter().for_each(|hatch| hatch.close_if_input());
        // This pause never ends.
        let paused = ManuallyDrop::new(drain(run).await);
        // After a failure nothing is told that its input has ended, so no partial total comes out.
        if board.status().failure.is_none() {
            run.generators().for_each(|slot| slot.inbox.send(Message::Stop(Stop::End)));
            let status =
                board.wait_for(|status| status.open_workers == 0 || status.failure.is_some()).await;
            if status.failure.is_some() {
                paused.flush().await;
            }
        }
    }
    refuse_if_a_stage_rejected_everything(run);
}

/// Sees out a run with checkpoints: a stop leaves its windows open, for the next run.
pub(super) async fn wind_down_saving(run: &Run, checkpointer: &mut Checkpointer) {
    run.hatches.iter().for_each(|hatch| hatch.seal_if_input());
    suspend(run, drain(run).await).await;
    refuse_if_a_stage_rejected_everything(run);
    save_last(run, checkpointer, true).await;
}

/// Stops the generators without ending their input, and handles all that they have brought.
pub(super) async fn suspend(run: &Run, paused: Paused<'_>) {
    // This pause never ends.
    let paused = ManuallyDrop::new(paused);
    if run.board.status().failure.is_none() {
        run.generators().for_each(|slot| slot.inbox.send(Message::Stop(Stop::Suspend)));
        paused.flush().await;
    }
    if run.board.status().open_workers > 0 {
        run.board.input_cut_short();
    }
}

/// Takes a checkpoint, lets the outboxes empty, and notes what left them. If no reload follows, it `is_last`,
/// and a run whose input has ended waits for them until it is stopped.
pub(super) async fn save_last(run: &Run, checkpointer: &mut Checkpointer, is_last: bool) {
    let waiting =
        || run.slots().filter(|slot| slot.outbox.as_ref().is_some_and(|outbox| !outbox.is_empty()));
    let had_items = waiting().next().is_some();
    if !checkpointer.take(run, is_last).await || !had_items {
        return;
    }
    if is_last && !run.board.status().cut_short {
        until(|| waiting().next().is_none() || run.board.status().is_ending_early()).await;
    }
    let emptied = until(|| waiting().all(|slot| slot.is_stuck()) || run.board.status().is_broken());
    let _ = tokio::time::timeout(OUTBOX_GRACE, emptied).await;
    for slot in waiting() {
        slot.outbox.iter().for_each(Outbox::seal);
        run.board.input_cut_short();
        tracing::warn!(parent: &slot.span, "{} has items left in its outbox, which are kept for its next start", slot.place);
    }
    checkpointer.take(run, is_last).await;
}

fn refuse_if_a_stage_rejected_everything(run: &Run) {
    if !run.whole.finite || outcome(run) != Outcome::Completed {
        return;
    }
    let stages = run.report().stages;
    if let Some(stage) = stages.iter().find(|stage| stage.handled == 0 && stage.dead_letters > 0) {
        run.board.fail(format!("stage `{}` rejected every item", stage.name));
    }
}

pub(super) async fn close_sinks(run: &Run, outcome: Outcome) {
    // Otherwise a full outbox would not look at its queue.
    run.board.set_pause(Pause::Everything);
    let close = |done| Message::ToSink(SinkOrder::Close(outcome, done));
    let sinks = run.stages.iter().filter(|stage| stage.is_sink);
    join_all(sinks.map(|stage| ask_each(&stage.workers, close))).await;
    run.board.dead_letters.close().unwrap_or_else(|error| run.board.fail(error));
}

pub(super) fn outcome(run: &Run) -> Outcome {
    match run.board.status() {
        status if status.failure.is_some() => Outcome::Failed,
        status if status.output_closed => Outcome::OutputClosed,
        status if status.cut_short && run.whole.finite => Outcome::Interrupted,
        status if status.stop_requested && !run.whole.finite => Outcome::Stopped,
        _ => Outcome::Completed,
    }
}
