use std::collections::BTreeMap;
use std::time::Duration;

use brisa_expression::Expression;
use brisa_record::{Field, OwnedValue, Record, RecordKey};
use brisa_runtime::{Context, Declaration, Error, Place, Result, Time, View, Worker};
use brisa_state::{Ttl as Life, TtlMap};
use compact_str::CompactString;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::calendar::{Period, Spelled};
use crate::doubts::{doubt_times, note_disorder};
use crate::keyed_rows::{KeyedRows, declare_rows};

/// Remembers each key's latest values, each for a time of its own.
///
/// A record puts each listed field that it has a value for, unless a newer record has. Fed by several
/// stages, it joins their latest values. Emits the key fields, `time` and the fields that are alive.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Ttl {
    /// Names, and how long each lives in event time: { temp = "90m", owner = "never" }.
    #[schemars(with = "BTreeMap<String, String>")]
    fields: IndexMap<CompactString, Lifetime>,
    /// An expression that gives the seconds instead, or -1 for never, where it has a value.
    #[schemars(with = "Option<String>")]
    ttl_from: Option<Expression>,
    /// True lets any record of a key renew its live fields.
    #[serde(default)]
    touch: bool,
    /// "each" gives a row for each record. "expired" gives the key fields, `field`, `value` and its
    /// deadline as `time` when a field runs out, which the end of input does not count as.
    #[serde(default)]
    emit: Emit,
    #[serde(skip)]
    readers: Vec<Field>,
    /// For expired fields.
    #[serde(skip)]
    rows: Option<KeyedRows>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Emit {
    #[default]
    Each,
    Expired,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Spelled")]
struct Lifetime(Life);

impl TryFrom<Spelled> for Lifetime {
    type Error = String;

    fn try_from(Spelled::Text(text): Spelled) -> std::result::Result<Self, String> {
        let duration =
            Period::try_from(Spelled::Text(text.clone())).ok().and_then(Period::duration);
        let life = duration.map(Life::After).or((text == "never").then_some(Life::Never));
        life.map(Self).ok_or_else(|| {
            format!("expected a duration such as \"90s\" or \"7d\", or \"never\", found {text:?}")
        })
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Fields {
    live: TtlMap<CompactString, Held>,
    /// The key's latest record time, until the watermark has reached it.
    latest: Option<Time>,
}

#[derive(Serialize, Deserialize)]
struct Held {
    value: OwnedValue,
    put_at: Time,
    renewed_at: Time,
    life: Life,
}

impl Ttl {
    fn own_fields(&self) -> Vec<String> {
        match self.emit {
            Emit::Each => ["time"]
                .into_iter()
                .chain(self.fields.keys().map(|name| &**name))
                .map(String::from)
                .collect(),
            Emit::Expired => ["field", "value", "time"].map(String::from).into(),
        }
    }

    fn life_from(&self, record: &Record, time: Time) -> Result<Option<Life>> {
        let Some(expression) = &self.ttl_from else { return Ok(None) };
        let life = |seconds: f64| match seconds {
            -1.0 => Ok(Life::Never),
            0.0.. => Ok(Duration::try_from_secs_f64(seconds).map_or(Life::Never, Life::After)),
            _ => Err(Error::reject(format_args!(
                "`{expression}` is {seconds}, and must be seconds, or -1 for never"
            ))),
        };
        expression
            .number(record, time.as_nanos())?
            .map(|seconds| life(seconds.to_f64()))
            .transpose()
    }

    fn expire(&mut self, state: &mut Fields, now: Time, context: &mut Context<Self>) {
        while let Some((name, held, deadline)) = state.live.pop_expired(now) {
            report(&mut self.rows, &name, held.value, deadline, context);
        }
    }

    /// Ends each call: emits its rows, and sets the timer for what is next.
    fn schedule(&mut self, state: &mut Fields, context: &mut Context<Self>) {
        self.rows.iter_mut().for_each(|rows| rows.emit(context));
        state.latest.take_if(|latest| *latest <= context.watermark());
        let due = state.live.next_expiry().or(state.latest.filter(|_| state.live.is_empty()));
        match due.filter(|_| self.emit == Emit::Expired || context.place().upstream().can_be_late) {
            Some(due) => context.set_event_timer("expire", due),
            None => context.cancel_timer("expire"),
        }
    }
}

fn report(
    rows: &mut Option<KeyedRows>,
    name: &str,
    value: OwnedValue,
    deadline: Time,
    context: &mut Context<Ttl>,
) {
    if let Some(rows) = rows {
        rows.value(name).value(value).value(deadline).end(deadline, context);
    }
}

impl Worker for Ttl {
    type In = Record;
    type Key = RecordKey;
    type State = Fields;
    type Out = Record;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.needs_order();
        stage.state_depends_on("emit", if self.emit == Emit::Each { "each" } else { "expired" });
        self.fields.keys().for_each(|name| stage.wants_field("fields", name));
        self.ttl_from
            .iter()
            .flat_map(Expression::fields)
            .for_each(|field| stage.wants_field("ttl_from", field));
        if self.fields.is_empty() {
            stage.refuse("fields", "it names no field; write { temp = \"90m\" }");
        }
        let own = self.own_fields();
        match self.emit {
            Emit::Each => stage.changes_only(&own),
            Emit::Expired => {
                stage.emits_by_key();
                stage.emits_windows(false);
            }
        }
        declare_rows(stage, "fields", move |_| own.clone());
    }

    fn start(&mut self, place: &Place) -> Result {
        if self.ttl_from.is_some() || self.fields.values().any(|lifetime| lifetime.0 != Life::Never)
        {
            doubt_times(place, "fields");
        }
        self.readers = self.fields.keys().map(|name| Field::new(name)).collect();
        self.rows = (self.emit == Emit::Expired).then(|| KeyedRows::new(place, &self.own_fields()));
        Ok(())
    }

    fn process(
        &mut self,
        record: &Record,
        state: &mut Fields,
        context: &mut Context<Self>,
    ) -> Result {
        let time = context.time();
        let life_from = self.life_from(record, time)?;
        let now = state.latest.unwrap_or(time).max(time).max(context.watermark());
        if state.latest.replace(now) > Some(time) {
            note_disorder(context.place());
        }
        self.expire(state, now, context);
        for ((name, Lifetime(life)), reader) in self.fields.iter().zip(&self.readers) {
            let (held, life) = (state.live.get_mut(name, now), life_from.unwrap_or(*life));
            let is_newest = held.as_ref().is_none_or(|held| held.put_at <= time);
            // Newer records than this one may have touched the field already.
            let since = held.as_ref().map_or(time, |held| held.renewed_at.max(time));
            match (reader.get(record).filter(|value| is_newest && !value.is_null()), held) {
                (Some(value), _) if now < life.deadline(since) => {
                    let held = Held { value: value.into(), put_at: time, renewed_at: since, life };
                    state.live.put(name.clone(), held, life, since);
                }
                (Some(value), held) if held.is_some() || time == now => {
                    state.live.remove(name, now);
                    report(&mut self.rows, name, value.into(), life.deadline(since), context);
                }
                (None, Some(held)) if self.touch && held.renewed_at < time => {
                    held.renewed_at = time;
                    let life = held.life;
                    state.live.touch(name, life, time);
                }
                _ => {}
            }
        }
        if self.emit == Emit::Each {
            let key = context
                .place()
                .key_fields()
                .iter()
                .map(Field::name)
                .zip(context.key().values().map(Into::into));
            let live = self
                .fields
                .keys()
                .filter_map(|name| Some((&**name, state.live.get(name, now)?.value.clone())));
            context.emit(Record::from_fields(key.chain([("time", now.into())]).chain(live)));
        }
        self.schedule(state, context);
        Ok(())
    }

    fn timer(&mut self, _: &str, state: &mut Fields, context: &mut Context<Self>) -> Result {
        self.expire(state, context.time(), context);
        self.schedule(state, context);
        Ok(())
    }

    fn show(state: &Fields, view: &View) -> Option<OwnedValue> {
        let now = state.latest.unwrap_or(Time::MIN).max(view.watermark());
        let fields = state.live.iter(now).map(|(name, held)| {
            let expires = Some(held.life.deadline(held.renewed_at)).filter(|due| *due < Time::MAX);
            let left = expires.map(|due| due.since(now).as_secs_f64());
            let facts = [
                ("value", held.value.clone()),
                ("expires", expires.into()),
                ("seconds_left", left.into()),
                (
                    "seconds_in_all",
                    expires.map(|due| due.since(held.renewed_at).as_secs_f64()).into(),
                ),
            ];
            (name, OwnedValue::object(facts))
        });
        Some(OwnedValue::object([("fields", OwnedValue::object(BTreeMap::from_iter(fields)))]))
    }
}
