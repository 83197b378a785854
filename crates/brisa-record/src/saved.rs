//! The serde forms of values and records. JSON shows them as output does. A binary format keeps every
//! digit, and which values are cells.

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;

use crate::owned::OwnedValue;
use crate::record::Record;
use crate::spelling::Decimal;
use crate::value::{Kind, Value};

/// A kind is saved as its index here, so checkpoints depend on this order.
const KINDS: [Kind; 12] = [
    Kind::Null,
    Kind::Boolean,
    Kind::Number,
    Kind::Text,
    Kind::Escaped,
    Kind::Doubled,
    Kind::Nested,
    Kind::Cell(Decimal::Point),
    Kind::Cell(Decimal::Comma),
    Kind::Cell(Decimal::NoComma),
    Kind::Cell(Decimal::Either),
    Kind::Cell(Decimal::LikelyComma),
];

fn as_json<S: Serializer>(
    serializer: S,
    write: impl FnOnce(&mut Vec<u8>),
) -> Result<S::Ok, S::Error> {
    let mut json = Vec::new();
    write(&mut json);
    serde_json::from_slice::<&RawValue>(&json).map_err(ser::Error::custom)?.serialize(serializer)
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return as_json(serializer, |json| self.write_json(json));
        }
        let code = KINDS.iter().position(|kind| *kind == self.kind).expect("each kind is listed");
        (code as u8, self.text).serialize(serializer)
    }
}

impl Serialize for OwnedValue {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.borrow().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for OwnedValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            let json = Box::<RawValue>::deserialize(deserializer)?;
            return Ok(Value::of_json(&json.get().replace(['\n', '\r'], " ")).into());
        }
        let (code, text) = <(u8, CompactString)>::deserialize(deserializer)?;
        let kind = KINDS
            .get(usize::from(code))
            .ok_or_else(|| de::Error::custom("unknown kind of value"))?;
        Ok(Self { kind: *kind, text })
    }
}

#[derive(Serialize, Deserialize)]
enum Saved<Name, Value> {
    Json(String),
    /// For a record with a cell, which JSON would turn into a number or a string.
    Fields(Vec<(Name, Value)>),
}

impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            as_json(serializer, |json| self.write_json(json))
        } else if self.fields().any(|(_, value)| value.is_cell()) {
            Saved::Fields(self.fields().collect()).serialize(serializer)
        } else {
            Saved::<(), ()>::Json(self.to_string()).serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let saved = match deserializer.is_human_readable() {
            true => Saved::Json(Box::<RawValue>::deserialize(deserializer)?.get().to_owned()),
            false => Saved::<CompactString, OwnedValue>::deserialize(deserializer)?,
        };
        match saved {
            Saved::Json(json) => json.parse().map_err(de::Error::custom),
            Saved::Fields(fields) => {
                Ok(Self::from_fields(fields.iter().map(|(name, value)| (&**name, value.clone()))))
            }
        }
    }
}
