//! A key's windows as JSON.

use std::collections::BTreeMap;
use std::ops::Range;

use brisa_record::OwnedValue;
use brisa_runtime::{Declaration, Time, View};
use indexmap::IndexMap;

use super::Window;
use super::running::Windows;
use crate::aggregate::{Aggregate, Aggregates, Summary};
use crate::calendar::Calendar;

/// The fields with their names, which may change between runs.
const NOTE: &str = "named fields";

pub(super) fn note_fields(stage: &mut Declaration<Window>, fields: &IndexMap<String, Aggregate>) {
    stage.note_for_view(
        NOTE,
        OwnedValue::object(fields.iter().map(|(name, field)| (name, field.to_string()))).borrow(),
    );
}

struct Reader {
    names: Vec<String>,
    aggregates: Aggregates,
    calendar: Option<Calendar>,
}

impl Reader {
    fn new(view: &View) -> Option<Self> {
        let fields: IndexMap<String, Aggregate> = serde_json::from_str(view.note(NOTE)?).ok()?;
        let (names, calendar) =
            (fields.keys().cloned().collect(), Calendar::of_view(view, "every"));
        Some(Self { names, aggregates: Aggregates::new(fields, BTreeMap::new()), calendar })
    }

    fn rows<'a>(&self, rows: impl Iterator<Item = (Range<Time>, &'a Summary)>) -> OwnedValue {
        OwnedValue::list(rows.map(|(times, summary)| {
            let fields =
                self.names.iter().map(String::as_str).zip(self.aggregates.results(summary));
            OwnedValue::object(
                [("start", times.start.into()), ("end", times.end.into())]
                    .into_iter()
                    .chain(fields),
            )
        }))
    }
}

/// What is `open`, and for `every` the closed steps in its `history`, oldest first.
pub(super) fn show(state: &Windows, view: &View) -> Option<OwnedValue> {
    let reader = view.prepared(|| Reader::new(view)).as_ref()?;
    let open = match state {
        Windows::None => return None,
        Windows::Sessions(sessions) => reader.rows(sessions.iter()),
        Windows::Last(recent) => {
            reader.rows(recent.total().iter().map(|(times, summary)| (times.clone(), summary)))
        }
        Windows::Steps(steps) => {
            let calendar = reader.calendar.as_ref()?;
            let timed = |(step, summary)| (calendar.start(step)..calendar.start(step + 1), summary);
            let (open, history) = (
                reader.rows(steps.open.iter().map(timed)),
                reader.rows(steps.history().map(timed)),
            );
            return Some(OwnedValue::object([("open", open), ("history", history)]));
        }
    };
    Some(OwnedValue::object([("open", open)]))
}
