//! Numbers, with 64-bit integers kept exact.

use std::cmp::Ordering;
use std::fmt;
use std::hint::select_unpredictable;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::digits::{Digits, TENS};
use crate::value::Value;

/// A number. Integers and floats compare by their exact values.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Number {
    /// One within [`INTEGERS`](Self::INTEGERS).
    Integer(i128),
    /// A finite one.
    Float(f64),
}

impl Number {
    /// The integers that stay exact: all that `i64` or `u64` holds.
    pub const INTEGERS: RangeInclusive<i128> = i64::MIN as i128..=u64::MAX as i128;

    /// Reads decimal digits with an optional sign, point and exponent.
    #[inline(always)]
    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_short(text.as_bytes()).or_else(|| Self::parse_any(text))
    }

    /// A float holds 15 digits exactly, and their power of ten too, so one division rounds correctly.
    #[inline(always)]
    pub(crate) fn parse_short(text: &[u8]) -> Option<Self> {
        let is_negative = *text.first()? == b'-';
        let Digits { value, decimals, .. } = Digits::read(&text[usize::from(is_negative)..])?;
        Some(match decimals {
            None => Self::Integer(select_unpredictable(is_negative, -value, value).into()),
            Some(decimals) => {
                let magnitude = value as f64 / TENS[decimals] as f64;
                Self::Float(f64::from_bits(magnitude.to_bits() | u64::from(is_negative) << 63))
            }
        })
    }

    fn parse_any(text: &str) -> Option<Self> {
        let may_be_integer = !text.contains('.');
        let integer = may_be_integer.then(|| text.parse().ok()).flatten();
        integer.and_then(Self::integer).or_else(|| Self::float(text.parse().ok()?))
    }

    /// `None` outside [`INTEGERS`](Self::INTEGERS).
    #[inline]
    pub fn integer(value: i128) -> Option<Self> {
        Self::INTEGERS.contains(&value).then_some(Self::Integer(value))
    }

    /// `None` for an infinity or NaN.
    #[inline]
    pub fn float(value: f64) -> Option<Self> {
        value.is_finite().then_some(Self::Float(value))
    }

    /// The nearest float.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            // From `i64` it is one instruction, and from `i128` a call.
            Self::Integer(integer) => match i64::try_from(integer) {
                Ok(signed) => signed as f64,
                Err(_) => integer as u64 as f64,
            },
            Self::Float(float) => float,
        }
    }

    /// The integer that it is. A float such as `2.0` counts, up to where floats lose digits.
    #[inline]
    pub fn to_integer(self) -> Option<i128> {
        match self {
            Self::Integer(integer) => Some(integer),
            Self::Float(float) => {
                let integer = float as i64;
                (integer as f64 == float && float.abs() < 2_f64.powi(53)).then_some(integer.into())
            }
        }
    }
}

impl Ord for Number {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match (*self, *other) {
            (Self::Integer(a), Self::Integer(b)) => a.cmp(&b),
            (a, b) => match (a.to_f64().partial_cmp(&b.to_f64()), a, b) {
                // The integer may have been rounded to that float.
                (Some(Ordering::Equal), Self::Integer(a), Self::Float(b)) => a.cmp(&(b as i128)),
                (Some(Ordering::Equal), Self::Float(a), Self::Integer(b)) => (a as i128).cmp(&b),
                (order, ..) => order.unwrap_or(Ordering::Equal),
            },
        }
    }
}

impl PartialOrd for Number {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Number {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Number {}

/// A value that is neither a number nor missing.
#[derive(Clone, Copy, Debug)]
pub struct NotANumber<'a> {
    pub(crate) value: Value<'a>,
    /// It would be one, if it were known which mark is the decimal one.
    pub(crate) ambiguous: bool,
}

impl NotANumber<'_> {
    /// Whether only the `decimal` option keeps it from being one.
    pub fn is_ambiguous(self) -> bool {
        self.ambiguous
    }
}

impl fmt::Display for NotANumber<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.value.brief();
        if self.ambiguous {
            write!(f, "{value} is ambiguous as a number; set `decimal` to \",\" or \".\"")
        } else if !self.value.is_cell() && Number::parse(self.value.text).is_some() {
            write!(f, "{value} is text, not a number; `read`'s `types` can convert it")
        } else {
            write!(f, "{value} is not a number")
        }
    }
}

impl std::error::Error for NotANumber<'_> {}
