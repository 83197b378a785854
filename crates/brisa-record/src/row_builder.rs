//! Makes records of values.

use std::sync::Arc;

use crate::block::{Block, RowIndex};
use crate::record::Record;
use crate::shape::Shape;
use crate::value::Value;

/// Makes records that all have the same fields. They cost less to make and to write than those from
/// [`Record::with`].
#[derive(Clone)]
pub struct RowBuilder {
    shape: Arc<Shape>,
    json: Vec<u8>,
    marks: Vec<u32>,
}

impl RowBuilder {
    /// For records with these fields.
    pub fn new(names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self { shape: Shape::new(names), json: Vec::new(), marks: Vec::new() }
    }

    /// The fields' names.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.shape.names()
    }

    /// The size of the rows that have not been taken.
    pub fn bytes(&self) -> usize {
        self.json.len()
    }

    /// Adds a row of these values, one for each name.
    ///
    /// # Panics
    /// If their number is another, or the rows that have not been taken reach 4 GiB.
    #[inline]
    pub fn add<'a>(&mut self, values: impl IntoIterator<Item = Value<'a>>) {
        let Self { shape, json, marks } = self;
        let (first_mark, mut keys) = (marks.len(), shape.json_keys().iter());
        marks.extend([json.len() as u32; 2]);
        json.push(b'{');
        values.into_iter().for_each(|value| {
            if marks.len() > first_mark + 2 {
                json.push(b',');
            }
            json.extend_from_slice(keys.next().expect("a name for each value"));
            let start = json.len() as u32;
            value.write_json(json);
            marks.extend([start, json.len() as u32]);
        });
        json.push(b'}');
        assert!(keys.next().is_none(), "a value for each name");
        marks[first_mark + 1] = json.len().try_into().expect("a chunk is shorter than 4 GiB");
    }

    /// A record for each row since the last call, in order. They share one chunk.
    pub fn take(&mut self) -> Vec<Record> {
        let text = str::from_utf8(&self.json).expect("JSON is UTF-8").to_owned();
        let shapes = [self.shape.clone()].into();
        let block = Block { text, marks: self.marks.clone(), shapes, rows: 0 };
        let first_marks = (0..self.marks.len() as u32).step_by(self.shape.marks());
        self.json.clear();
        self.marks.clear();
        block.into_records(first_marks.map(|first_mark| RowIndex { first_mark, shape: 0 }))
    }
}
