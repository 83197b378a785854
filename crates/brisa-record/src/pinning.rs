//! The input that records keep alive, and how to let go of it.

use std::sync::Arc;

use crate::block::Block;
use crate::record::{Edit, Record};

/// Records may keep alive this many times their own share of the input before they are copied.
const MOST_WASTE: usize = 3;

/// Each run of records from one block, with its length.
fn runs(records: &[Record]) -> impl Iterator<Item = (&Block, usize)> {
    let block_of = |record: &Record| record.block.as_ref().map(Arc::as_ptr);
    let runs = records.chunk_by(move |a, b| block_of(a) == block_of(b));
    runs.filter_map(|run| Some((&**run[0].block.as_ref()?, run.len())))
}

impl Record {
    /// The first of each run of records that were read with the same fields.
    pub fn one_of_each_shape(records: &[Self]) -> impl Iterator<Item = &Self> {
        let shape_of = |record: &Self| (record.block.as_ref().map(Arc::as_ptr), record.index.shape);
        records.chunk_by(move |a, b| shape_of(a) == shape_of(b)).map(|run| &run[0])
    }

    /// The memory that these records keep alive, their chunks of input included.
    pub fn pinned_bytes(records: &[Self]) -> usize {
        let text = |edit: &Edit| edit.value.as_ref().map_or(0, |value| value.text.len());
        let edits = records.iter().flat_map(|record| &record.edits);
        let edits: usize = edits.map(|edit| size_of_val(edit) + text(edit)).sum();
        size_of_val(records) + edits + runs(records).map(|(block, _)| block.bytes()).sum::<usize>()
    }

    /// If the records keep alive far more input than they use, moves them to a chunk of their own.
    pub fn compact(records: &mut [Self]) {
        let (mut pinned, mut used) = (0, 0);
        for (block, count) in runs(records) {
            pinned += block.bytes();
            used += block.bytes() * count / block.rows;
        }
        if pinned <= used * MOST_WASTE {
            return;
        }
        let rows = || records.iter().filter_map(Record::row);
        let text_bytes: usize = rows().map(|row| row.source().len()).sum();
        if text_bytes >= u32::MAX as usize {
            return;
        }
        let mut own = Block {
            text: String::with_capacity(text_bytes),
            marks: Vec::with_capacity(rows().map(|row| row.shape.marks()).sum()),
            ..Block::default()
        };
        for record in records.iter_mut() {
            record.index = record.row().map_or(record.index, |row| own.copy(row));
        }
        let own = Arc::new(own);
        records
            .iter_mut()
            .filter_map(|record| record.block.as_mut())
            .for_each(|block| *block = own.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_records_let_go_of_their_chunk_and_stay_the_same() {
        let rows = (0..900).map(|n| serde_json::json!({ format!("k{}", n % 7): n, "text": "é\n" }));
        let all = Record::serialize_each(&Vec::from_iter(rows)).into_iter().flatten();
        let mut few: Vec<_> = all.step_by(100).chain([Record::new()]).collect();
        few[1].set("text", 1);
        let shown = |records: &[Record]| {
            Vec::from_iter(
                records.iter().map(|record| [record.to_string(), record.clone().to_string()]),
            )
        };
        let (before, pinned) = (shown(&few), Record::pinned_bytes(&few));
        Record::compact(&mut few);
        assert_eq!(shown(&few), before);
        assert!(Record::pinned_bytes(&few) < pinned / 20);
    }
}
