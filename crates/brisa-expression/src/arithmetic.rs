//! `+`, `-`, `*`, `/` and `%`. With a missing value they give null, and overflow is an error.

use brisa_record::Number;

use crate::compare::are_meant_as_numbers;
use crate::datum::{Class, Datum, overflow};
use crate::expression::{ExpressionError, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    pub fn apply<'a>(self, a: &Datum<'a>, b: &Datum<'a>) -> Result<Datum<'a>> {
        match (a.class(), b.class()) {
            _ if a.is_missing() || b.is_missing() => Ok(Datum::NULL),
            (Class::Time | Class::Duration, _) | (_, Class::Time | Class::Duration) => {
                self.on_times(a, b)
            }
            (Class::List, Class::List) if self == Self::Add => {
                Ok(Datum::List(a.list()?.iter().chain(&*b.list()?).cloned().collect()))
            }
            (Class::Cell, Class::Cell) if are_meant_as_numbers(a, b) => self.on_numbers(a, b),
            (Class::Text | Class::Cell, Class::Text | Class::Cell) if self == Self::Add => {
                Ok(Datum::Text([a.text()?, b.text()?].concat()))
            }
            _ => self.on_numbers(a, b),
        }
    }

    fn on_numbers(self, a: &Datum, b: &Datum) -> Result<Datum<'static>> {
        let Some((a, b)) = a.number()?.zip(b.number()?) else { return Ok(Datum::NULL) };
        match (self, a, b) {
            (Self::Divide | Self::Remainder, ..) if b.to_f64() == 0.0 => {
                Err(ExpressionError::new("division by zero"))
            }
            (Self::Add, Number::Integer(a), Number::Integer(b)) => Datum::integer(a + b),
            (Self::Subtract, Number::Integer(a), Number::Integer(b)) => Datum::integer(a - b),
            (Self::Multiply, Number::Integer(a), Number::Integer(b)) => {
                Datum::integer(a.checked_mul(b).ok_or_else(overflow)?)
            }
            (Self::Remainder, Number::Integer(a), Number::Integer(b)) => Datum::integer(a % b),
            (Self::Add, ..) => Datum::float(a.to_f64() + b.to_f64()),
            (Self::Subtract, ..) => Datum::float(a.to_f64() - b.to_f64()),
            (Self::Multiply, ..) => Datum::float(a.to_f64() * b.to_f64()),
            (Self::Divide, ..) => Datum::float(a.to_f64() / b.to_f64()),
            (Self::Remainder, ..) => Datum::float(a.to_f64() % b.to_f64()),
        }
    }

    fn on_times(self, a: &Datum, b: &Datum) -> Result<Datum<'static>> {
        let checked = |nanos: Option<i64>, make: fn(i64) -> Datum<'static>| {
            nanos.map(make).ok_or_else(overflow)
        };
        let moved = |time: &Datum, by: Option<i64>| match time.time()? {
            Some(time) => checked(by.and_then(|by| time.checked_add(by)), Datum::Time),
            None => Ok(Datum::NULL),
        };
        let scaled = |nanos: i64, factor: &Datum| match self
            .on_numbers(&Datum::integer(nanos)?, factor)?
            .number()?
        {
            Some(Number::Integer(nanos)) => checked(nanos.try_into().ok(), Datum::Duration),
            Some(Number::Float(nanos)) => {
                checked((nanos.round() as i128).try_into().ok(), Datum::Duration)
            }
            None => Ok(Datum::NULL),
        };
        match (self, a, b) {
            (Self::Add, Datum::Duration(a), Datum::Duration(b)) => {
                checked(a.checked_add(*b), Datum::Duration)
            }
            (Self::Subtract, Datum::Duration(a), Datum::Duration(b)) => {
                checked(a.checked_sub(*b), Datum::Duration)
            }
            (Self::Divide, Datum::Duration(a), Datum::Duration(b)) => {
                self.on_numbers(&Datum::integer(*a)?, &Datum::integer(*b)?)
            }
            (Self::Multiply | Self::Divide, Datum::Duration(nanos), factor)
            | (Self::Multiply, factor, Datum::Duration(nanos)) => scaled(*nanos, factor),
            (Self::Add, time, Datum::Duration(by)) | (Self::Add, Datum::Duration(by), time) => {
                moved(time, Some(*by))
            }
            (Self::Subtract, time, Datum::Duration(by)) => moved(time, by.checked_neg()),
            (Self::Subtract, ..) if ![a.class(), b.class()].contains(&Class::Number) => {
                match a.time()?.zip(b.time()?) {
                    Some((a, b)) => checked(a.checked_sub(b), Datum::Duration),
                    None => Ok(Datum::NULL),
                }
            }
            _ => Err(ExpressionError::new(format_args!(
                "this arithmetic does not apply to {a} and {b}; a time moves by a `duration`"
            ))),
        }
    }
}
