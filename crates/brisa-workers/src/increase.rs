use brisa_record::{Field, Number, OwnedValue, Record, RecordKey};
use brisa_runtime::{Context, Declaration, Error, Result, Time, View, Worker};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::doubts::note_disorder;

/// Turns the readings of a rising meter into how far it moved.
///
/// Emits each record plus `increase`, since the key's last reading. That is null for the first, and
/// where the reading is missing. A fall is taken as a reset to zero.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Increase {
    /// The field that holds the reading.
    #[schemars(with = "String")]
    of: Field,
}

/// The field's value as a number, or `None` if it is missing.
#[inline]
pub(crate) fn number_in(field: &Field, record: &Record) -> Result<Option<Number>> {
    let number = field.get(record).map_or(Ok(None), |value| value.number());
    number.map_err(|error| Error::reject(format_args!("field `{}`: {error}", field.name())))
}

impl Worker for Increase {
    type In = Record;
    type Key = RecordKey;
    /// The last reading, and its time.
    type State = Option<(Number, Time)>;
    type Out = Record;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.needs_order();
        stage.accumulates();
        stage.needs_field("of", self.of.name());
        stage.state_depends_on("of", self.of.name());
        stage.adds_fields(["increase"]);
    }

    fn process(
        &mut self,
        record: &Record,
        last: &mut Self::State,
        context: &mut Context<Self>,
    ) -> Result {
        let reading = number_in(&self.of, record)?;
        let increase = last.zip(reading).map(|((last, last_time), reading)| {
            if context.time() < last_time {
                note_disorder(context.place());
            }
            let moved = match (last, reading) {
                _ if reading < last => Some(reading),
                (Number::Integer(last), Number::Integer(reading)) => {
                    Number::integer(reading - last)
                }
                _ => Number::float(reading.to_f64() - last.to_f64()),
            };
            moved.ok_or_else(|| Error::reject("the increase overflows"))
        });
        context.emit(record.share().with("increase", increase.transpose()?));
        *last = reading.map(|reading| (reading, context.time())).or(*last);
        Ok(())
    }

    fn show(last: &Self::State, _: &View) -> Option<OwnedValue> {
        last.map(|(reading, time)| {
            OwnedValue::object([("reading", OwnedValue::from(reading)), ("time", time.into())])
        })
    }
}
