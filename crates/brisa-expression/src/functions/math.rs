//! Functions of numbers.

use std::cmp::Ordering;

use brisa_record::Number;

use super::Parameter::{Number as Numeric, Several};
use super::{Function, function};
use crate::compare::order;
use crate::datum::{Class, Datum, overflow};
use crate::expression::Result;

pub(super) static FUNCTIONS: &[Function] = &[
    function("abs", &[Numeric], |values| match values[0].prepared_number() {
        Number::Integer(integer) => Datum::integer(integer.abs()),
        Number::Float(float) => Datum::float(float.abs()),
    }),
    function("floor", &[Numeric], |values| to_whole(&values[0], f64::floor)),
    function("ceil", &[Numeric], |values| to_whole(&values[0], f64::ceil)),
    function("round", &[Numeric, Numeric], round).optional(1),
    function("sqrt", &[Numeric], |values| on_float(&values[0], f64::sqrt)),
    function("exp", &[Numeric], |values| on_float(&values[0], f64::exp)),
    function("ln", &[Numeric], |values| on_float(&values[0], f64::ln)),
    function("log10", &[Numeric], |values| on_float(&values[0], f64::log10)),
    function("pow", &[Numeric, Numeric], |values| {
        match (values[0].prepared_number(), values[1].prepared_number()) {
            (Number::Integer(base), Number::Integer(power @ 0..=0xffff_ffff)) => {
                Datum::integer(base.checked_pow(power as u32).ok_or_else(overflow)?)
            }
            (base, power) => Datum::float(base.to_f64().powf(power.to_f64())),
        }
    }),
    function("least", &[Several], |values| extreme(values, Ordering::Less)),
    function("greatest", &[Several], |values| extreme(values, Ordering::Greater)),
];

fn on_float(value: &Datum, function: fn(f64) -> f64) -> Result<Datum<'static>> {
    Datum::float(function(value.prepared_number().to_f64()))
}

fn to_whole(value: &Datum, rounding: fn(f64) -> f64) -> Result<Datum<'static>> {
    match value.prepared_number() {
        Number::Integer(integer) => Datum::integer(integer),
        Number::Float(float) => Datum::integer(rounding(float) as i128),
    }
}

/// Halves go away from zero.
fn round<'a>(values: &[Datum<'a>]) -> Result<Datum<'a>> {
    let digits = values.get(1).map_or(Ok(0), |digits| digits.whole::<i8>("a number of digits"))?;
    match (values[0].prepared_number(), digits) {
        (_, 0) | (Number::Integer(_), 1..) => to_whole(&values[0], f64::round),
        (Number::Float(float), 1..) => {
            // Moving the point in the shortest decimal rounds 1.005 as it is written, to 1.01.
            let shifted = |float: f64, by: i8| format!("{float}e{by}").parse().unwrap_or(f64::NAN);
            let scaled = float * 10_f64.powi(digits.into());
            match scaled.abs() {
                1e15.. => Datum::float(float),
                size if (size.fract() - 0.5).abs() < 1e-3 || digits > 22 => {
                    Datum::float(shifted(shifted(float, digits).round(), -digits))
                }
                _ => Datum::float(scaled.round() / 10_f64.powi(digits.into())),
            }
        }
        (number, _) => {
            let step = 10_i128.checked_pow(digits.unsigned_abs().into()).ok_or_else(overflow)?;
            let whole = number.to_integer().unwrap_or(number.to_f64() as i128);
            Datum::integer(whole.saturating_add(whole.signum() * (step / 2)) / step * step)
        }
    }
}

/// Of the values, or of the elements of a lone list. Missing ones are passed over.
fn extreme<'a>(values: &[Datum<'a>], wanted: Ordering) -> Result<Datum<'a>> {
    if let [list] = values
        && list.class() == Class::List
    {
        return extreme(&list.list()?, wanted);
    }
    let mut best = Datum::NULL;
    for value in values {
        // A value that has no order with itself is missing.
        if order(value, value)?.is_some()
            && order(value, &best)?.is_none_or(|order| order == wanted)
        {
            best = value.clone();
        }
    }
    Ok(best)
}
