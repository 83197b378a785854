//! The value of one field, kept as the text that it was read from.

use std::borrow::Cow;
use std::fmt;

use compact_str::{CompactString, ToCompactString};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Null,
    Boolean,
    Number,
    /// A string as it reads, which may need escapes in JSON.
    Text,
    /// A JSON string, with its quotes and at least one escape.
    Escaped,
    /// A JSON array or object.
    Nested,
}

/// A field's value, borrowed from its record. Reading it as a type decodes it.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub(crate) kind: Kind,
    pub(crate) text: &'a str,
}

impl<'a> Value<'a> {
    /// JSON's null.
    pub const NULL: Self = Self { kind: Kind::Null, text: "null" };

    /// From the valid JSON of one value, with no space around it.
    pub(crate) fn of_json(json: &'a str) -> Self {
        let (kind, text) = match json.as_bytes()[0] {
            b'"' if json.as_bytes().contains(&b'\\') => (Kind::Escaped, json),
            b'"' => (Kind::Text, &json[1..json.len() - 1]),
            b'[' | b'{' => (Kind::Nested, json),
            b't' | b'f' => (Kind::Boolean, json),
            b'n' => (Kind::Null, json),
            _ => (Kind::Number, json),
        };
        Self { kind, text }
    }

    /// Whether it is null.
    pub fn is_null(self) -> bool {
        self.kind == Kind::Null
    }

    /// The string, if it is one.
    #[inline]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        match self.kind {
            Kind::Text => Some(Cow::Borrowed(self.text)),
            Kind::Escaped => serde_json::from_str(self.text).ok().map(Cow::Owned),
            _ => None,
        }
    }

    /// The boolean, if it is one.
    pub fn as_bool(self) -> Option<bool> {
        (self.kind == Kind::Boolean).then(|| self.text == "true")
    }

    /// The number, if it is an integer in this range.
    pub fn as_i64(self) -> Option<i64> {
        self.number()
    }

    /// The number, if it is an integer in this range.
    pub fn as_u64(self) -> Option<u64> {
        self.number()
    }

    /// The nearest float, if it is a number.
    pub fn as_f64(self) -> Option<f64> {
        self.number()
    }

    fn number<N: std::str::FromStr>(self) -> Option<N> {
        (self.kind == Kind::Number).then(|| self.text.parse().ok())?
    }

    /// A string's own characters, and the JSON of anything else.
    pub fn to_text(self) -> Cow<'a, str> {
        self.as_str().unwrap_or(Cow::Borrowed(self.text))
    }

    /// The member called `name`, if this is an object that has one.
    pub(crate) fn member(self, name: &str) -> Option<Self> {
        if self.kind != Kind::Nested {
            return None;
        }
        let mut found = None;
        crate::decoder::members(self.text, |key, json| {
            if key == name {
                found = Some(Self::of_json(json));
            }
        })
        .ok()?;
        found
    }

    pub(crate) fn write_json(self, out: &mut Vec<u8>) {
        match self.kind {
            Kind::Text => write_string(self.text, out),
            _ => out.extend_from_slice(self.text.as_bytes()),
        }
    }
}

pub(crate) fn write_string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a string can be written to memory");
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.to_text())
    }
}

impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Text => write!(f, "{:?}", self.text),
            _ => f.write_str(self.text),
        }
    }
}

/// A value to put in a record. Numbers, booleans, strings and options of them convert to it.
#[derive(Clone, Debug)]
pub struct OwnedValue {
    pub(crate) kind: Kind,
    pub(crate) text: CompactString,
}

impl OwnedValue {
    pub(crate) fn borrow(&self) -> Value<'_> {
        Value { kind: self.kind, text: &self.text }
    }
}

impl From<Value<'_>> for OwnedValue {
    fn from(value: Value) -> Self {
        Self { kind: value.kind, text: value.text.into() }
    }
}

impl<T: Into<Self>> From<Option<T>> for OwnedValue {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(|| Value::NULL.into(), Into::into)
    }
}

/// JSON has no infinity or NaN, so they become null.
impl From<f64> for OwnedValue {
    fn from(number: f64) -> Self {
        let finite = || Self { kind: Kind::Number, text: number.to_compact_string() };
        number.is_finite().then(finite).into()
    }
}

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
