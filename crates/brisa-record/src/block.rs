//! A chunk of input and the index of its rows, which the records decoded from it share.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::shape::{Shape, Syntax};
use crate::value::{Kind, Value};

/// Aligned, so that counting its references does not take its cache line from its readers.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Block {
    pub text: String,
    /// Offsets into `text`, row after row. A row's shape tells what they mean.
    pub marks: Vec<u32>,
    pub shapes: SmallVec<[Arc<Shape>; 1]>,
    pub rows: usize,
}

/// Which row of a block.
#[derive(Clone, Copy, Default)]
pub(crate) struct RowIndex {
    pub first_mark: u32,
    pub shape: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub shape: &'a Arc<Shape>,
    text: &'a str,
    /// From the row's first on.
    marks: &'a [u32],
}

impl Block {
    #[inline(always)]
    pub fn row(&self, RowIndex { first_mark, shape }: RowIndex) -> Row<'_> {
        let marks = &self.marks[first_mark as usize..];
        Row { shape: &self.shapes[shape as usize], text: &self.text, marks }
    }

    /// Copies a row of another block to the end of this one.
    pub fn copy(&mut self, row: Row) -> RowIndex {
        if self.shapes.last().is_none_or(|last| last.id != row.shape.id) {
            self.shapes.push(row.shape.clone());
        }
        let first_mark = self.marks.len() as u32;
        let (from, to) = (row.marks[0], self.text.len() as u32);
        self.marks.extend(row.marks[..row.shape.marks()].iter().map(|mark| mark - from + to));
        self.text.push_str(row.source());
        self.rows += 1;
        RowIndex { first_mark, shape: self.shapes.len() as u32 - 1 }
    }

    pub fn bytes(&self) -> usize {
        self.text.capacity() + self.marks.capacity() * size_of::<u32>()
    }
}

impl<'a> Row<'a> {
    #[inline(always)]
    fn span(self, pair: usize) -> &'a str {
        part(self.text, self.marks[2 * pair], self.marks[2 * pair + 1])
    }

    #[inline(always)]
    fn cells(self, columns: Range<usize>) -> &'a str {
        part(self.text, self.marks[columns.start], self.marks[columns.end] - 1)
    }

    #[inline(always)]
    pub fn value(self, column: usize) -> Value<'a> {
        match self.shape.syntax {
            Syntax::Csv(dialect) => dialect.value(self.cells(column..column + 1)),
            Syntax::Json => {
                let mut value = Value::of_json(self.span(column + 1));
                let is_cell = self.shape.cell_columns.unbounded_shr(column as u32) & 1 == 1;
                if is_cell && matches!(value.kind, Kind::Number | Kind::Text) {
                    value.kind = Kind::SETTLED_CELL;
                }
                value
            }
            Syntax::Spans(kind) => Value { kind, text: self.span(column + 1) },
        }
    }

    /// [`value`](Self::value), unless that takes a call.
    #[inline(always)]
    pub fn plain_value(self, column: usize) -> Option<Value<'a>> {
        match self.shape.syntax {
            Syntax::Csv(dialect) => dialect.plain_value(self.cells(column..column + 1)),
            _ => Some(self.value(column)),
        }
    }

    /// The text that holds all of its values.
    #[inline]
    pub fn source(self) -> &'a str {
        match self.shape.syntax {
            Syntax::Csv(_) => self.cells(0..self.shape.names.len()),
            Syntax::Json | Syntax::Spans(_) => self.span(0),
        }
    }
}

/// `&text[start..end]`, which the compiler leaves as a call.
#[inline(always)]
pub(crate) fn part(text: &str, start: u32, end: u32) -> &str {
    let before_end = text.split_at_checked(end as usize).expect("a mark lies between characters").0;
    before_end.split_at_checked(start as usize).expect("so does the one before").1
}
