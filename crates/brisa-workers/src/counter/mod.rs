#[cfg(feature = "nats")]
mod sites;
mod totals;

use std::ops::RangeInclusive;
use std::time::Duration;

use brisa_expression::Expression;
use brisa_record::{Number, OwnedValue, Record, RecordKey};
use brisa_runtime::{Context, Declaration, Error, Place, Result, Time, Upstream, View, Worker};
use brisa_state::DeltaCounter;
use schemars::JsonSchema;
use serde::Deserialize;
use totals::{EMIT_TIMER, Running, Totals};

use crate::calendar::{Calendar, Period, Zone};
use crate::doubts::doubt_times;
use crate::keyed_rows::{KeyedRows, declare_rows};

/// Keeps a total for each key, within bounds if it has any.
///
/// Emits the key fields and `total`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Counter {
    /// An expression that gives a signed integer. By default 1. A missing value adds nothing.
    #[schemars(with = "Option<String>")]
    add: Option<Expression>,
    /// An expression. Where it has a value, that replaces the total instead.
    #[schemars(with = "Option<String>")]
    set: Option<Expression>,
    /// A number or an expression. A change that would take the total above it is refused.
    #[schemars(with = "Option<String>")]
    max: Option<Expression>,
    /// Likewise for a change that would take it below.
    #[schemars(with = "Option<String>")]
    min: Option<Expression>,
    /// A period such as "1m" or "1mo", each of which is counted from zero. Totals then have its `start`.
    reset: Option<Period>,
    /// For `reset` by days, weeks or months. By default UTC.
    timezone: Option<Zone>,
    /// "totals" gives each key once at the end of finite input, and on endless input the keys that have
    /// changed. "each" gives each record, plus `accepted` and the `total` after it.
    #[serde(default)]
    emit: Emit,
    /// How often changed totals are emitted on endless input. By default "1s".
    #[schemars(with = "Option<String>")]
    emit_every: Option<Duration>,
    /// Shares the counter with the stages of the same name at other sites: { url = "nats://…", site = "eu",
    /// sites = ["eu", "us"] }. Each may use an equal share of a bound, and `total` is the sum of all.
    #[cfg(feature = "nats")]
    replicate: Option<sites::Replicate>,
    #[cfg(feature = "nats")]
    #[serde(skip)]
    site: Option<sites::Site>,
    #[serde(skip)]
    running: Option<Running>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Emit {
    #[default]
    Totals,
    Each,
}

#[inline(always)]
fn integer(expression: &Expression, record: &Record, time: Time) -> Result<Option<i128>> {
    if let Some(Number::Integer(integer)) = expression.plain_number(record) {
        return Ok(Some(integer));
    }
    let whole = |number: Number| {
        number.to_integer().ok_or_else(|| {
            Error::reject(format_args!(
                "`{expression}` is {}, and a counter takes integers of at most 64 bits",
                number.to_f64()
            ))
        })
    };
    expression.number(record, time.as_nanos())?.map(whole).transpose()
}

impl Counter {
    fn running(&mut self) -> &mut Running {
        self.running.as_mut().expect("`start` runs first")
    }

    fn is_replicated(&self) -> bool {
        #[cfg(feature = "nats")]
        return self.replicate.is_some();
        #[cfg(not(feature = "nats"))]
        false
    }

    fn own_fields(&self) -> Vec<String> {
        self.reset.map(|_| "start").into_iter().chain(["total"]).map(String::from).collect()
    }

    /// One that is missing does not bind.
    #[inline(always)]
    fn bounds(&self, record: &Record, time: Time) -> Result<RangeInclusive<i128>> {
        let bound = |expression: &Option<Expression>, round: fn(f64) -> f64| -> Result<_> {
            let Some(expression) = expression else { return Ok(None) };
            let number = expression.number(record, time.as_nanos())?;
            Ok(number.map(|number| {
                number.to_integer().unwrap_or_else(|| round(number.to_f64()) as i128)
            }))
        };
        Ok(bound(&self.min, f64::ceil)?.unwrap_or(i128::MIN)
            ..=bound(&self.max, f64::floor)?.unwrap_or(i128::MAX))
    }

    fn merge(&mut self, part: &Totals, totals: &mut Totals, context: &mut Context<Self>) -> Result {
        let running = self.running();
        let mut add = |period, part: &DeltaCounter| {
            running.change(totals, period, context, |own| own.add(part.unsent()))
        };
        match part {
            Totals::None | Totals::Shared(_) => {}
            Totals::One(part) => add(None, part),
            Totals::ByPeriod(parts) => {
                parts.iter().for_each(|(period, part)| add(Some(period), part))
            }
        }
        Ok(())
    }
}

impl Worker for Counter {
    type In = Record;
    type Key = RecordKey;
    type State = Totals;
    type Out = Record;

    fn declare(&self, stage: &mut Declaration<Self>) {
        for (option, expression) in
            [("add", &self.add), ("set", &self.set), ("max", &self.max), ("min", &self.min)]
        {
            expression
                .iter()
                .flat_map(Expression::fields)
                .for_each(|field| stage.needs_field(option, field));
        }
        stage.accumulates();
        stage.state_depends_on("emit", if self.emit == Emit::Each { "each" } else { "totals" });
        if self.emit == Emit::Each {
            stage.adds_fields(["accepted", "total"]);
        } else {
            let own = self.own_fields();
            declare_rows(stage, "emit", move |_| own.clone());
            stage.emits_by_key();
            stage.emits_windows(false);
        }
        if self.emit == Emit::Each || self.set.is_some() || self.max.is_some() || self.min.is_some()
        {
            stage.needs_order();
        } else if !self.is_replicated() {
            let cost = |part: &Totals| {
                if let Totals::ByPeriod(periods) = part { periods.len() } else { 1 }
            };
            stage.combine_in_context(Self::merge, cost);
        }
        #[cfg(feature = "nats")]
        if let Some(replicate) = &self.replicate {
            replicate.declare(self, stage);
            self.set.iter().for_each(|_| {
                stage.refuse(
                    "set",
                    "with `replicate`, sites that each set a total would add those up",
                )
            });
        }
        let is_fixed = [&self.min, &self.max].into_iter().flatten().all(Expression::is_constant);
        if is_fixed
            && self.bounds(&Record::new(), Time::default()).is_ok_and(|bounds| bounds.is_empty())
        {
            stage.refuse("max", "it is below `min`");
        }
        match self.emit_every {
            Some(_) if self.emit == Emit::Each => {
                stage.refuse("emit_every", "it is for `emit = \"totals\"`")
            }
            Some(Duration::ZERO) => stage.refuse("emit_every", "it must be longer than zero"),
            _ => {}
        }
        match self.reset {
            Some(reset) => Calendar::declare(stage, "reset", reset, self.timezone.as_ref()),
            None if self.timezone.is_some() => {
                stage.refuse("timezone", "it has no use without `reset`")
            }
            None => {}
        }
    }

    fn start(&mut self, place: &Place) -> Result {
        self.reset.inspect(|_| doubt_times(place, "reset"));
        let Upstream { is_endless, can_be_late, .. } = place.upstream();
        let (has_totals, is_owner) = (self.emit == Emit::Totals, !place.is_combiner());
        #[cfg(feature = "nats")]
        {
            self.site = self.replicate.as_ref().map(|replicate| replicate.start(place));
        }
        self.running = Some(Running {
            calendar: self.reset.map(|reset| Calendar::new(reset, self.timezone.as_ref())),
            rows: has_totals.then(|| KeyedRows::new(place, &self.own_fields())),
            emit_every: (has_totals && is_endless && is_owner)
                .then(|| self.emit_every.unwrap_or(Duration::from_secs(1))),
            forgets: can_be_late && is_owner,
            periods_kept: if has_totals && !is_endless { 1 } else { 2 },
        });
        Ok(())
    }

    #[inline]
    fn process(
        &mut self,
        record: &Record,
        totals: &mut Totals,
        context: &mut Context<Self>,
    ) -> Result {
        let time = context.time();
        let set = self.set.as_ref().map_or(Ok(None), |set| integer(set, record, time))?;
        let add = match (&self.add, set) {
            (Some(add), None) => integer(add, record, time)?.unwrap_or(0),
            _ => 1,
        };
        let (bounds, emit) = (self.bounds(record, time)?, self.emit);
        let running = self.running.as_mut().expect("`start` runs first");
        let period = running.period_of(time, context.watermark())?;
        let (accepted, total) = match () {
            #[cfg(feature = "nats")]
            () if let Some(site) = &self.site => {
                let (sum, ledger) = totals.shared();
                let accepted = site.admit(ledger, period, (add, bounds), context);
                running.change(sum, period, context, |sum| {
                    sum.add(if accepted { add } else { 0 });
                    (accepted, sum.value())
                })
            }
            () => running.change(totals, period, context, |counter| {
                let change = set.map_or(add, |total| total - counter.value());
                (counter.add_within(change, bounds).is_ok(), counter.value())
            }),
        };
        match emit {
            Emit::Each => {
                let mut answer = record.share();
                answer.set_each([("accepted", accepted.into()), ("total", total.into())]);
                context.emit(answer)
            }
            Emit::Totals if !accepted => context.place().tally("changes refused by a bound", 1),
            Emit::Totals => {}
        }
        Ok(())
    }

    fn timer(&mut self, name: &str, totals: &mut Totals, context: &mut Context<Self>) -> Result {
        match name {
            EMIT_TIMER => self.running().report_all(totals, context),
            #[cfg(feature = "nats")]
            sites::SEND_TIMER => self.send(totals, context),
            _ => {
                // A site that works off a backlog passes periods faster than its timer sends them.
                #[cfg(feature = "nats")]
                if self.site.is_some() {
                    self.send(totals, context);
                }
                self.running().forget(totals, context);
            }
        }
        Ok(())
    }

    fn finish(&mut self, totals: &mut Totals, context: &mut Context<Self>) -> Result {
        self.running().report_all(totals, context);
        Ok(())
    }

    #[inline]
    fn is_empty(totals: &Totals) -> bool {
        match totals {
            Totals::None => true,
            Totals::One(_) => false,
            Totals::ByPeriod(periods) => periods.is_empty(),
            Totals::Shared(shared) => Self::is_empty(&shared.0),
        }
    }

    fn show(totals: &Totals, view: &View) -> Option<OwnedValue> {
        let periods = match totals {
            Totals::None => return None,
            Totals::One(counter) => return Some(OwnedValue::object([("total", counter.value())])),
            Totals::ByPeriod(periods) => periods,
            Totals::Shared(shared) => return Self::show(&shared.0, view),
        };
        let calendar = view.prepared(|| Calendar::of_view(view, "reset")).as_ref()?;
        let fields = |(period, counter): (i64, &DeltaCounter)| {
            [("start", OwnedValue::from(calendar.start(period))), ("total", counter.value().into())]
        };
        let all = OwnedValue::list(periods.iter().map(fields).map(OwnedValue::object));
        Some(OwnedValue::object(
            fields(periods.iter().last()?).into_iter().chain([("periods", all)]),
        ))
    }
}
