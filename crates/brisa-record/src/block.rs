//! A chunk of input and the index of its rows, which the records decoded from it share.

use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;

use crate::value::{Kind, Value};

/// The field names of a row, shared between all rows that have the same ones.
pub(crate) type Shape = Arc<[CompactString]>;

/// Bytes of a block's text.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extent {
    start: u32,
    end: u32,
}

impl Extent {
    /// Where `part`, a slice of `text`, lies in it.
    pub fn of(part: &str, text: &str) -> Self {
        let start = part.as_ptr().addr() - text.as_ptr().addr();
        Self { start: start as u32, end: (start + part.len()) as u32 }
    }

    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

pub(crate) struct Cell {
    pub kind: Kind,
    pub extent: Extent,
}

pub(crate) struct Row {
    pub shape: u32,
    pub first_cell: u32,
    /// The row's JSON object, or empty if it was not read from JSON.
    pub json: Extent,
}

#[derive(Default)]
pub(crate) struct Block {
    pub text: String,
    pub shapes: Vec<Shape>,
    pub rows: Vec<Row>,
    pub cells: Vec<Cell>,
}

impl Block {
    #[inline]
    pub fn names(&self, row: u32) -> &[CompactString] {
        &self.shapes[self.rows[row as usize].shape as usize]
    }

    #[inline]
    pub fn value(&self, row: u32, column: usize) -> Value<'_> {
        let cell = &self.cells[self.rows[row as usize].first_cell as usize + column];
        Value { kind: cell.kind, text: &self.text[cell.extent.range()] }
    }

    pub fn json(&self, row: u32) -> Option<&str> {
        Some(&self.text[self.rows[row as usize].json.range()]).filter(|json| !json.is_empty())
    }

    pub fn bytes(&self) -> usize {
        self.text.capacity() + size_of_val(&*self.rows) + size_of_val(&*self.cells)
    }
}
