//! From one type to another.

use brisa_record::{Decimal, Number, Value};

use super::Parameter::{Present, Several};
use super::{Function, function};
use crate::datum::{Class, Datum, SECOND, overflow};
use crate::expression::Result;

pub(super) static FUNCTIONS: &[Function] = &[
    function("int", &[Present], |values| integer(&values[0])),
    function("uint", &[Present], |values| match integer(&values[0])? {
        Datum::Number(Number::Integer(..0)) => Err(overflow()),
        other => Ok(other),
    }),
    function("double", &[Present], |values| {
        number(&values[0])?.map_or(Ok(Datum::NULL), |number| Datum::float(number.to_f64()))
    }),
    function("string", &[Present], |values| Ok(Datum::Text(string(&values[0])))),
    function("bool", &[Present], |values| match values[0].as_text() {
        Some(text) => {
            Datum::Read(Value::cell(&text, Decimal::NoComma)).condition().map(Datum::Boolean)
        }
        None => values[0].condition().map(Datum::Boolean),
    }),
    function("coalesce", &[Several], |values| {
        Ok(values.iter().find(|value| !value.is_missing()).cloned().unwrap_or(Datum::NULL))
    }),
];

pub(super) fn string(value: &Datum) -> String {
    value.as_text().map_or_else(|| value.to_owned_value().borrow().to_text().into(), String::from)
}

/// Text is read as a cell would be, and times and durations are seconds.
fn number(value: &Datum) -> Result<Option<Number>> {
    match value {
        Datum::Time(nanos) | Datum::Duration(nanos) => {
            Ok(Number::float((nanos / SECOND) as f64 + (nanos % SECOND) as f64 / SECOND as f64))
        }
        text if text.class() == Class::Text => Value::cell(&text.text()?, Decimal::NoComma)
            .number()
            .map_err(|_| text.is_not("a number")),
        other => other.number(),
    }
}

fn integer(value: &Datum) -> Result<Datum<'static>> {
    match (value, number(value)?) {
        (Datum::Time(nanos), _) => Datum::integer(nanos.div_euclid(SECOND)),
        (_, Some(Number::Integer(integer))) => Datum::integer(integer),
        (_, Some(Number::Float(float))) => Datum::integer(float as i128),
        (_, None) => Ok(Datum::NULL),
    }
}
