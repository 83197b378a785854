//! Feeds a [`Value`] to serde.
//!
//! It differs from toml's own deserializer in three ways: a variable can stand for a number, a
//! `Duration` reads `"90s"`, and unknown options are noted even without `deny_unknown_fields`.

use std::cell::RefCell;
use std::fmt;
use std::time::Duration;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserializer, IntoDeserializer, Visitor};

use super::{Table, Value};
use crate::diagnostics::{Located, Problem, Span};

#[derive(Debug)]
pub(super) struct Error {
    pub message: String,
    pub span: Span,
    /// The top-level option that the error is in.
    pub option: Option<String>,
    pub missing: Option<&'static str>,
    pub already_reported: bool,
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        let message = message.to_string();
        Self { message, span: None, option: None, missing: None, already_reported: false }
    }

    fn missing_field(field: &'static str) -> Self {
        Self { missing: Some(field), ..Self::custom(format!("the option `{field}` is required")) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

#[derive(Clone, Copy)]
pub(super) struct ValueDeserializer<'a> {
    pub value: &'a Located<Value>,
    pub unknown: &'a RefCell<Vec<Problem>>,
}

impl<'a> ValueDeserializer<'a> {
    fn of<'b>(self, value: &'b Located<Value>) -> ValueDeserializer<'b>
    where
        'a: 'b,
    {
        ValueDeserializer { value, unknown: self.unknown }
    }

    fn blame(self, mut error: Error) -> Error {
        error.span = error.span.or_else(|| self.value.span.clone());
        error.already_reported |= matches!(self.value.value, Value::Invalid);
        error
    }

    /// The table's entries, less those that are not in `fields`, which are noted.
    fn entries(self, table: &'a Table, fields: Option<&[&str]>) -> Entries<'a> {
        let is_known = |key: &Located<String>| {
            let Some(fields) = fields.filter(|fields| !fields.contains(&&*key.value)) else {
                return true;
            };
            self.unknown.borrow_mut().push(Problem::unknown("option", key, fields.iter().copied()));
            false
        };
        let known: Vec<_> = table.0.iter().filter(|(key, _)| is_known(key)).collect();
        Entries { parent: self, rest: known.into_iter(), current: None }
    }
}

/// Reads one as a topology spells it, such as "500ms" or "7d".
pub fn duration(text: &str) -> Option<Duration> {
    let span: jiff::Span = text.parse().ok()?;
    span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

macro_rules! spelled_by_a_variable {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self.value.value.as_spelled() {
                Some(value) => self.of(&Located::new(value, &self.value.span)).deserialize_any(visitor),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for ValueDeserializer<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.value.value {
            Value::Text(text) | Value::Variable(text) => visitor.visit_str(text),
            &Value::Integer(number) => match (number.try_into(), number.try_into()) {
                (Ok(signed), _) => visitor.visit_i64(signed),
                (_, Ok(unsigned)) => visitor.visit_u64(unsigned),
                _ => visitor.visit_i128(number),
            },
            Value::Float(number) => visitor.visit_f64(*number),
            Value::Boolean(flag) => visitor.visit_bool(*flag),
            Value::Array(values) => {
                let values = values.iter().map(|value| self.of(value));
                SeqDeserializer::new(values).deserialize_any(visitor)
            }
            Value::Table(table) => visitor.visit_map(self.entries(table, None)),
            // serde's buffering accepts this, and nearly no type does.
            Value::Invalid => visitor.visit_newtype_struct(().into_deserializer()),
        }
        .map_err(|error| self.blame(error))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match &self.value.value {
            Value::Table(table) => visitor.visit_map(self.entries(table, Some(fields))),
            value if name == "Duration" => match value.as_text().and_then(duration) {
                Some(time) => {
                    let parts = [("secs", time.as_secs()), ("nanos", time.subsec_nanos().into())];
                    visitor.visit_map(MapDeserializer::new(parts.into_iter()))
                }
                None => Err(de::Error::custom(format!(
                    "expected a duration such as \"500ms\", \"90s\", \"1h\" or \"7d\", found {}",
                    value.describe()
                ))),
            },
            _ => self.deserialize_any(visitor),
        }
        .map_err(|error| self.blame(error))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match &self.value.value {
            Value::Text(text) | Value::Variable(text) => {
                visitor.visit_enum(text.as_str().into_deserializer())
            }
            Value::Table(table) if table.0.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(self.entries(table, None)))
            }
            _ => self.deserialize_any(visitor),
        }
        .map_err(|error| self.blame(error))
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Value::Table(table) = &self.value.value else { return self.deserialize_any(visitor) };
        self.entries(table, Some(&[]));
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    spelled_by_a_variable! {
        deserialize_bool deserialize_f32 deserialize_f64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    serde::forward_to_deserialize_any! {
        char str string bytes byte_buf seq tuple tuple_struct map identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for ValueDeserializer<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

type Entry = (Located<String>, Located<Value>);

struct Entries<'a> {
    parent: ValueDeserializer<'a>,
    rest: std::vec::IntoIter<&'a Entry>,
    current: Option<&'a Entry>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<K: de::DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        self.current = self.rest.next();
        let Some((key, _)) = self.current else { return Ok(None) };
        // TOML has only text for keys, so a key may spell a number as a variable may.
        let name = Located::new(Value::Variable(key.value.clone()), &key.span);
        seed.deserialize(self.parent.of(&name)).map(Some)
    }

    fn next_value_seed<V: de::DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let (key, value) = self.current.expect("serde asks for a key before its value");
        let value = self.parent.of(value);
        // The outermost table has the last word on `option`.
        let option = Some(key.value.clone());
        seed.deserialize(value).map_err(|error| Error { option, ..value.blame(error) })
    }
}
