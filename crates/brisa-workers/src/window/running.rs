//! The three kinds of window behind one set of operations, and their rows and timers.

use std::ops::Range;
use std::time::Duration;

use brisa_record::Record;
use brisa_runtime::{Context, Result, Time};
use serde::{Deserialize, Serialize};

use super::Window;
use super::last::Recent;
use super::sessions::Sessions;
use super::steps::{Grid, Steps};
use crate::aggregate::{Aggregates, Summary};
use crate::keyed_rows::{KeyedRows, just_before};

const TIMER: &str = "close";

pub(super) enum Kind {
    Steps(Grid),
    Sessions(Duration),
    Last(i64),
}

pub(super) struct Running {
    pub kind: Kind,
    pub aggregates: Aggregates,
    pub rows: KeyedRows,
    pub can_be_late: bool,
    /// Whether the watermark closes windows here. If not, they all wait for the end.
    pub closes: bool,
}

/// One key's windows.
#[derive(Default, Serialize, Deserialize)]
pub(crate) enum Windows {
    #[default]
    None,
    Steps(Steps),
    Sessions(Sessions),
    Last(Box<Recent>),
}

/// The state of this kind, which a new key has yet to get.
macro_rules! of_kind {
    ($state:expr, $kind:ident) => {{
        if !matches!($state, Windows::$kind(_)) {
            *$state = Windows::$kind(Default::default());
        }
        let Windows::$kind(inner) = $state else { unreachable!() };
        inner
    }};
}

/// Takes a window's times, its summary and its revision.
pub(super) trait Emit: FnMut(Range<Time>, &Summary, u64) {}

impl<F: FnMut(Range<Time>, &Summary, u64)> Emit for F {}

impl Running {
    #[inline]
    pub fn add(
        &mut self,
        record: &Record,
        state: &mut Windows,
        context: &mut Context<Window>,
    ) -> Result {
        let (time, watermark) = (context.time(), context.watermark());
        let sample = self.aggregates.sample(record, time, context.origin())?;
        let has_opened = match &mut self.kind {
            Kind::Steps(grid) => {
                let (steps, step) = (of_kind!(state, Steps), grid.calendar.step_of(time));
                if time < watermark && grid.is_late(step, watermark)? {
                    let sample = sample.clone();
                    self.emitting(context, |kind, emit| {
                        let Kind::Steps(grid) = kind else { unreachable!("it has just matched") };
                        steps.revise(grid, step, &sample, watermark, emit);
                        steps.next_due(grid)
                    });
                    return Ok(());
                }
                steps.add(step, sample)
            }
            Kind::Sessions(gap) => {
                let sessions = of_kind!(state, Sessions);
                if time < watermark {
                    sessions.admit(time..time + *gap, watermark)?;
                }
                sessions.add(time..time + *gap, sample)
            }
            Kind::Last(count) => {
                let (times, total) = of_kind!(state, Last).add(*count, time, sample);
                let revision = self.can_be_late.then_some(0);
                write_row(&mut self.rows, &self.aggregates, times, &total, revision)
                    .end(time, context);
                self.rows.emit(context);
                false
            }
        };
        if has_opened {
            self.schedule(state, context);
        }
        Ok(())
    }

    pub fn merge(&mut self, part: &Windows, state: &mut Windows, context: &mut Context<Window>) {
        let opened = match part {
            Windows::Steps(part) => {
                let steps = of_kind!(state, Steps);
                part.open.iter().filter(|(step, summary)| steps.add(*step, summary)).count()
            }
            Windows::Sessions(part) => {
                let sessions = of_kind!(state, Sessions);
                part.iter().filter(|(times, summary)| sessions.add(times.clone(), summary)).count()
            }
            Windows::None | Windows::Last(_) => 0,
        };
        if opened > 0 {
            self.schedule(state, context);
        }
    }

    /// Lends a way to emit windows, and then sets the key's timer for the time that `act` gives.
    fn emitting(
        &mut self,
        context: &mut Context<Window>,
        act: impl FnOnce(&mut Kind, &mut dyn Emit) -> Option<Time>,
    ) {
        let Self { kind, aggregates, rows, can_be_late, .. } = self;
        let due = act(kind, &mut |times: Range<Time>, summary: &Summary, revision| {
            let time = just_before(times.end);
            write_row(rows, aggregates, times, summary, can_be_late.then_some(revision))
                .end(time, context);
        });
        rows.emit(context);
        if let Some(due) = due {
            context.set_event_timer(TIMER, due);
        }
    }

    /// Emits the windows that end by `watermark`, or the first of very many.
    pub fn close(&mut self, state: &mut Windows, watermark: Time, context: &mut Context<Window>) {
        self.emitting(context, |kind, emit| {
            match (&mut *kind, &mut *state) {
                (Kind::Steps(grid), Windows::Steps(steps)) => steps.close(grid, watermark, emit),
                (Kind::Sessions(gap), Windows::Sessions(sessions)) => {
                    sessions.close(*gap, watermark, emit)
                }
                _ => {}
            }
            state.next_due(kind)
        });
    }

    fn schedule(&self, state: &Windows, context: &mut Context<Window>) {
        if self.closes
            && let Some(due) = state.next_due(&self.kind)
        {
            context.set_event_timer(TIMER, due);
        }
    }
}

#[inline]
fn write_row<'a>(
    rows: &'a mut KeyedRows,
    aggregates: &Aggregates,
    times: Range<Time>,
    summary: &Summary,
    revision: Option<u64>,
) -> &'a mut KeyedRows {
    rows.bound(times.start).bound(times.end);
    aggregates.results(summary).chain(revision.map(Into::into)).fold(rows, KeyedRows::value)
}

impl Windows {
    /// When a window closes next, or what is kept of closed ones can go.
    fn next_due(&self, kind: &Kind) -> Option<Time> {
        match (kind, self) {
            (Kind::Steps(grid), Self::Steps(steps)) => steps.next_due(grid),
            (Kind::Sessions(gap), Self::Sessions(sessions)) => sessions.next_due(*gap),
            _ => None,
        }
    }

    pub(super) fn open_count(&self) -> usize {
        match self {
            Self::Steps(steps) => steps.open.len(),
            Self::Sessions(sessions) => sessions.iter().len(),
            Self::None | Self::Last(_) => 0,
        }
    }
}
