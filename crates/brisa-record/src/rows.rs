//! Builds the records of one chunk.

use std::ops::Range;
use std::sync::Arc;

use ahash::AHashMap;

use crate::block::{Block, RowIndex};
use crate::record::Record;
use crate::shape::{Shape, Syntax};

/// The rows of one chunk of text, while they are being indexed. Their records will share it.
#[derive(Default)]
pub struct Rows {
    pub(crate) block: Block,
    pub(crate) rows: Vec<RowIndex>,
    /// From a shape's id to its place in the block.
    shapes: AHashMap<u64, u32>,
}

impl Rows {
    /// Starts on a chunk.
    ///
    /// # Panics
    /// If the chunk is 4 GiB or longer.
    pub fn new(text: String) -> Self {
        assert!(text.len() < u32::MAX as usize, "a chunk is shorter than 4 GiB");
        Self { block: Block { text, ..Block::default() }, ..Self::default() }
    }

    /// Makes room for so many rows.
    pub fn reserve(&mut self, rows: usize) {
        self.rows.reserve(rows);
    }

    /// The chunk.
    pub fn text(&self) -> &str {
        &self.block.text
    }

    /// Adds a row whose fields are these `spans` of the chunk, one for each name, within `row`.
    ///
    /// # Panics
    /// If they are not, or the shape is not one for text or cells.
    pub fn add_spans(
        &mut self,
        shape: &Arc<Shape>,
        row: Range<usize>,
        spans: impl IntoIterator<Item = Range<usize>>,
    ) {
        let first_mark = self.block.marks.len();
        for span in std::iter::once(row.clone()).chain(spans) {
            assert!(row.start <= span.start && span.end <= row.end, "a span lies within its row");
            self.block.marks.extend([span.start as u32, span.end as u32]);
        }
        assert!(matches!(shape.syntax, Syntax::Spans(_)), "the shape is one for spans");
        self.end_row(shape, first_mark);
    }

    #[inline]
    pub(crate) fn end_row(&mut self, shape: &Arc<Shape>, first_mark: usize) {
        assert_eq!(self.block.marks.len() - first_mark, shape.marks(), "a value for each name");
        let shape = match self.rows.last() {
            Some(last) if self.block.shapes[last.shape as usize].id == shape.id => last.shape,
            _ => self.place_of(shape),
        };
        self.rows.push(RowIndex { first_mark: first_mark as u32, shape });
    }

    pub(crate) fn place_of(&mut self, shape: &Arc<Shape>) -> u32 {
        *self.shapes.entry(shape.id).or_insert_with(|| {
            if self.block.shapes.is_empty() {
                // The rows will most likely all be like the first, and none has more marks than bytes.
                self.block
                    .marks
                    .reserve((self.rows.capacity() * shape.marks()).min(self.block.text.len()));
            }
            self.block.shapes.push(shape.clone());
            self.block.shapes.len() as u32 - 1
        })
    }

    /// A record for each row that was added, in order.
    pub fn finish(self) -> Vec<Record> {
        self.block.into_records(self.rows.into_iter())
    }
}

impl Block {
    pub(crate) fn into_records(self, rows: impl ExactSizeIterator<Item = RowIndex>) -> Vec<Record> {
        let block = Arc::new(Self { rows: rows.len(), ..self });
        rows.map(|row| Record::of_row(block.clone(), row)).collect()
    }
}
