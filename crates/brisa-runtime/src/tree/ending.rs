//! How a run ends: by itself, on request, or by a failure.

use std::mem::ManuallyDrop;
use std::time::Duration;

use super::drain::{ask_each, drain};
use super::{Run, watchdog};
use crate::flow::Message;
use crate::report::{Outcome, Report};

/// How long the sinks get to clean up once another worker has been abandoned.
const LAST_CHANCE: Duration = Duration::from_secs(1);

/// Waits for the run to end, and sees it out.
pub(super) async fn conclude(run: &Run) -> Report {
    let in_order = async {
        wind_down(run).await;
        refuse_if_a_stage_rejected_everything(run);
        close_sinks(run).await;
    };
    tokio::select! {
        () = in_order => {}
        abandoned = watchdog::watch(run) => {
            run.board.fail(abandoned);
            let _ = tokio::time::timeout(LAST_CHANCE, close_sinks(run)).await;
        }
    }
    run.taps.iter().for_each(|tap| tap.close());
    let outcome = outcome(run);
    if outcome == Outcome::Completed {
        run.board.dead_letters.remove_if_stale();
    }
    Report { outcome: Some(outcome), ..run.report() }
}

async fn wind_down(run: &Run) {
    let board = &run.board;
    let status =
        board.wait_for(|status| status.open_workers == 0 || status.is_ending_early()).await;
    if status.open_workers == 0 {
        return;
    }
    run.taps.iter().for_each(|tap| tap.close_if_input());
    // This pause never ends.
    let paused = ManuallyDrop::new(drain(run).await);
    // After a failure nothing is told that its input has ended, so no partial total comes out.
    if board.status().failure.is_none() {
        run.generators().for_each(|slot| slot.inbox.send(Message::Stop));
        let status =
            board.wait_for(|status| status.open_workers == 0 || status.failure.is_some()).await;
        if status.failure.is_some() {
            paused.flush().await;
        }
    }
}

fn refuse_if_a_stage_rejected_everything(run: &Run) {
    if !run.finite || outcome(run) != Outcome::Completed {
        return;
    }
    let stages = run.report().stages;
    if let Some(stage) = stages.iter().find(|stage| stage.handled == 0 && stage.dead_letters > 0) {
        run.board.fail(format!("stage `{}` rejected every item", stage.name));
    }
}

async fn close_sinks(run: &Run) {
    let outcome = outcome(run);
    let sinks = run.stages.iter().filter(|stage| stage.is_sink).flat_map(|stage| &stage.workers);
    ask_each(Vec::from_iter(sinks), |done| Message::Close(outcome, done)).await;
}

fn outcome(run: &Run) -> Outcome {
    match run.board.status() {
        status if status.failure.is_some() => Outcome::Failed,
        status if status.output_closed => Outcome::OutputClosed,
        status if status.cut_short && run.finite => Outcome::Interrupted,
        status if status.stop_requested && !run.finite => Outcome::Stopped,
        _ => Outcome::Completed,
    }
}
