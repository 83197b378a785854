//! Turns a chunk into records, and rows that are none.

use std::ops::Range;
use std::sync::Arc;

use brisa_input::{Chunk, Invalid, Span};
use brisa_nio::{RecordDecoder, partial_row};
use brisa_record::csv::Fault;
use brisa_record::{JsonShapes, Record, Rows, Shape};
use brisa_runtime::Time;
use regex::Regex;

use super::Input;
use super::cutter::{Job, OpenFile, RowFormat};
use super::refine::Refiner;

/// The outcome for one chunk. In a binary file, a line is a row.
pub(crate) struct Decoded {
    pub file: Arc<OpenFile>,
    /// Those of the file that it holds. The lines of its rows count from the first of these, as 0.
    pub lines: Range<u64>,
    /// Rows before this line were emitted before a restart.
    pub first_new_line: u64,
    pub span: Span,
    pub arrival: Time,
    pub bytes_done: u64,
    pub good: Good,
    /// In the order of their lines.
    pub bad: Vec<Bad>,
}

/// Records, with a column for what goes with each.
#[derive(Default)]
pub(crate) struct Good {
    pub records: Vec<Record>,
    pub lines: Vec<u32>,
    /// Empty unless the input has a `time`.
    pub times: Vec<Time>,
}

pub(crate) struct Bad {
    pub line: u32,
    pub original: Original,
    pub reason: String,
}

pub(crate) enum Original {
    Text(String),
    Record(Record),
}

/// One for each thread.
#[derive(Clone)]
pub(crate) struct Decoder {
    /// A copy of its own keeps the threads from contending for its scratch space.
    pattern: Option<Regex>,
    refiner: Refiner,
    json_shapes: JsonShapes,
    /// A little more than the last chunk had.
    usual_rows: usize,
}

/// The line of each row that has been added, and the rows that were not.
#[derive(Default)]
struct Ledger {
    lines: Vec<u32>,
    bad: Vec<Bad>,
}

impl Ledger {
    #[cold]
    fn refuse(&mut self, line: u32, text: &str, reason: impl ToString) {
        self.bad.push(Bad {
            line,
            original: Original::Text(text.to_owned()),
            reason: reason.to_string(),
        });
    }
}

impl Decoder {
    pub fn new(input: Arc<Input>) -> Self {
        Self {
            pattern: input.pattern.clone(),
            refiner: Refiner::new(input),
            json_shapes: JsonShapes::default(),
            usual_rows: 0,
        }
    }

    /// The error is why the input cannot be read any further.
    pub fn decode(&mut self, job: Job) -> Result<Decoded, String> {
        let Job { file, relay, arrival, bytes_done, chunk, first_new_line, is_cut } = job;
        let mut ledger = Ledger { lines: Vec::with_capacity(self.usual_rows), bad: Vec::new() };
        let indexed = chunk.map(|chunk| match &file.rows {
            RowFormat::Nio(decoder, row_bytes) => {
                (chunk.span(), binary(&chunk, decoder.clone(), *row_bytes, &mut ledger))
            }
            _ if is_cut && chunk.line_ends() == 0 => {
                let reason = "a restart cut its pipe off in this line, which may not be whole";
                ledger.refuse(0, &String::from_utf8_lossy(chunk.bytes()), reason);
                (chunk.span(), (Vec::new(), 1))
            }
            format => (chunk.span(), self.text(chunk, format, &mut ledger)),
        });
        let lines = relay.pass(indexed.as_ref().map_or(0, |(_, (_, lines))| *lines));
        let (span, (records, _)) = indexed.map_err(|error| {
            format!("cannot read {}: line {}: {error}", file.note.name, lines.start)
        })?;
        self.usual_rows = ledger.lines.len() * 9 / 8;
        let mut good = Good { records, lines: ledger.lines, times: Vec::new() };
        self.refiner.refine(&mut good, &mut ledger.bad);
        Ok(Decoded {
            file,
            lines,
            first_new_line,
            span,
            arrival,
            bytes_done,
            good,
            bad: ledger.bad,
        })
    }

    fn text(
        &mut self,
        chunk: Chunk,
        format: &RowFormat,
        ledger: &mut Ledger,
    ) -> (Vec<Record>, u32) {
        let (text, invalid) = chunk.into_text();
        let mut rows = Rows::new(text);
        rows.reserve(self.usual_rows);
        let lines = match (format, &self.pattern) {
            (RowFormat::Csv(shape), _) => rows.add_csv(shape, |row, text| {
                row.fault = invalid.within(&row.range).then_some(Fault::Encoding).or(row.fault);
                match row.fault {
                    None => ledger.lines.push(row.line),
                    Some(fault) => ledger.refuse(row.line, &text[row.range.clone()], fault),
                }
            }),
            (RowFormat::Text(shape), Some(pattern)) => {
                add_matches(&mut rows, &invalid, ledger, shape, pattern)
            }
            (RowFormat::Text(shape), None) => {
                add_lines(&mut rows, &invalid, ledger, |rows, line| {
                    rows.add_spans(shape, line.clone(), [line]);
                    Ok(true)
                })
            }
            (RowFormat::Jsonl, _) => add_lines(&mut rows, &invalid, ledger, |rows, line| {
                if rows.text().as_bytes()[line.clone()].trim_ascii_start().is_empty() {
                    return Ok(false);
                }
                rows.add_json(line, &mut self.json_shapes)
                    .map(|()| true)
                    .map_err(|error| error.to_string())
            }),
            (RowFormat::Nio(..), _) => unreachable!("NIO is no text"),
        };
        (rows.finish(), lines)
    }
}

fn binary(
    chunk: &Chunk,
    mut decoder: RecordDecoder,
    row_bytes: usize,
    ledger: &mut Ledger,
) -> (Vec<Record>, u32) {
    let rows = chunk.bytes().chunks(row_bytes);
    let count = rows.len() as u32;
    for (row, line) in rows.zip(0..) {
        match partial_row(row.len() % row_bytes, row_bytes)
            .map_or_else(|| decoder.decode(row).map_err(|error| error.to_string()), Err)
        {
            Ok(()) => ledger.lines.push(line),
            Err(reason) => ledger.refuse(line, &row.escape_ascii().to_string(), reason),
        }
    }
    (decoder.take(), count)
}

/// `add` tells whether it made a row of the line. Gives the number of lines.
#[inline]
fn add_lines(
    rows: &mut Rows,
    invalid: &Invalid,
    ledger: &mut Ledger,
    mut add: impl FnMut(&mut Rows, Range<usize>) -> Result<bool, String>,
) -> u32 {
    let (mut start, mut line) = (0, 0);
    while start < rows.text().len() {
        let rest = &rows.text().as_bytes()[start..];
        let length = memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        let range = start..start + length;
        start = range.end + if rest[length..].starts_with(b"\r\n") { 2 } else { 1 };
        match if invalid.within(&range) {
            Err(Fault::Encoding.to_string())
        } else {
            add(rows, range.clone())
        } {
            Ok(true) => ledger.lines.push(line),
            Ok(false) => {}
            Err(reason) => ledger.refuse(line, &rows.text()[range], reason),
        }
        line += 1;
    }
    line
}

fn add_matches(
    rows: &mut Rows,
    invalid: &Invalid,
    ledger: &mut Ledger,
    shape: &Arc<Shape>,
    pattern: &Regex,
) -> u32 {
    let named = Vec::from_iter(
        pattern.capture_names().enumerate().filter_map(|(group, name)| name.map(|_| group)),
    );
    let mut groups = pattern.capture_locations();
    add_lines(rows, invalid, ledger, |rows, line| {
        pattern
            .captures_read(&mut groups, &rows.text()[line.clone()])
            .ok_or("the line does not match `pattern`")?;
        // A group that took no part is an empty cell.
        let spans = named.iter().map(|&group| groups.get(group).unwrap_or_default());
        rows.add_spans(
            shape,
            line.clone(),
            spans.map(|(start, end)| line.start + start..line.start + end),
        );
        Ok(true)
    })
}
