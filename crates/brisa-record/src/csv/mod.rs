//! CSV: where its rows and cells lie, and how a cell is written.

mod scanner;
mod writer;

use std::sync::Arc;

pub use scanner::{CsvRow, Fault, LONGEST_ROW, Scanner};
use serde::{Deserialize, Serialize};
pub use writer::CellWriter;

use crate::block::{Block, RowIndex, part};
use crate::rows::Rows;
use crate::search::has_any;
use crate::shape::{Shape, Syntax};
use crate::spelling::Decimal;
use crate::value::{Kind, Value};

/// Those that are looked for in a file. Where two fit as well, the earlier is the likelier: cells
/// often hold commas, and seldom tabs.
pub const DELIMITERS: [u8; 4] = *b"\t;,|";

/// How one file writes its cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dialect {
    /// An ASCII character.
    pub delimiter: u8,
    /// Whether a cell may be quoted. If not, a quote is a character like any other.
    pub quotes: bool,
    /// Whether spaces around a cell are layout, as in `a, b`.
    pub padded: bool,
    /// What is known of the decimal mark.
    pub decimal: Decimal,
}

impl Dialect {
    /// The usual one for this delimiter.
    pub fn new(delimiter: u8) -> Self {
        let decimal = if delimiter == b',' { Decimal::NoComma } else { Decimal::Either };
        Self { delimiter, quotes: true, padded: false, decimal }
    }

    /// The value of a cell that a [`Scanner`] found.
    #[inline(always)]
    pub fn value(self, cell: &str) -> Value<'_> {
        self.plain_value(cell).unwrap_or_else(|| self.unwrapped(cell))
    }

    #[inline(always)]
    pub(crate) fn plain_value(self, cell: &str) -> Option<Value<'_>> {
        let text = match cell.strip_prefix('"') {
            _ if self.padded => return None,
            Some(rest) if self.quotes => {
                rest.strip_suffix('"').filter(|inside| !has_any(inside.as_bytes(), *b"\"", 0))?
            }
            _ => cell,
        };
        Some(Value::cell(text, self.decimal))
    }

    fn unwrapped(self, cell: &str) -> Value<'_> {
        let cell = if self.padded { cell.trim_matches(' ') } else { cell };
        if !(self.quotes && cell.starts_with('"')) {
            return Value::cell(cell, self.decimal);
        }
        let inside = cell[1..].trim_end_matches(' ');
        let text = inside.strip_suffix('"').unwrap_or(inside);
        let is_plain = !has_any(text.as_bytes(), *b"\"", 0);
        Value { kind: if is_plain { Kind::Cell(self.decimal) } else { Kind::Doubled }, text }
    }

    /// The values of a row of `text`, from the marks that a [`Scanner`] gave for it.
    pub fn values<'a>(self, text: &'a str, marks: &[u32]) -> impl Iterator<Item = Value<'a>> {
        marks.array_windows().map(move |&[start, next]| self.value(part(text, start, next - 1)))
    }

    /// Whether a row is a blank line, or holds only empty cells.
    #[inline(always)]
    pub fn is_blank(self, text: &str, marks: &[u32]) -> bool {
        // Nearly every row shows at its first byte that it is not.
        let first = text.as_bytes().get(marks[0] as usize);
        first.is_none_or(|&byte| byte <= b'"' || byte == self.delimiter)
            && self.are_all_empty(text, marks)
    }

    fn are_all_empty(self, text: &str, marks: &[u32]) -> bool {
        self.values(text, marks).all(|value| value.text.trim_ascii().is_empty())
    }

    /// Checks that a row has `width` cells. Further ones may follow if they are empty.
    #[inline(always)]
    pub fn fit(self, text: &str, marks: &[u32], width: usize) -> Result<(), Fault> {
        let cells = marks.len() - 1;
        match cells == width || (cells > width && self.is_blank(text, &marks[width..])) {
            true => Ok(()),
            false => Err(Fault::Width { cells, columns: width }),
        }
    }
}

impl Rows {
    /// Adds every row of the chunk that has a cell for each name. `each` hears of all rows but the
    /// blank ones, with the chunk. Gives the number of lines.
    ///
    /// # Panics
    /// If the shape is not one for CSV.
    pub fn add_csv(&mut self, shape: &Arc<Shape>, mut each: impl FnMut(&mut CsvRow, &str)) -> u32 {
        let Syntax::Csv(dialect) = shape.syntax else { panic!("the shape is one for CSV") };
        let (place, width) = (self.place_of(shape), shape.names.len());
        let Block { text, marks, .. } = &mut self.block;
        let mut scanner = Scanner::new(text.as_bytes(), dialect);
        let mut first_mark = marks.len();

        while let Some(mut row) = scanner.next_row(marks) {
            // A table of one column has no other way to hold a missing value.
            let is_lone_null = || width == 1 && &text[row.range.clone()] == "\"\"";
            if row.fault.is_some()
                || !dialect.is_blank(text, &marks[first_mark..])
                || is_lone_null()
            {
                row.fault =
                    row.fault.or_else(|| dialect.fit(text, &marks[first_mark..], width).err());
                each(&mut row, text);
                if row.fault.is_none() {
                    self.rows.push(RowIndex { first_mark: first_mark as u32, shape: place });
                    first_mark += width + 1;
                }
            }
            marks.truncate(first_mark);
        }
        scanner.lines()
    }
}
