//! Equality and order. A cell is compared as whatever the other side is.

use std::cmp::Ordering;

use ahash::AHashMap;
use brisa_record::Number;

use crate::datum::{Class, Datum};
use crate::expression::{ExpressionError, Result};

#[derive(Clone, Copy)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    #[inline(always)]
    pub fn accepts(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        }
    }

    #[inline(always)]
    pub fn holds(self, a: &Datum, b: &Datum) -> Result<bool> {
        match self {
            Self::Equal => equal(a, b),
            Self::NotEqual => equal(a, b).map(|equal| !equal),
            _ => Ok(order(a, b)?.is_some_and(|order| self.accepts(order))),
        }
    }
}

/// Values of different types are not equal. An empty cell equals both null and `""`.
#[inline(always)]
pub(crate) fn equal(a: &Datum, b: &Datum) -> Result<bool> {
    match (a.class(), b.class()) {
        (Class::Text | Class::Cell, Class::Text) | (Class::Text, Class::Cell) => {
            Ok(a.as_text() == b.as_text())
        }
        (Class::Number, Class::Number) => Ok(order_numbers(a, b)? == Some(Ordering::Equal)),
        _ => equal_otherwise(a, b),
    }
}

fn equal_otherwise(a: &Datum, b: &Datum) -> Result<bool> {
    Ok(match (a.class(), b.class()) {
        _ if a.is_missing() || b.is_missing() => a.is_missing() && b.is_missing(),
        (Class::Cell, Class::Cell) => {
            let is_number = |cell: &Datum| cell.number().is_ok() && !is_a_code(cell);
            a.as_text() == b.as_text()
                || (is_number(a) && is_number(b) && order_numbers(a, b)? == Some(Ordering::Equal))
        }
        (Class::Cell, Class::Number) => match a {
            Datum::Read(cell) if cell.number().is_err_and(|other| !other.is_ambiguous()) => false,
            _ => a.number()? == b.number()?,
        },
        (Class::Boolean | Class::Cell, Class::Boolean) => a.condition().ok() == b.condition().ok(),
        (Class::Time | Class::Text | Class::Cell, Class::Time) => a.time()? == b.time()?,
        (Class::Number | Class::Boolean | Class::Time, Class::Cell)
        | (Class::Time, Class::Text) => return equal_otherwise(b, a),
        (Class::Duration, Class::Duration) => order(a, b)? == Some(Ordering::Equal),
        (Class::List, Class::List) => {
            let (a, b) = (a.list()?, b.list()?);
            a.len() == b.len() && a.iter().zip(&*b).all(|(a, b)| equal(a, b) == Ok(true))
        }
        (Class::Object, Class::Object) => {
            let (a, b) = (a.members()?, b.members()?);
            let by_name = AHashMap::from_iter(b.iter().map(|(name, value)| (name, value)));
            let is_in_b = |(name, value): &(String, Datum)| {
                by_name.get(name).is_some_and(|other| equal(value, other) == Ok(true))
            };
            a.len() == b.len() && a.iter().all(is_in_b)
        }
        _ => false,
    })
}

/// Digits whose leading zero a number would not keep, such as `007`.
fn is_a_code(cell: &Datum) -> bool {
    cell.as_text().is_some_and(|text| {
        text.len() > 1 && text.starts_with('0') && text.bytes().all(|byte| byte.is_ascii_digit())
    })
}

/// `None` if either is missing.
#[inline(always)]
pub(crate) fn order(a: &Datum, b: &Datum) -> Result<Option<Ordering>> {
    match (a.class(), b.class()) {
        (Class::Number | Class::Cell, Class::Number) | (Class::Number, Class::Cell) => {
            order_numbers(a, b)
        }
        _ => order_otherwise(a, b),
    }
}

#[inline(always)]
fn order_numbers(a: &Datum, b: &Datum) -> Result<Option<Ordering>> {
    Ok(a.number()?.zip(b.number()?).map(|numbers| match numbers {
        (Number::Float(one), Number::Float(other)) if one == other => order_digits(a, b),
        (one, other) => one.cmp(&other),
    }))
}

/// Integers too long for 64 bits may round to one float. Their digits still tell them apart.
fn order_digits(a: &Datum, b: &Datum) -> Ordering {
    let (Datum::Read(a), Datum::Read(b)) = (a, b) else { return Ordering::Equal };
    let (a, b) = (a.to_text(), b.to_text());
    let digits = [&a, &b].map(|text| text.trim_start_matches(['-', '+', '0']));
    let are_integers = digits.iter().all(|text| text.bytes().all(|byte| byte.is_ascii_digit()));
    let order = (digits[0].len(), digits[0]).cmp(&(digits[1].len(), digits[1]));
    match are_integers {
        true if a.starts_with('-') => order.reverse(),
        true => order,
        false => Ordering::Equal,
    }
}

fn order_otherwise(a: &Datum, b: &Datum) -> Result<Option<Ordering>> {
    match (a.class(), b.class()) {
        _ if a.is_missing() || b.is_missing() => Ok(None),
        (Class::Time, _) | (_, Class::Time) => Ok(a.time()?.zip(b.time()?).map(|(a, b)| a.cmp(&b))),
        (Class::Number, _) | (_, Class::Number) => order_numbers(a, b),
        (Class::Cell, Class::Cell) if are_meant_as_numbers(a, b) => order_numbers(a, b),
        (Class::Text | Class::Cell, Class::Text | Class::Cell) => {
            Ok(Some(a.as_text().cmp(&b.as_text())))
        }
        (Class::Boolean, Class::Boolean) => Ok(Some(a.condition()?.cmp(&b.condition()?))),
        _ => match (a, b) {
            (Datum::Duration(a), Datum::Duration(b)) => Ok(Some(a.cmp(b))),
            _ => Err(ExpressionError::new(format_args!("{a} and {b} have no order"))),
        },
    }
}

/// Two cells are numbers if either is one, or both are `NA`. Then `5` and `oops` give an error,
/// where as text they would quietly give a wrong answer.
pub(crate) fn are_meant_as_numbers(a: &Datum, b: &Datum) -> bool {
    let (Datum::Read(a), Datum::Read(b)) = (a, b) else { return false };
    match (a.number(), b.number()) {
        (Ok(Some(_)), _) | (_, Ok(Some(_))) | (Ok(None), Ok(None)) => true,
        (a, b) => [a, b].into_iter().any(|number| number.is_err_and(|other| other.is_ambiguous())),
    }
}
