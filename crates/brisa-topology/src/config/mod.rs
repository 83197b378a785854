//! A stage's `config`: the worker's own options.

mod deserializer;
mod value;
mod variables;

use std::cell::RefCell;

use serde::de::{self, DeserializeOwned, Visitor};

use crate::diagnostics::{Located, Problem, Span};
pub use deserializer::duration;
use deserializer::{Error, ValueDeserializer};
pub(crate) use value::{Table, Value};
pub use variables::Secrets;
pub(crate) use variables::Variables;

/// The options that a stage gives its worker.
#[derive(Clone, Debug, Default)]
pub struct Config {
    options: Table,
    span: Span,
}

impl Config {
    pub(crate) fn new(options: Table, span: &Span) -> Self {
        Self { options, span: span.clone() }
    }

    pub(crate) fn empty(span: &Span) -> Self {
        Self::new(Table::default(), span)
    }

    pub(crate) fn set(&mut self, option: &str, value: Value) {
        self.remove(option);
        self.options.0.push((Located::nowhere(option.to_owned()), Located::nowhere(value)));
    }

    fn remove(&mut self, option: &str) {
        self.options.0.retain(|(key, _)| key.value != option);
    }

    /// Reads the options into a worker's type, or lists everything wrong with them.
    ///
    /// The list is empty if the only faults are ones that parsing has reported.
    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T, Vec<Problem>> {
        let (first, mut problems) = self.attempt::<T>();
        let mut error = match first {
            Ok(worker) => {
                problems.extend(self.ignored_by_flattening::<T>());
                return if problems.is_empty() { Ok(worker) } else { Err(problems) };
            }
            Err(error) => error,
        };
        // serde stops at the first bad option, so take that one away to find the next.
        let mut rest = self.clone();
        loop {
            // A required option that was taken away, or that is misspelled, has been reported.
            let is_echo = error.missing.is_some_and(|name| {
                self.options.get(name).is_some()
                    || problems.iter().any(|problem| problem.suggests(name))
            });
            let Some(option) = error.option else {
                if !is_echo && !error.already_reported {
                    problems.push(Problem::new(error.message, &error.span));
                }
                return Err(problems);
            };
            if !error.already_reported {
                let message = format!("option `{option}`: {}", error.message);
                problems.push(Problem::new(message, &error.span).echoing());
            }
            rest.remove(&option);
            match rest.attempt::<T>().0 {
                Ok(_) => return Err(problems),
                Err(next) => error = next,
            }
        }
    }

    /// A checksum of the options, with their variables filled in.
    pub fn fingerprint(&self) -> u32 {
        crc32fast::hash(self.options.spelled_out().as_bytes())
    }

    /// A problem with the value of `option`, or with the config as a whole if that is not set.
    pub fn problem(&self, option: &str, message: &str) -> Problem {
        let span = self.options.get(option).map_or(&self.span, |value| &value.span);
        Problem::new(format!("option `{option}`: {message}"), span)
    }

    /// The outcome, and the unknown options that were passed over.
    fn attempt<T: DeserializeOwned>(&self) -> (Result<T, Error>, Vec<Problem>) {
        let value = &Located::new(Value::Table(self.options.clone()), &self.span);
        let unknown = RefCell::default();
        let outcome = T::deserialize(ValueDeserializer { value, unknown: &unknown });
        (outcome, unknown.into_inner())
    }

    /// A type with `#[serde(flatten)]` does not tell its fields. An option is unknown to it if a
    /// value that fits no type does no harm there.
    fn ignored_by_flattening<T: DeserializeOwned>(&self) -> Vec<Problem> {
        if option_names::<T>().is_some() {
            return Vec::new();
        }
        let ignored = self.options.0.iter().map(|(key, _)| key).filter(|key| {
            let mut spoiled = self.clone();
            spoiled.set(&key.value, Value::Invalid);
            spoiled.attempt::<T>().0.is_ok()
        });
        ignored
            .map(|key| Problem::new(format!("unknown option `{}`", key.value), &key.span))
            .collect()
    }
}

/// The options that `T` accepts, if its `Deserialize` tells them.
pub fn option_names<T: DeserializeOwned>() -> Option<&'static [&'static str]> {
    let mut names = None;
    // The probe has no value to give, so this always fails.
    let _ = T::deserialize(NameProbe(&mut names));
    names
}

struct NameProbe<'a>(&'a mut Option<&'static [&'static str]>);

impl<'de> de::Deserializer<'de> for NameProbe<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("only asking for names"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = Some(fields);
        self.deserialize_any(visitor)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        self.deserialize_struct(name, &[], visitor)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        self.deserialize_struct("()", &[], visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}
