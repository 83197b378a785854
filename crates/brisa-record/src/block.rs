//! A chunk of input and the index of its rows, which the records decoded from it share.

use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;

use crate::value::{Kind, Value};

/// The field names of a row, shared between all rows that have the same ones.
pub(crate) type Shape = Arc<[CompactString]>;

/// Bytes of a block's text.
#[derive(Clone, Copy)]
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
    /// The part of the text that holds all of its cells.
    pub extent: Extent,
    /// Whether that is a JSON object.
    pub is_json: bool,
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
        let row = &self.rows[row as usize];
        row.is_json.then(|| &self.text[row.extent.range()])
    }

    pub fn text_bytes(&self, row: u32) -> usize {
        self.rows[row as usize].extent.range().len()
    }

    /// Copies a row of another block to the end of this one.
    pub fn copy_row(&mut self, from: &Self, row: u32) {
        let Row { shape, first_cell, extent, is_json } = from.rows[row as usize];
        let shape = &from.shapes[shape as usize];
        if self.shapes.last().is_none_or(|last| !Arc::ptr_eq(last, shape)) {
            self.shapes.push(shape.clone());
        }
        let start = self.text.len() as u32;
        let moved = |part: Extent| Extent {
            start: part.start - extent.start + start,
            end: part.end - extent.start + start,
        };
        self.rows.push(Row {
            shape: self.shapes.len() as u32 - 1,
            first_cell: self.cells.len() as u32,
            extent: moved(extent),
            is_json,
        });
        let cells = &from.cells[first_cell as usize..][..shape.len()];
        self.cells.extend(cells.iter().map(|cell| Cell { extent: moved(cell.extent), ..*cell }));
        self.text.push_str(&from.text[extent.range()]);
    }

    pub fn bytes(&self) -> usize {
        self.text.capacity() + size_of_val(&*self.rows) + size_of_val(&*self.cells)
    }
}
