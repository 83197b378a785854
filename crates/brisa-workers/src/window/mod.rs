mod blocks;
mod last;
mod running;
mod sessions;
mod show;
mod steps;

use std::collections::BTreeMap;
use std::time::Duration;

use brisa_record::{OwnedValue, Record, RecordKey};
use brisa_runtime::{Context, Declaration, Place, Result, Time, Upstream, View, Worker};
use brisa_state::Strength;
use indexmap::IndexMap;
use running::{Emit, Kind, Running, Windows};
use schemars::JsonSchema;
use serde::Deserialize;
use steps::Grid;

use crate::MOST_SLOTS;
use crate::aggregate::{Aggregate, Aggregates};
use crate::calendar::{Calendar, Period, Zone};
use crate::doubts::doubt_times;
use crate::keyed_rows::{KeyedRows, declare_rows};

const USUAL_HISTORY: u64 = 60;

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
                    history: slots("history", self.history.unwrap_or(USUAL_HISTORY))?,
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

    fn declare_state(&self, stage: &mut Declaration<Self>) {
        let aggregates = self.fields.values().map(Aggregate::to_string);
        stage.state_depends_on("fields", Vec::from_iter(aggregates).join(", "));
        show::note_fields(stage, &self.fields);
        match (self.every, self.gap) {
            (Some(every), _) => {
                Calendar::declare(stage, "every", every, self.timezone.as_ref());
                stage.state_depends_on("history", self.history.unwrap_or(USUAL_HISTORY));
                self.over.into_iter().for_each(|over| stage.state_depends_on("over", over));
            }
            (None, gap) => {
                stage.state_depends_on(if gap.is_some() { "gap" } else { "last" }, "set")
            }
        }
    }

    fn merge(
        &mut self,
        part: &Windows,
        state: &mut Windows,
        context: &mut Context<Self>,
    ) -> Result {
        self.running().merge(part, state, context);
        Ok(())
    }

    fn running(&mut self) -> &mut Running {
        self.running.as_mut().expect("`start` runs first")
    }
}

fn own_fields(fields: impl IntoIterator<Item = String>, upstream: Upstream) -> Vec<String> {
    let revision = upstream.can_be_late.then(|| "revision".to_owned());
    ["start", "end"].map(String::from).into_iter().chain(fields).chain(revision).collect()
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
                stage.combine_in_context(Self::merge, |part| 2 * part.open_count());
                if matches!(kind, Kind::Steps(Grid { revises: true, history: 1.., .. })) {
                    stage.revises_unless("revise");
                }
            }
        }
        self.declare_state(stage);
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
        self.running().add(record, state, context)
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
            // It has nothing to close, and a later run may go on with it.
            Windows::Last(_) => {}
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

    fn show(state: &Windows, view: &View) -> Option<OwnedValue> {
        show::show(state, view)
    }
}
