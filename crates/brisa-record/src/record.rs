//! The record itself: a shared row, and the fields that were set on top of it.

use std::fmt;
use std::sync::Arc;

use compact_str::CompactString;

use crate::block::Block;
use crate::value::{OwnedValue, Value, write_string};

/// Named fields with JSON's types. A field that is passed through is written as it was read.
///
/// A record that came from a file shares that file's chunk with its neighbours. `clone` copies the
/// fields out, so a clone is safe to keep in state; [`share`](Self::share) is the cheap way to pass
/// a record on.
#[derive(Default)]
pub struct Record {
    pub(crate) row: Option<(Arc<Block>, u32)>,
    /// Fields that replace the row's or follow them.
    pub(crate) edits: Vec<(CompactString, OwnedValue)>,
}

impl Record {
    /// A record with no field.
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn of_row(block: Arc<Block>, row: u32) -> Self {
        Self { row: Some((block, row)), edits: Vec::new() }
    }

    /// A copy that costs little, but keeps the whole chunk of input alive while it lives.
    #[inline]
    #[must_use]
    pub fn share(&self) -> Self {
        Self { row: self.row.clone(), edits: self.edits.clone() }
    }

    /// The field called `name`, or else the nested one that `name` is a dotted path to.
    #[inline]
    pub fn get(&self, name: &str) -> Option<Value<'_>> {
        self.field(name).or_else(|| self.nested(name))
    }

    #[inline]
    fn field(&self, name: &str) -> Option<Value<'_>> {
        self.edit(name).or_else(|| {
            let (block, row) = self.row.as_ref()?;
            // As in JavaScript, the last of two fields with one name counts.
            let column = block.names(*row).iter().rposition(|field| field == name)?;
            Some(block.value(*row, column))
        })
    }

    #[inline]
    fn edit(&self, name: &str) -> Option<Value<'_>> {
        self.edits.iter().rfind(|(field, _)| field == name).map(|(_, value)| value.borrow())
    }

    fn nested(&self, path: &str) -> Option<Value<'_>> {
        let (first, rest) = path.split_once('.')?;
        rest.split('.').try_fold(self.field(first)?, Value::member)
    }

    /// Replaces the field called `name`, or adds it at the end.
    pub fn set(&mut self, name: &str, value: impl Into<OwnedValue>) {
        match self.edits.iter_mut().rfind(|(field, _)| field == name) {
            Some((_, old)) => *old = value.into(),
            None => self.edits.push((name.into(), value.into())),
        }
    }

    /// [`set`](Self::set), for chaining.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<OwnedValue>) -> Self {
        self.set(name, value);
        self
    }

    /// Every field, in order.
    pub fn fields(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        let names = self.row.as_ref().map_or(&[][..], |(block, row)| block.names(*row));
        let read = self.row.iter().flat_map(move |(block, row)| {
            names.iter().enumerate().map(move |(column, name)| {
                (name.as_str(), self.edit(name).unwrap_or_else(|| block.value(*row, column)))
            })
        });
        let added = self.edits.iter().filter(move |(name, _)| !names.contains(name));
        read.chain(added.map(|(name, value)| (name.as_str(), value.borrow())))
    }

    /// The JSON that the record was read from, if it has not been changed since.
    pub(crate) fn source_json(&self) -> Option<&str> {
        let (block, row) = self.row.as_ref().filter(|_| self.edits.is_empty())?;
        block.json(*row)
    }

    /// Appends the record to `out` as one JSON object.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        if let Some(json) = self.source_json() {
            return out.extend_from_slice(json.as_bytes());
        }
        out.push(b'{');
        for (index, (name, value)) in self.fields().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            write_string(name, out);
            out.push(b':');
            value.write_json(out);
        }
        out.push(b'}');
    }
}

impl Clone for Record {
    fn clone(&self) -> Self {
        let edits = self.fields().map(|(name, value)| (name.into(), value.into())).collect();
        Self { row: None, edits }
    }
}

/// The record's JSON.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut json = Vec::new();
        self.write_json(&mut json);
        f.write_str(&String::from_utf8_lossy(&json))
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
