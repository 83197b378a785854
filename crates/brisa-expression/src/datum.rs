//! The values of an expression, and reading one as the type that is needed.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, LazyLock};

use brisa_record::time::{TimeFormat, timestamp};
use brisa_record::{Number, OwnedValue, Type, Value};
use jiff::tz::TimeZone;
use regex::Regex;

use crate::expression::{ExpressionError, Result};

pub(crate) const SECOND: i64 = 1_000_000_000;

#[derive(Clone)]
pub(crate) enum Datum<'a> {
    /// As a record holds it, or text that is borrowed. Null is this too.
    Read(Value<'a>),
    Boolean(bool),
    Number(Number),
    Text(String),
    /// Nanoseconds since the epoch.
    Time(i64),
    /// Nanoseconds.
    Duration(i64),
    List(Arc<[Datum<'a>]>),
    Object(Arc<[(String, Datum<'a>)]>),
    /// These two are only ever a function's argument.
    Regex(Arc<Regex>),
    Zone(TimeZone),
}

/// What a datum is, whether it was read or computed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    Null,
    Boolean,
    Number,
    Text,
    Cell,
    Time,
    Duration,
    List,
    Object,
}

impl<'a> Datum<'a> {
    pub const NULL: Self = Self::Read(Value::NULL);

    pub fn integer(integer: impl TryInto<i128>) -> Result<Self> {
        let number = integer.try_into().ok().and_then(Number::integer);
        number.map(Self::Number).ok_or_else(overflow)
    }

    pub fn float(float: f64) -> Result<Self> {
        let undefined = || ExpressionError::new("the result is not a real number");
        Number::float(float)
            .map(Self::Number)
            .ok_or_else(|| if float.is_nan() { undefined() } else { overflow() })
    }

    /// The same value, without copying its text.
    #[inline]
    pub fn lend(&self) -> Datum<'_> {
        match self {
            Self::Text(text) => Datum::Read(Value::text(text)),
            Self::Number(number) => Datum::Number(*number),
            other => other.clone(),
        }
    }

    #[inline(always)]
    pub fn class(&self) -> Class {
        match self {
            Self::Read(value) => match value.type_of() {
                Type::Null => Class::Null,
                Type::Boolean => Class::Boolean,
                Type::Number => Class::Number,
                Type::Text => Class::Text,
                Type::Cell => Class::Cell,
                Type::List => Class::List,
                Type::Object => Class::Object,
            },
            Self::Boolean(_) => Class::Boolean,
            Self::Number(_) => Class::Number,
            Self::Text(_) | Self::Regex(_) | Self::Zone(_) => Class::Text,
            Self::Time(_) => Class::Time,
            Self::Duration(_) => Class::Duration,
            Self::List(_) => Class::List,
            Self::Object(_) => Class::Object,
        }
    }

    #[inline]
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Read(value) if value.is_null())
    }

    #[cold]
    pub fn is_not(&self, needed: &str) -> ExpressionError {
        ExpressionError::new(format_args!("{self} is not {needed}"))
    }

    /// A missing value is false.
    #[inline]
    pub fn condition(&self) -> Result<bool> {
        match self {
            Self::Boolean(flag) => Ok(*flag),
            Self::Read(value) if value.is_null() => Ok(false),
            Self::Read(value) => value.as_bool().ok_or_else(|| self.is_not("true or false")),
            _ => Err(self.is_not("true or false")),
        }
    }

    #[inline]
    pub fn number(&self) -> Result<Option<Number>> {
        match self {
            Self::Number(number) => Ok(Some(*number)),
            Self::Read(value) => value.number().map_err(ExpressionError::new),
            Self::Text(text) => Value::text(text).number().map_err(ExpressionError::new),
            _ => Err(self.is_not("a number")),
        }
    }

    #[inline]
    pub fn as_text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Read(value) => value.as_str(),
            Self::Text(text) => Some(text.into()),
            _ => None,
        }
    }

    #[inline]
    pub fn text(&self) -> Result<Cow<'_, str>> {
        self.as_text().ok_or_else(|| self.is_not("text; `string` converts it"))
    }

    pub fn time(&self) -> Result<Option<i64>> {
        static EVERYDAY: LazyLock<TimeFormat> = LazyLock::new(TimeFormat::default);
        self.time_in(&EVERYDAY)
    }

    pub fn time_in(&self, format: &TimeFormat) -> Result<Option<i64>> {
        let time = match self {
            Self::Time(time) => return Ok(Some(*time)),
            Self::Read(value) => format.read(*value),
            other => format.read(other.to_owned_value().borrow()),
        };
        // The advice on `read`'s option does not hold here.
        let advice = "a pattern as `timestamp`'s second argument";
        time.map_err(|error| {
            ExpressionError::new(
                error.to_string().replace("set `time_format`", &format!("give {advice}")),
            )
        })
    }

    pub fn list(&self) -> Result<Arc<[Self]>> {
        match self {
            Self::List(elements) => Ok(elements.clone()),
            Self::Read(value) if value.type_of() == Type::List => {
                Ok(value.elements().map(Self::Read).collect())
            }
            _ => Err(self.is_not("a list")),
        }
    }

    pub fn members(&self) -> Result<Arc<[(String, Self)]>> {
        match self {
            Self::Object(members) => Ok(members.clone()),
            Self::Read(value) if value.type_of() == Type::Object => {
                let mut members = Vec::new();
                value.each_member(|name, value| members.push((name.into(), Self::Read(value))));
                Ok(members.into())
            }
            _ => Err(self.is_not("an object")),
        }
    }

    /// `None` if there is no such member, or this is no object.
    pub fn member(&self, name: &str) -> Option<Self> {
        match self {
            Self::Read(value) => value.member(name).map(Self::Read),
            Self::Object(members) => {
                members.iter().rfind(|member| member.0 == name).map(|member| member.1.clone())
            }
            _ => None,
        }
    }

    pub fn to_owned_value(&self) -> OwnedValue {
        match self {
            Self::Read(value) => (*value).into(),
            Self::Boolean(flag) => (*flag).into(),
            Self::Number(number) => (*number).into(),
            Self::Text(text) => text.into(),
            Self::Time(nanos) => timestamp(*nanos).to_string().into(),
            Self::Duration(nanos) => format!("{}s", *nanos as f64 / SECOND as f64).into(),
            Self::List(elements) => OwnedValue::list(elements.iter().map(Self::to_owned_value)),
            Self::Object(members) => OwnedValue::object(
                members.iter().map(|(name, value)| (name, value.to_owned_value())),
            ),
            Self::Regex(regex) => regex.as_str().into(),
            Self::Zone(zone) => zone.iana_name().into(),
        }
    }

    /// A constant, which owns what it holds. `None` for a value that only a record can hold.
    pub fn to_constant(&self) -> Option<Datum<'static>> {
        Some(match self {
            Self::Read(value) if value.type_of() == Type::Null => Datum::NULL,
            Self::Read(value) => Datum::Text(value.as_str()?.into()),
            Self::Boolean(flag) => Datum::Boolean(*flag),
            Self::Number(number) => Datum::Number(*number),
            Self::Text(text) => Datum::Text(text.clone()),
            Self::Time(nanos) => Datum::Time(*nanos),
            Self::Duration(nanos) => Datum::Duration(*nanos),
            Self::List(elements) => {
                Datum::List(elements.iter().map(Self::to_constant).collect::<Option<_>>()?)
            }
            Self::Object(members) => {
                let constant =
                    |(name, value): &(String, Self)| Some((name.clone(), value.to_constant()?));
                Datum::Object(members.iter().map(constant).collect::<Option<_>>()?)
            }
            Self::Regex(regex) => Datum::Regex(regex.clone()),
            Self::Zone(zone) => Datum::Zone(zone.clone()),
        })
    }
}

#[cold]
pub(crate) fn overflow() -> ExpressionError {
    ExpressionError::new("the result overflows")
}

/// Its start, for a message.
impl fmt::Display for Datum<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.class() {
            Class::Time => f.write_str("the time ")?,
            Class::Duration => f.write_str("the duration ")?,
            _ => {}
        }
        f.write_str(&self.to_owned_value().borrow().brief())
    }
}
