//! Makes records of values.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::block::{Block, RowIndex};
use crate::record::Record;
use crate::shape::Shape;
use crate::value::Value;

/// Makes records that all have the same fields. They cost less to make and to write than those from
/// [`Record::with`].
#[derive(Clone)]
pub struct RowBuilder {
    shape: Arc<Shape>,
    /// Its variants for the rows in which some values are cells.
    with_cells: Vec<Arc<Shape>>,
    json: Vec<u8>,
    marks: Vec<u32>,
    /// For each row, a bit for each value that is a cell.
    cell_columns: Vec<u64>,
}

/// How many variants of the shape are kept.
const MOST_VARIANTS: usize = 64;

impl RowBuilder {
    /// For records with these fields.
    pub fn new(names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self {
            shape: Shape::new(names),
            with_cells: Vec::new(),
            json: Vec::new(),
            marks: Vec::new(),
            cell_columns: Vec::new(),
        }
    }

    /// The fields' names.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.shape.names()
    }

    /// The size of the rows that have not been taken.
    pub fn bytes(&self) -> usize {
        self.json.len()
    }

    /// Adds a row of these values, one for each name. A cell among the first 64 stays one.
    ///
    /// # Panics
    /// If their number is another, or the rows that have not been taken reach 4 GiB.
    #[inline]
    pub fn add<'a>(&mut self, values: impl IntoIterator<Item = Value<'a>>) {
        let Self { shape, json, marks, .. } = self;
        let (mut cell_columns, mut bit) = (0, 1_u64);
        let (first_mark, mut keys) = (marks.len(), shape.json_keys().iter());
        marks.extend([json.len() as u32; 2]);
        json.push(b'{');
        values.into_iter().for_each(|value| {
            if marks.len() > first_mark + 2 {
                json.push(b',');
            }
            json.extend_from_slice(keys.next().expect("a name for each value"));
            cell_columns |= if value.stays_a_cell() { bit } else { 0 };
            bit <<= 1;
            let start = json.len() as u32;
            value.write_json(json);
            marks.extend([start, json.len() as u32]);
        });
        json.push(b'}');
        assert!(keys.next().is_none(), "a value for each name");
        marks[first_mark + 1] = json.len().try_into().expect("a chunk is shorter than 4 GiB");
        self.cell_columns.push(cell_columns);
    }

    /// A record for each row since the last call, in order. They share one chunk.
    pub fn take(&mut self) -> Vec<Record> {
        let text = str::from_utf8(&self.json).expect("JSON is UTF-8").to_owned();
        let (mut block, marks) =
            (Block { text, marks: self.marks.clone(), ..Block::default() }, self.shape.marks());
        let mut rows = SmallVec::<[RowIndex; 32]>::new();
        for row in 0..self.cell_columns.len() {
            let cells = self.cell_columns[row];
            if block.shapes.last().is_none_or(|last| last.cell_columns != cells) {
                block.shapes.push(self.shape_for(cells));
            }
            rows.push(RowIndex {
                first_mark: (row * marks) as u32,
                shape: block.shapes.len() as u32 - 1,
            });
        }
        self.json.clear();
        self.marks.clear();
        self.cell_columns.clear();
        block.into_records(rows.into_iter())
    }

    fn shape_for(&mut self, cell_columns: u64) -> Arc<Shape> {
        let is_same = |shape: &&Arc<Shape>| shape.cell_columns == cell_columns;
        let known = std::iter::once(&self.shape).chain(&self.with_cells).find(is_same).cloned();
        known.unwrap_or_else(|| {
            self.with_cells.truncate(MOST_VARIANTS - 1);
            self.with_cells.insert_mut(0, self.shape.with_cells(cell_columns)).clone()
        })
    }
}
