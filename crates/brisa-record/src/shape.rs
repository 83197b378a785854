//! The field names that rows share, and how those rows are written.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use ahash::AHashMap;
use compact_str::CompactString;

use crate::csv::Dialect;
use crate::json::write_string;
use crate::spelling::Decimal;
use crate::value::Kind;

/// How a row's marks, which are offsets into its chunk, lead to its values.
#[derive(Clone, Copy)]
pub(crate) enum Syntax {
    /// The start and end of an object, then those of each member's value.
    Json,
    /// The start and end of the row, then those of each value, which is of this kind.
    Spans(Kind),
    /// The start of each cell, then where one more would start.
    Csv(Dialect),
}

/// The names of a row's fields. All rows with the same names share one.
pub struct Shape {
    /// No other shape of this process has it, and it is never 0.
    pub(crate) id: u64,
    pub(crate) names: Box<[CompactString]>,
    pub(crate) syntax: Syntax,
    /// The file whose header fixes the names.
    pub(crate) fixed_by: Option<Box<str>>,
    /// For JSON that was made of values: a bit for each column that was a cell, and reads as one.
    pub(crate) cell_columns: u64,
    index: OnceLock<AHashMap<CompactString, u32>>,
    json_keys: OnceLock<Box<[Box<[u8]>]>>,
}

impl Shape {
    /// For rows of JSON.
    pub(crate) fn new(names: impl IntoIterator<Item: AsRef<str>>) -> Arc<Self> {
        Self::of(names, Syntax::Json, None)
    }

    pub(crate) fn with_cells(&self, cell_columns: u64) -> Arc<Self> {
        let mut shape = Self::new(&self.names);
        Arc::get_mut(&mut shape).expect("it is new").cell_columns = cell_columns;
        shape
    }

    /// For rows whose fields are [parts of the chunk](crate::Rows::add_spans), and plain text.
    pub fn of_text(names: impl IntoIterator<Item: AsRef<str>>) -> Arc<Self> {
        Self::of(names, Syntax::Spans(Kind::Text), None)
    }

    /// For rows whose fields are parts of the chunk, and read as CSV cells do.
    pub fn of_cells(names: impl IntoIterator<Item: AsRef<str>>, decimal: Decimal) -> Arc<Self> {
        Self::of(names, Syntax::Spans(Kind::Cell(decimal)), None)
    }

    /// For the [rows](crate::Rows::add_csv) under the header of `file`.
    pub fn of_csv(
        names: impl IntoIterator<Item: AsRef<str>>,
        dialect: Dialect,
        file: &str,
    ) -> Arc<Self> {
        Self::of(names, Syntax::Csv(dialect), Some(file.into()))
    }

    fn of(
        names: impl IntoIterator<Item: AsRef<str>>,
        syntax: Syntax,
        fixed_by: Option<Box<str>>,
    ) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            names: names.into_iter().map(|name| name.as_ref().into()).collect(),
            syntax,
            fixed_by,
            cell_columns: 0,
            index: OnceLock::new(),
            json_keys: OnceLock::new(),
        })
    }

    /// The names, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.names.iter().map(CompactString::as_str)
    }

    /// As in JavaScript, the last of two fields with one name counts.
    pub(crate) fn column(&self, name: &str) -> Option<usize> {
        self.index().get(name).map(|&column| column as usize)
    }

    pub(crate) fn has_repeats(&self) -> bool {
        self.index().len() < self.names.len()
    }

    fn index(&self) -> &AHashMap<CompactString, u32> {
        self.index.get_or_init(|| self.names.iter().cloned().zip(0..).collect())
    }

    /// `"name":` for each name.
    pub(crate) fn json_keys(&self) -> &[Box<[u8]>] {
        let key = |name: &CompactString| {
            let mut key = Vec::new();
            write_string(name, &mut key);
            key.push(b':');
            key.into()
        };
        self.json_keys.get_or_init(|| self.names.iter().map(key).collect())
    }

    /// How many marks a row has.
    pub(crate) fn marks(&self) -> usize {
        match self.syntax {
            Syntax::Json | Syntax::Spans(_) => 2 + 2 * self.names.len(),
            Syntax::Csv(_) => 1 + self.names.len(),
        }
    }
}
