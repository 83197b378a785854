//! Between records and serde's types.

use std::borrow::Cow;
use std::str::FromStr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;

use crate::decoder::{DecodeError, Decoder};
use crate::record::Record;

impl Record {
    /// Reads the record into a struct. The error names the field that does not fit.
    pub fn deserialize_into<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        let json = self.source_json().map_or_else(|| Cow::Owned(self.to_string()), Cow::Borrowed);
        serde_json::from_str(&json).or_else(|_| {
            // Tracking the path is slow, so it waits for a failure.
            let mut tracked = serde_json::Deserializer::from_str(&json);
            serde_path_to_error::deserialize(&mut tracked).map_err(|error| {
                let message = error.inner().to_string();
                let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
                DecodeError(match error.path().iter().next() {
                    Some(_) => format!("field `{}`: {cause}", error.path()),
                    None => cause.to_owned(),
                })
            })
        })
    }

    /// A record for each struct or map, in order. They share one chunk.
    pub fn serialize_each<T: Serialize>(items: &[T]) -> Vec<Result<Self, DecodeError>> {
        let mut json = Vec::new();
        let written = items.iter().map(|item| {
            let start = json.len();
            let outcome = serde_json::to_writer(&mut json, item);
            outcome.map_err(|error| DecodeError(error.to_string())).map(|()| start..json.len())
        });
        let ranges: Vec<_> = written.collect();
        let mut decoder = Decoder::default();
        let mut rows = decoder.rows(String::from_utf8(json).expect("serde_json writes UTF-8"));
        let added: Vec<_> = ranges.into_iter().map(|range| rows.add_json(range?)).collect();
        let mut records = rows.finish();
        let mut next = |()| records.next().expect("each added row is a record");
        added.into_iter().map(|outcome| outcome.map(&mut next)).collect()
    }
}

/// Reads one JSON object.
impl FromStr for Record {
    type Err = DecodeError;

    fn from_str(json: &str) -> Result<Self, DecodeError> {
        let mut decoder = Decoder::default();
        // Outside a string a line break is only space, and the record must fit on one line.
        let mut rows = decoder.rows(json.replace(['\n', '\r'], " "));
        rows.add_json(0..json.len())?;
        Ok(rows.finish().next().expect("a row was added"))
    }
}

/// An object in JSON, and that JSON as a string in binary formats. Either way every digit is kept.
impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return serializer.collect_str(self);
        }
        RawValue::from_string(self.to_string()).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json: Box<str> = if deserializer.is_human_readable() {
            Box::<RawValue>::deserialize(deserializer)?.into()
        } else {
            Box::deserialize(deserializer)?
        };
        json.parse().map_err(de::Error::custom)
    }
}
