//! The key of a record: the fields that a stage's `key` names.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use crate::field::Field;
use crate::owned::OwnedValue;
use crate::record::Record;
use crate::search::is_same;
use crate::value::{Kind, Type, Value};

/// The values of a record's key fields.
///
/// Keys compare by their text: `1` and `"1"` are one key, and `1.10` and `1.1` are two. A missing
/// field is null, which differs from every text. A key keeps the types that it was first seen with.
#[derive(Clone)]
pub struct RecordKey(SmallVec<[Part; 1]>);

#[derive(Clone)]
struct Part {
    kind: Kind,
    text: CompactString,
}

impl Part {
    #[inline]
    fn of(value: Value) -> Self {
        value.settled(|settled| match settled.kind {
            Kind::Escaped | Kind::Doubled => {
                Self { kind: Kind::Text, text: settled.to_text().into() }
            }
            _ if value.stays_a_cell() => {
                Self { kind: Kind::SETTLED_CELL, text: settled.text.into() }
            }
            kind => Self { kind, text: settled.text.into() },
        })
    }

    fn identity(&self) -> (bool, &str) {
        (self.kind == Kind::Null, &self.text)
    }
}

/// The text of a value that is not null, if a key has it as it stands.
#[inline(always)]
fn plain_text<'a>(value: Value<'a>) -> Option<&'a str> {
    value.plain_cell().filter(|text| !text.is_empty())
}

#[inline(never)]
fn identity<'a>(field: &Field, record: &'a Record) -> (bool, Cow<'a, str>) {
    let value = field.get(record).unwrap_or(Value::NULL);
    match plain_text(value) {
        Some(text) => (false, text.into()),
        None if value.is_null() => (true, Value::NULL.text.into()),
        None => (false, Part::of(value).text.into_string().into()),
    }
}

impl RecordKey {
    /// The key that `fields` pick out of `record`.
    #[inline]
    pub fn of(record: &Record, fields: &[Field]) -> Self {
        let part = |field: &Field| Part::of(field.get(record).unwrap_or(Value::NULL));
        match fields {
            [field] => Self(SmallVec::from_buf([part(field)])),
            _ => Self(fields.iter().map(part).collect()),
        }
    }

    /// Feeds `hasher` as the key [of](Self::of) the record would, without making that.
    #[inline(always)]
    pub fn hash_of(record: &Record, fields: &[Field], hasher: &mut impl Hasher) {
        for field in fields {
            match field.plain(record).and_then(plain_text) {
                Some(text) => hasher.write(text.as_bytes()),
                None => hasher.write(identity(field, record).1.as_bytes()),
            }
        }
    }

    /// Whether this equals the key [of](Self::of) the record.
    #[inline(always)]
    pub fn is_of(&self, record: &Record, fields: &[Field]) -> bool {
        for (part, field) in self.0.iter().zip(fields) {
            let is_equal = match field.plain(record).and_then(plain_text) {
                Some(text) => {
                    part.kind != Kind::Null && is_same(part.text.as_bytes(), text.as_bytes())
                }
                None => {
                    let (is_null, text) = identity(field, record);
                    (is_null, &*text) == part.identity()
                }
            };
            if !is_equal {
                return false;
            }
        }
        self.0.len() == fields.len()
    }

    /// The key with these values, one for each key field.
    pub fn new(values: impl IntoIterator<Item = impl Into<OwnedValue>>) -> Self {
        Self(values.into_iter().map(|value| Part::of(value.into().borrow())).collect())
    }

    /// The value of each key field.
    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        self.0.iter().map(|part| Value { kind: part.kind, text: &part.text })
    }
}

/// The value of a key with one field, and a list for any other.
impl From<&RecordKey> for OwnedValue {
    fn from(key: &RecordKey) -> Self {
        if let [Part { kind, text }] = &key.0[..] {
            return Self { kind: *kind, text: text.clone() };
        }
        Self::list(key.values())
    }
}

/// In JSON, the value of a key with one field, and a list for any other.
impl Serialize for RecordKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => OwnedValue::from(self).serialize(serializer),
            false => serializer.collect_seq(self.values()),
        }
    }
}

impl<'de> Deserialize<'de> for RecordKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            let values = SmallVec::<[OwnedValue; 1]>::deserialize(deserializer)?.into_iter();
            return Ok(Self(values.map(|OwnedValue { kind, text }| Part { kind, text }).collect()));
        }
        let value = OwnedValue::deserialize(deserializer)?;
        Ok(match value.borrow().type_of() {
            Type::List => Self::new(value.borrow().elements()),
            _ => Self::new([value]),
        })
    }
}

impl PartialEq for RecordKey {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.0.iter().map(Part::identity).eq(other.0.iter().map(Part::identity))
    }
}

impl Eq for RecordKey {}

impl Hash for RecordKey {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.iter().for_each(|part| hasher.write(part.text.as_bytes()));
    }
}

impl fmt::Debug for RecordKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&OwnedValue::from(self).borrow().settle().borrow(), f)
    }
}

/// The text of a key with one field, and a JSON list for any other.
impl fmt::Display for RecordKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&OwnedValue::from(self).borrow(), f)
    }
}
