mod blocks;
mod last;
mod sessions;
mod steps;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use brisa_record::{Record, RecordKey};
use brisa_runtime::{Context, Declaration, Place, Result, Time, Upstream, Worker};
use brisa_state::Strength;
use indexmap::IndexMap;
use last::Recent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sessions::Sessions;
use steps::{Grid, Steps};

use crate::MOST_SLOTS;
use crate::aggregate::{Aggregate, Aggregates, Summary};
use crate::calendar::{Calendar, Period, Zone};
use crate::doubts::doubt_times;
use crate::keyed_rows::{KeyedRows, declare_rows, just_before};

const TIMER: &str = "close";

/// Aggregates each key's records by time, by session, or over the last few.
///
/// Emits the key fields, `start`, `end` and each of `fields`, when the watermark reaches `end`. Where
/// records can be late, each row also has a `revision`, from 0. Set one of `every`, `gap` and `last`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Window {
    /// The length of each window, such as "1m", aligned to the Unix epoch. Days, weeks ("1w", from
    /// Monday) and months ("1mo") follow `timezone`.
    every: Option<Period>,
    /// A multiple of `every`. Each window is then this long, and one ends at each step of `every`.
    over: Option<Period>,
    /// Makes sessions, which end this long after their last record.
    #[schemars(with = "Option<String>")]
    gap: Option<Duration>,
    /// Emits a row for each record, over this many of the key's last.
    last: Option<u64>,
    /// Names and their aggregates: { n = "count()", slow = "quantile(ms, 0.99)" }. There are count,
    /// count_if, sum, min, max, avg, first, last, stddev and quantile, each of an expression.
    #[schemars(with = "BTreeMap<String, String>")]
    fields: IndexMap<String, Aggregate>,
    /// Such as "Europe/Oslo". By default UTC.
    timezone: Option<Zone>,
    /// How many closed steps of `every` a late record can still change. By default 60.
    history: Option<u64>,
    /// False makes every late record a dead letter. By default its windows are emitted again.
    revise: Option<bool>,
    /// Words that stand in for a number: { down = "strong", idle = "weak" }. A strong one is the
    /// result whatever else comes, and a weak one only if no number does.
    #[serde(default)]
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    markers: BTreeMap<String, Strength>,
    #[serde(skip)]
    running: Option<Running>,
}

enum Kind {
    Steps(Grid),
    Sessions(Duration),
    Last(i64),
}

struct Running {
    kind: Kind,
    aggregates: Aggregates,
    rows: KeyedRows,
    can_be_late: bool,
    /// Whether the watermark closes windows here. If not, they all wait for the end.
    closes: bool,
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
trait Emit: FnMut(Range<Time>, &Summary, u64) {}

impl<F: FnMut(Range<Time>, &Summary, u64)> Emit for F {}

impl Window {
    /// The error names its option.
    fn kind(&self) -> std::result::Result<Kind, (&'static str, String)> {
        let refuse = |option, reason: &str| Err((option, reason.to_owned()));
        let slots = |option, count: u64| match i64::try_from(count) {
            Ok(count @ ..=MOST_SLOTS) => Ok(count),
            _ => Err((
                option,
                format!("each key would need {count} slots, and can have {MOST_SLOTS}"),
            )),
        };
        let for_steps = [
            ("over", self.over.is_some()),
            ("timezone", self.timezone.is_some()),
            ("history", self.history.is_some()),
        ];
        if let (None, Some((option, _))) =
            (self.every, for_steps.into_iter().find(|(_, is_set)| *is_set))
        {
            return refuse(option, "it has no use without `every`");
        }
        match (self.every, self.gap, self.last) {
            (Some(every), None, None) => {
                let Some(width) = self.over.unwrap_or(every).in_steps_of(every) else {
                    return refuse("over", "it must be a multiple of `every`");
                };
                Ok(Kind::Steps(Grid {
                    calendar: Calendar::new(every, self.timezone.as_ref()),
                    width: slots("over", width as u64)?,
                    history: slots("history", self.history.unwrap_or(60))?,
                    revises: self.revise != Some(false),
                }))
            }
            (None, Some(Duration::ZERO), None) => refuse("gap", "it must be longer than zero"),
            (None, Some(gap), None) => Ok(Kind::Sessions(gap)),
            (None, None, Some(0)) => refuse("last", "it must be at least 1"),
            (None, None, Some(count)) => slots("last", count).map(Kind::Last),
            _ => refuse("every", "set just one of `every`, `gap` and `last`"),
        }
    }

    fn running(&mut self) -> &mut Running {
        self.running.as_mut().expect("`start` runs first")
    }
}

fn own_fields(fields: impl IntoIterator<Item = String>, upstream: Upstream) -> Vec<String> {
    let revision = upstream.can_be_late.then(|| "revision".to_owned());
    ["start", "end"].map(String::from).into_iter().chain(fields).chain(revision).collect()
}

impl Running {
    fn row(&mut self, times: Range<Time>, summary: &Summary, revision: u64) -> &mut KeyedRows {
        write_row(
            &mut self.rows,
            &self.aggregates,
            times,
            summary,
            self.can_be_late.then_some(revision),
        )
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
    fn close(&mut self, state: &mut Windows, watermark: Time, context: &mut Context<Window>) {
        self.emitting(context, |kind, emit| {
            match (&mut *kind, &mut *state) {
                (Kind::Steps(grid), Windows::Steps(steps)) => steps.close(grid, watermark, emit),
                (Kind::Sessions(gap), Windows::Sessions(sessions)) => {
                    sessions.close(*gap, watermark, emit)
                }
                _ => {}
            }
            state.next_due(kind).filter(|_| watermark < Time::MAX)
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

    fn open_count(&self) -> usize {
        match self {
            Self::Steps(steps) => steps.open.len(),
            Self::Sessions(sessions) => sessions.iter().len(),
            Self::None | Self::Last(_) => 0,
        }
    }
}

fn merge(
    window: &mut Window,
    part: &Windows,
    state: &mut Windows,
    context: &mut Context<Window>,
) -> Result {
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
        window.running().schedule(state, context);
    }
    Ok(())
}

impl Worker for Window {
    type In = Record;
    type Key = RecordKey;
    type State = Windows;
    type Out = Record;

    fn declare(&self, stage: &mut Declaration<Self>) {
        self.fields
            .values()
            .flat_map(Aggregate::fields)
            .for_each(|field| stage.needs_field("fields", field));
        let names = Vec::from_iter(self.fields.keys().cloned());
        declare_rows(stage, "fields", move |taken| own_fields(names.clone(), taken.upstream));
        stage.accumulates();
        stage.emits_windows(self.every.is_some());
        match self.kind() {
            Err((option, reason)) => stage.refuse(option, reason),
            Ok(Kind::Last(_)) => {
                stage.needs_order();
                stage.changes_only(own_fields(self.fields.keys().cloned(), Upstream::default()));
            }
            Ok(kind) => {
                stage.emits_by_key();
                stage.combine_in_context(merge, |part| 2 * part.open_count());
                if matches!(kind, Kind::Steps(Grid { revises: true, history: 1.., .. })) {
                    stage.revises_unless("revise");
                }
            }
        }
        self.every.into_iter().for_each(|every| Calendar::doubt(every, self.timezone.as_ref()));
    }

    fn start(&mut self, place: &Place) -> Result {
        if self.last.is_none() {
            doubt_times(place, if self.gap.is_some() { "gap" } else { "every" });
        }
        let upstream = place.upstream();
        self.running = Some(Running {
            kind: self.kind().expect("the check has passed it"),
            rows: KeyedRows::new(place, &own_fields(self.fields.keys().cloned(), upstream)),
            aggregates: Aggregates::new(std::mem::take(&mut self.fields), self.markers.clone()),
            can_be_late: upstream.can_be_late,
            closes: upstream.can_be_late && !place.is_combiner(),
        });
        Ok(())
    }

    #[inline]
    fn process(
        &mut self,
        record: &Record,
        state: &mut Windows,
        context: &mut Context<Self>,
    ) -> Result {
        let (running, time, watermark) = (self.running(), context.time(), context.watermark());
        let sample = running.aggregates.sample(record, time, context.origin())?;
        let has_opened = match &mut running.kind {
            Kind::Steps(grid) => {
                let (steps, step) = (of_kind!(state, Steps), grid.calendar.step_of(time));
                if time < watermark && grid.is_late(step, watermark)? {
                    let sample = sample.clone();
                    running.emitting(context, |kind, emit| {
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
                running.row(times, &total, 0).end(time, context);
                running.rows.emit(context);
                false
            }
        };
        if has_opened {
            running.schedule(state, context);
        }
        Ok(())
    }

    /// Only what was due by the timer's own time closes, so that all keys' rows leave in time order.
    fn timer(&mut self, _: &str, state: &mut Windows, context: &mut Context<Self>) -> Result {
        self.running().close(state, context.time(), context);
        Ok(())
    }

    fn finish(&mut self, state: &mut Windows, context: &mut Context<Self>) -> Result {
        self.running().close(state, Time::MAX, context);
        match state {
            Windows::Steps(steps) if !steps.is_empty() => context.finish_later(),
            _ => *state = Windows::None,
        }
        Ok(())
    }

    #[inline]
    fn is_empty(state: &Windows) -> bool {
        match state {
            Windows::None => true,
            Windows::Steps(steps) => steps.is_empty(),
            Windows::Sessions(sessions) => sessions.is_empty(),
            Windows::Last(_) => false,
        }
    }
}
