//! A decoded chunk, while it is being emitted.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use brisa_input::Span;
use brisa_record::Record;
use brisa_runtime::{Emitter, HeadStart, Parcel, Source};

use crate::input::{Bad, Bookmark, Decoded, FileNote, Good, Original};

pub(super) struct Delivery {
    pub records: Parcel<Record>,
    pub bytes_done: u64,
    file: Arc<FileNote>,
    span: Span,
    source: Source,
    lines: Range<u64>,
    bad: VecDeque<Bad>,
}

impl Delivery {
    pub fn new(chunk: Decoded, head_start: Option<&mut HeadStart<Record>>) -> Self {
        let Decoded {
            file,
            lines,
            first_new_line,
            span,
            arrival,
            bytes_done,
            good: Good { mut records, lines: record_lines, times },
            mut bad,
        } = chunk;
        let is_old = |line: u32| lines.start + u64::from(line) < first_new_line;
        let old = record_lines.partition_point(|&line| is_old(line));
        records.drain(..old);
        bad.retain(|bad| !is_old(bad.line));
        let stamps = record_lines[old..].iter().zip(old..).map(|(&line, index)| {
            (
                file.source.line(lines.start + u64::from(line)),
                times.get(index).copied().unwrap_or(arrival),
            )
        });
        let mut records = Parcel::new(records, stamps);
        if let Some(head_start) = head_start {
            records = head_start.apply(records);
        }
        Self {
            records,
            bytes_done,
            file: file.note.clone(),
            span,
            source: file.source,
            lines,
            bad: bad.into(),
        }
    }

    /// Emits `count` records, and the dead letters up to the next one.
    pub fn emit(&mut self, count: usize, out: &mut Emitter<Record>) -> Bookmark {
        out.unpack(&mut self.records, count);
        let next_line = self.records.next_line().unwrap_or(self.lines.end);
        let line_of = |bad: &Bad| self.lines.start + u64::from(bad.line);
        while let Some(bad) = self.bad.pop_front_if(|bad| line_of(bad) < next_line) {
            let origin = Some(self.source.line(line_of(&bad)));
            match &bad.original {
                Original::Text(text) => out.reject(text, origin, bad.reason),
                Original::Record(record) => out.reject_item(record, origin, bad.reason),
            }
        }
        Bookmark {
            file: self.file.clone(),
            span: self.span,
            first_line: self.lines.start,
            line: next_line,
        }
    }
}
