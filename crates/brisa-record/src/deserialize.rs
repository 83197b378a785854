//! From a record to a user's struct. A cell becomes whatever type the struct asks for.

use std::borrow::Cow;
use std::cell::Cell;

use serde::de::value::MapDeserializer;
use serde::de::{self, DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::Error;

use crate::error::DecodeError;
use crate::number::Number;
use crate::record::Record;
use crate::value::{Kind, Value};

impl Record {
    /// Reads the record into a struct. The error names the field that does not fit.
    pub fn deserialize_into<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        // serde does not tell what an `Option` holds, and `NA` is missing only if that is a number.
        // So the field that turns out to be one is noted, for another attempt.
        let (mut missing, newly_missing) = (Vec::new(), Cell::new(None));
        loop {
            let fields = || {
                MapDeserializer::new(self.fields().enumerate().map(|(index, (name, value))| {
                    let value = if missing.contains(&index) { Value::NULL } else { value };
                    (name, FieldDeserializer { value, index, newly_missing: &newly_missing })
                }))
            };
            let error = match T::deserialize(fields()) {
                Ok(item) => return Ok(item),
                Err(error) => error,
            };
            if let Some(index) = newly_missing.take() {
                missing.push(index);
                continue;
            }
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            // Tracking the path is slow, so it waits for a failure.
            return Err(DecodeError(match serde_path_to_error::deserialize::<_, T>(fields()) {
                Err(tracked) if tracked.path().iter().len() > 0 => {
                    format!("field `{}`: {cause}", tracked.path())
                }
                _ => cause.to_owned(),
            }));
        }
    }
}

#[derive(Clone, Copy)]
struct FieldDeserializer<'a> {
    value: Value<'a>,
    index: usize,
    newly_missing: &'a Cell<Option<usize>>,
}

fn visit_number<'de, V: Visitor<'de>>(number: Number, visitor: V) -> Result<V::Value, Error> {
    match number {
        Number::Integer(integer @ 0..) => visitor.visit_u64(integer as u64),
        Number::Integer(integer) => visitor.visit_i64(integer as i64),
        Number::Float(float) => visitor.visit_f64(float),
    }
}

impl<'de> FieldDeserializer<'de> {
    fn number<V: Visitor<'de>>(self, whole: bool, visitor: V) -> Result<V::Value, Error> {
        match self.value.number() {
            Ok(Some(number)) => {
                let integer = number.to_integer().filter(|_| whole).map(Number::Integer);
                visit_number(integer.unwrap_or(number), visitor)
            }
            Ok(None) => {
                self.newly_missing.set((self.value.kind != Kind::Null).then_some(self.index));
                Err(Error::custom("it is missing, where a number is needed"))
            }
            Err(error) if error.is_ambiguous() => Err(Error::custom(error)),
            Err(_) => self.deserialize_any(visitor),
        }
    }

    /// Lists and objects are JSON text, in a cell too.
    fn json(self) -> Option<serde_json::Deserializer<serde_json::de::StrRead<'de>>> {
        let is_json = self.value.kind == Kind::Nested
            || (self.value.is_cell() && self.value.text.starts_with(['[', '{']));
        is_json.then(|| serde_json::Deserializer::from_str(self.value.text))
    }
}

macro_rules! numbers {
    ($whole:literal: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.number($whole, visitor)
        }
    )*};
}

macro_rules! compounds {
    ($($method:ident($($argument:ident: $type:ty),*);)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, Error> {
            if self.value.kind == Kind::Doubled {
                let text = self.value.to_text();
                let mut json = serde_json::Deserializer::from_reader(text.as_bytes());
                return json.$method($($argument,)* visitor).and_then(|item| json.end().map(|()| item));
            }
            match self.json() {
                Some(mut json) => json.$method($($argument,)* visitor).and_then(|item| json.end().map(|()| item)),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for FieldDeserializer<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.kind == Kind::Nested {
            return serde_json::Deserializer::from_str(self.value.text).deserialize_any(visitor);
        }
        self.value.settled(|value| match value.kind {
            Kind::Null => visitor.visit_unit(),
            Kind::Boolean => visitor.visit_bool(value.text == "true"),
            Kind::Number => match Number::parse(value.text) {
                Some(number) => visit_number(number, visitor),
                None => Err(Error::custom("the number is out of range")),
            },
            _ => visitor.visit_str(&value.to_text()),
        })
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value.as_str() {
            Some(Cow::Borrowed(text)) => visitor.visit_borrowed_str(text),
            Some(Cow::Owned(text)) => visitor.visit_string(text),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value.as_bool() {
            Some(flag) => visitor.visit_bool(flag),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.json().filter(|_| self.value.kind == Kind::Nested) {
            // This is how serde_json hands over raw JSON, such as a nested `Record`.
            Some(mut json) => json.deserialize_newtype_struct(name, visitor),
            None => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match (self.json(), self.value.as_str()) {
            (Some(mut json), _) => json.deserialize_enum(name, variants, visitor),
            (_, Some(variant)) => visitor.visit_enum(variant.into_deserializer()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    numbers! {
        true: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    numbers!(false: deserialize_f32 deserialize_f64);

    compounds! {
        deserialize_seq();
        deserialize_map();
        deserialize_tuple(length: usize);
        deserialize_tuple_struct(name: &'static str, length: usize);
        deserialize_struct(name: &'static str, fields: &'static [&'static str]);
    }

    serde::forward_to_deserialize_any!(bytes byte_buf unit unit_struct identifier);
}

impl<'de> de::IntoDeserializer<'de, Error> for FieldDeserializer<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
