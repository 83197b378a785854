//! Values that own their text.

use std::borrow::Cow;

use compact_str::{CompactString, ToCompactString};

use crate::json::write_string;
use crate::number::Number;
use crate::value::{Kind, Value};

/// A value to put in a record. Numbers, booleans, strings and options of them convert to it.
#[derive(Clone, Debug)]
pub struct OwnedValue {
    pub(crate) kind: Kind,
    pub(crate) text: CompactString,
}

impl OwnedValue {
    /// The value, to read.
    #[inline]
    pub fn borrow(&self) -> Value<'_> {
        Value { kind: self.kind, text: &self.text }
    }

    /// A JSON array.
    pub fn list(elements: impl IntoIterator<Item: Into<Self>>) -> Self {
        Self::nested(*b"[]", elements, |element, json| element.into().borrow().write_json(json))
    }

    /// A JSON object.
    pub fn object(members: impl IntoIterator<Item = (impl AsRef<str>, impl Into<Self>)>) -> Self {
        Self::nested(*b"{}", members, |(name, value), json| {
            write_string(name.as_ref(), json);
            json.push(b':');
            value.into().borrow().write_json(json);
        })
    }

    fn nested<T>(
        [open, close]: [u8; 2],
        parts: impl IntoIterator<Item = T>,
        write: impl Fn(T, &mut Vec<u8>),
    ) -> Self {
        let mut json = vec![open];
        for part in parts {
            if json.len() > 1 {
                json.push(b',');
            }
            write(part, &mut json);
        }
        json.push(close);
        Self { kind: Kind::Nested, text: String::from_utf8(json).expect("JSON is UTF-8").into() }
    }
}

impl From<Value<'_>> for OwnedValue {
    #[inline]
    fn from(value: Value) -> Self {
        Self { kind: value.kind, text: value.text.into() }
    }
}

impl<T: Into<Self>> From<Option<T>> for OwnedValue {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(|| Value::NULL.into(), Into::into)
    }
}

impl From<Number> for OwnedValue {
    fn from(number: Number) -> Self {
        match number {
            Number::Integer(integer) => integer.into(),
            Number::Float(float) => float.into(),
        }
    }
}

impl From<i128> for OwnedValue {
    fn from(integer: i128) -> Self {
        let long = |_| Self { kind: Kind::Number, text: integer.to_compact_string() };
        i64::try_from(integer).map_or_else(long, Self::from)
    }
}

macro_rules! from_float {
    ($($source:ty),*) => {$(
        /// JSON has no infinity or NaN, so they become null.
        impl From<$source> for OwnedValue {
            fn from(number: $source) -> Self {
                let finite = || Self { kind: Kind::Number, text: number.to_compact_string() };
                number.is_finite().then(finite).into()
            }
        }
    )*};
}

from_float!(f32, f64);

macro_rules! from_display {
    ($kind:ident: $($source:ty),*) => {$(
        impl From<$source> for OwnedValue {
            fn from(value: $source) -> Self {
                Self { kind: Kind::$kind, text: value.to_compact_string() }
            }
        }
    )*};
}

from_display!(Number: i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
from_display!(Boolean: bool);

macro_rules! from_text {
    ($($source:ty),*) => {$(
        impl From<$source> for OwnedValue {
            fn from(text: $source) -> Self {
                Self { kind: Kind::Text, text: text.into() }
            }
        }
    )*};
}

from_text!(&str, String, &String, CompactString, Cow<'_, str>);
