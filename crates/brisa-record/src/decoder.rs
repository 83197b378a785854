//! Turns chunks of text into records.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ahash::AHashMap;
use compact_str::CompactString;
use jiter::{Jiter, JiterError};

use crate::block::{Block, Cell, Extent, Row, Shape};
use crate::record::Record;
use crate::value::{Kind, Value};

/// Why a row is no record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DecodeError(pub(crate) String);

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for DecodeError {}

/// Decodes the chunks of one input, and remembers the field names that it has met.
#[derive(Default)]
pub struct Decoder {
    /// The names of the latest row. The next row nearly always has the same.
    names: Vec<CompactString>,
}

impl Decoder {
    /// Starts on a chunk. Its rows are then added one by one.
    ///
    /// # Panics
    /// If the chunk is 4 GiB or longer.
    pub fn rows(&mut self, text: String) -> Rows<'_> {
        assert!(u32::try_from(text.len()).is_ok(), "a chunk is shorter than 4 GiB");
        let block = Block { text, ..Block::default() };
        Rows { names: &mut self.names, block, shapes: AHashMap::new(), shape: None }
    }
}

/// The rows of one chunk, while they are being indexed.
pub struct Rows<'a> {
    names: &'a mut Vec<CompactString>,
    block: Block,
    shapes: AHashMap<Shape, u32>,
    /// Which of the block's shapes `names` is, if that is known.
    shape: Option<u32>,
}

impl Rows<'_> {
    /// The chunk.
    pub fn text(&self) -> &str {
        &self.block.text
    }

    /// Adds a row whose one field, `name`, is this part of the chunk.
    pub fn add_text(&mut self, name: &str, range: Range<usize>) {
        let first_cell = self.block.cells.len();
        let extent = Extent::of(&self.block.text[range], &self.block.text);
        self.block.cells.push(Cell { kind: Kind::Text, extent });
        note_name(self.names, &mut self.shape, 0, name);
        self.end_row(first_cell, extent, false);
    }

    /// Adds the row that this part of the chunk holds as a JSON object.
    pub fn add_json(&mut self, range: Range<usize>) -> Result<(), DecodeError> {
        let Block { text, cells, .. } = &mut self.block;
        let json = text[range].trim_ascii();
        let first_cell = cells.len();
        let indexed = members(json, |name, json| {
            note_name(self.names, &mut self.shape, cells.len() - first_cell, name);
            let value = Value::of_json(json);
            cells.push(Cell { kind: value.kind, extent: Extent::of(value.text, text) });
        });
        if let Err(error) = indexed {
            cells.truncate(first_cell);
            return Err(DecodeError(if json.starts_with('{') {
                format!("not valid JSON: {} at byte {}", error.error_type, error.index + 1)
            } else {
                "not a JSON object".to_owned()
            }));
        }
        let extent = Extent::of(json, text);
        self.end_row(first_cell, extent, true);
        Ok(())
    }

    fn end_row(&mut self, first_cell: usize, extent: Extent, is_json: bool) {
        let width = self.block.cells.len() - first_cell;
        if self.names.len() != width {
            self.names.truncate(width);
            self.shape = None;
        }
        let shape = *self.shape.get_or_insert_with(|| {
            self.shapes.get(&self.names[..]).copied().unwrap_or_else(|| {
                let (shape, index) = (Shape::from(&self.names[..]), self.block.shapes.len() as u32);
                self.block.shapes.push(shape.clone());
                self.shapes.insert(shape, index);
                index
            })
        });
        self.block.rows.push(Row { shape, first_cell: first_cell as u32, extent, is_json });
    }

    /// A record for each row that was added, in order.
    pub fn finish(self) -> impl ExactSizeIterator<Item = Record> + use<> {
        let block = Arc::new(self.block);
        (0..block.rows.len() as u32).map(move |row| Record::of_row(block.clone(), row))
    }
}

#[inline]
fn note_name(names: &mut Vec<CompactString>, shape: &mut Option<u32>, column: usize, name: &str) {
    if names.get(column).is_none_or(|known| known != name) {
        names.truncate(column);
        names.push(name.into());
        *shape = None;
    }
}

/// Validates a JSON object, and lends each member's name and the JSON of its value.
pub(crate) fn members<'a>(
    object: &'a str,
    mut each: impl FnMut(&str, &'a str),
) -> Result<(), JiterError> {
    let mut parser = Jiter::new(object.as_bytes());
    // The parser's own `&str` borrows the parser, so take the name from the text when it is there.
    let keep = |name: &str| match name.as_ptr().addr().checked_sub(object.as_ptr().addr()) {
        Some(start) if start < object.len() => Cow::Borrowed(&object[start..start + name.len()]),
        _ => Cow::Owned(name.to_owned()),
    };
    let mut next = parser.next_object()?.map(keep);
    while let Some(name) = next {
        let peek = parser.peek()?;
        let start = parser.current_index();
        parser.known_skip(peek)?;
        each(&name, &object[start..parser.current_index()]);
        next = parser.next_key()?.map(keep);
    }
    parser.finish()
}
