//! A field's name, resolved to a column once for each shape.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Deserializer};

use crate::block::Row;
use crate::record::Record;
use crate::value::Value;

const COLUMN_BITS: u32 = 20;
const COLUMN_MASK: u64 = (1 << COLUMN_BITS) - 1;

/// The name of a field to read from many records. It reads as [`Record::get`] does, but remembers
/// where the field was. In a worker's config it is a string.
pub struct Field {
    name: Box<str>,
    /// The id of the last shape that had it, above its column there.
    found: AtomicU64,
    /// For a dotted path, likewise the last shape that had only its first part.
    outer_found: AtomicU64,
    /// And the parts after that one.
    inner: Box<[Box<str>]>,
}

impl Field {
    /// A name, or a dotted path.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            found: AtomicU64::new(0),
            outer_found: AtomicU64::new(0),
            inner: name.split('.').skip(1).map(Box::from).collect(),
        }
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its value in `record`.
    #[inline(always)]
    pub fn get<'a>(&self, record: &'a Record) -> Option<Value<'a>> {
        self.plain(record).or_else(|| self.search(record))
    }

    /// The quick part of [`get`](Self::get), which leaves `None` for all that is unusual. With no call in
    /// it, the value stays in registers, so a loop that tries this first runs about twice as fast.
    #[inline(always)]
    pub fn plain<'a>(&self, record: &'a Record) -> Option<Value<'a>> {
        let row = record.row().filter(|_| record.edits.is_empty())?;
        row.plain_value(recall(&self.found, row)?)
    }

    fn search<'a>(&self, record: &'a Record) -> Option<Value<'a>> {
        if let Some(row) = record.row().filter(|_| record.edits.is_empty())
            && let Some(column) = recall(&self.outer_found, row)
        {
            return self
                .inner
                .iter()
                .try_fold(row.value(column), |object, name| object.member(name));
        }
        let exact = record.edit(&self.name).unwrap_or_else(|| {
            let row = record.row()?;
            Some(row.value(recall(&self.found, row).or_else(|| self.resolve(row))?))
        });
        exact.or_else(|| record.nested(&self.name))
    }

    fn resolve(&self, row: Row) -> Option<usize> {
        let column = row.shape.column(&self.name);
        match column {
            Some(column) => remember(&self.found, row, column),
            None => {
                remember(&self.outer_found, row, row.shape.column(self.name.split_once('.')?.0)?)
            }
        }
        column
    }
}

#[inline(always)]
fn recall(found: &AtomicU64, row: Row) -> Option<usize> {
    let found = found.load(Relaxed);
    (found >> COLUMN_BITS == row.shape.id).then_some((found & COLUMN_MASK) as usize)
}

fn remember(found: &AtomicU64, row: Row, column: usize) {
    if column as u64 <= COLUMN_MASK && row.shape.id.leading_zeros() >= COLUMN_BITS {
        found.store(row.shape.id << COLUMN_BITS | column as u64, Relaxed);
    }
}

impl Clone for Field {
    fn clone(&self) -> Self {
        Self::new(&self.name)
    }
}

impl fmt::Debug for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

impl<'de> Deserialize<'de> for Field {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|name| Self::new(&name))
    }
}
