use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use brisa_record::{Field, Number, OwnedValue, Record, RecordKey};
use brisa_runtime::{Context, Declaration, Error, Origin, Result, Time, Upstream, View, Worker};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::MOST_SLOTS;
use crate::increase::number_in;
use crate::sparse::Sparse;

/// Keeps the records with the largest values of a field.
///
/// Emits them largest first: for each window if its input is windows of `every`, and otherwise at the
/// end. A record whose value is missing is passed over, and of equal ones the first read wins.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Top {
    /// How many.
    n: usize,
    /// The field, which holds a number. For the smallest, rank by a negated copy that a `map` has set.
    #[schemars(with = "String")]
    by: Field,
    /// True ranks the rows of all windows together, at the end, as for the busiest days.
    #[serde(default)]
    overall: bool,
}

/// The best first. The last part keeps equals apart, in the order that they came.
type Rank = (Reverse<Number>, Origin, u64);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Ranking {
    records: BTreeMap<Rank, Record>,
    admitted: u64,
}

const ONE_NANOSECOND: Duration = Duration::from_nanos(1);

impl Top {
    fn ranks_each_window(&self, upstream: Upstream) -> bool {
        upstream.is_windows && !self.overall
    }

    /// Emits the rankings of the windows whose rows are before `end`.
    fn emit_before(&self, end: Time, rankings: &mut Sparse<Ranking>, context: &mut Context<Self>) {
        let by_window = self.ranks_each_window(context.place().upstream());
        while let Some((time, ranking)) = rankings.pop_before(end.as_nanos()) {
            let time = if by_window { Time::from_nanos(time) } else { context.time() };
            ranking.records.into_values().for_each(|record| context.emit_at(time, record));
        }
    }
}

fn schedule(rankings: &Sparse<Ranking>, context: &mut Context<Top>) {
    if let Some(time) = rankings.oldest() {
        context.set_event_timer("close", Time::from_nanos(time) + ONE_NANOSECOND);
    }
}

impl Worker for Top {
    type In = Record;
    type Key = RecordKey;
    /// By the time of a window's rows.
    type State = Sparse<Ranking>;
    type Out = Record;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.needs_field("by", self.by.name());
        stage.state_depends_on("by", self.by.name());
        stage.state_depends_on("n", self.n);
        stage.state_depends_on("overall", self.overall);
        stage.keeps_fields();
        stage.emits_by_key();
        let overall = self.overall;
        if overall {
            stage.emits_windows(false);
        }
        stage.accumulates();
        if !(1..=MOST_SLOTS as usize).contains(&self.n) {
            stage.refuse("n", format_args!("it must be from 1 to {MOST_SLOTS}"));
        }
        stage.refuse_if(if overall { "overall" } else { "n" }, move |taken| {
            let remedy = if overall {
                "leave out `overall`"
            } else {
                "put a `window` with `every` before it"
            };
            let is_refused = taken.upstream.is_endless && (overall || !taken.upstream.is_windows);
            is_refused
                .then(|| format!("`top` emits at the end, which endless input lacks; {remedy}"))
        });
    }

    fn process(
        &mut self,
        record: &Record,
        rankings: &mut Self::State,
        context: &mut Context<Self>,
    ) -> Result {
        let Some(number) = number_in(&self.by, record)? else { return Ok(()) };
        let by_window = self.ranks_each_window(context.place().upstream());
        if by_window && context.time() < context.watermark() {
            return Err(Error::reject("too late: the top of its window has been emitted"));
        }
        let time = if by_window { context.time().as_nanos() } else { 0 };
        let (Ranking { records, admitted }, is_new) = rankings.entry(time, Ranking::default);
        let rank = (Reverse(number), context.origin(), *admitted);
        if records.len() < self.n
            || records
                .last_entry()
                .filter(|last| rank < *last.key())
                .map(|last| last.remove())
                .is_some()
        {
            records.insert(rank, record.clone());
            *admitted += 1;
        }
        if is_new && by_window {
            schedule(rankings, context);
        }
        Ok(())
    }

    fn timer(
        &mut self,
        _: &str,
        rankings: &mut Self::State,
        context: &mut Context<Self>,
    ) -> Result {
        self.emit_before(context.time(), rankings, context);
        schedule(rankings, context);
        Ok(())
    }

    fn finish(&mut self, rankings: &mut Self::State, context: &mut Context<Self>) -> Result {
        self.emit_before(Time::MAX, rankings, context);
        Ok(())
    }

    fn show(rankings: &Self::State, _: &View) -> Option<OwnedValue> {
        let records = rankings.iter().flat_map(|(_, ranking)| ranking.records.values());
        let top = OwnedValue::list(records.map(|record| OwnedValue::object(record.fields())));
        Some(OwnedValue::object([("top", top)]))
    }
}
