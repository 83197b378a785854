use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brisa_input::{CsvOptions, InOrder};
use brisa_record::time::{TimeFormat, zone};
use brisa_record::{Field, Record};
use brisa_runtime::{Declaration, Emitter, Error, Flow, Generator, Place, Result, Source, Time};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::format::{Delimiter, Format};
use crate::input::{
    Bad, DecimalMark, Decoded, Decoder, EncodingName, Failure, FieldType, Good, Input, Original,
};
use crate::pacer::{Pacer, Rate};

/// Reads files, or standard input.
///
/// Emits a record for each row of CSV, JSON Lines or NIO. A line of text gives `{line}`, or the named
/// groups of `pattern`. A row that cannot be decoded is a dead letter. Gzip is unpacked.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Read {
    /// A file, a glob such as "logs/*.csv.gz", or "-" for standard input.
    path: PathBuf,
    /// By default it follows from the name: .csv, .tsv, .jsonl, .ndjson, .txt, .log or .N and an NIO
    /// format. Standard input is JSON Lines.
    format: Option<Format>,
    /// A label such as "windows-1252". By default UTF-8, or UTF-16 if a byte order mark says so.
    encoding: Option<EncodingName>,
    /// For CSV. By default whichever of comma, semicolon, tab and | fits the first rows.
    delimiter: Option<Delimiter>,
    /// The decimal mark of cells. It settles whether 1,234 is one and a bit, or over a thousand.
    decimal: Option<DecimalMark>,
    /// For CSV: the line that the header is on, or 0 for none. By default a title above it is passed over.
    header: Option<u32>,
    /// For CSV: false if a quote is a character like any other, as in much TSV.
    quotes: Option<bool>,
    /// Names for the columns of NIO, or of CSV that has no header.
    columns: Option<Vec<String>>,
    /// Fields to convert to "text", "number" or "boolean": { zip = "text" }.
    #[serde(default)]
    types: BTreeMap<String, FieldType>,
    /// Spellings that mean a missing value, such as ["-", "-999"]. They become null.
    #[serde(default)]
    missing: Vec<String>,
    /// For text: a regex whose named groups, written (?<name>…), are the fields. They read as CSV
    /// cells do, and a line that it misses is a dead letter.
    pattern: Option<String>,
    /// The field that holds each record's time. Without it, that is the record's arrival.
    time: Option<String>,
    /// "s", "ms", "us", "ns" or a strftime pattern. By default RFC 3339 and its relatives are read,
    /// and epoch numbers whose unit follows from their size.
    time_format: Option<String>,
    /// Where times without an offset are, such as "Europe/Oslo". By default UTC.
    timezone: Option<String>,
    /// How far out of order the times may be, such as "5m". The watermark then follows them, that far
    /// behind. Without it, the watermark waits for the end.
    #[schemars(with = "Option<String>")]
    max_delay: Option<Duration>,
    /// A record whose time is more than this past the present is a dead letter.
    #[schemars(with = "Option<String>")]
    max_ahead: Option<Duration>,
    /// Records a second. Without it, as many as the targets take.
    rate: Option<Rate>,
    #[serde(skip)]
    reading: Option<Reading>,
}

/// The last row that was emitted.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    file: usize,
    line: u64,
}

struct Reading {
    decoded: InOrder<std::result::Result<Decoded, Failure>>,
    total_bytes: Option<u64>,
    pacer: Option<Pacer>,
    /// The chunk in hand, whose lines count on from `start`.
    records: std::vec::IntoIter<Record>,
    record_lines: Vec<u32>,
    times: Vec<Time>,
    /// How many of its records have gone.
    taken: usize,
    bad: VecDeque<Bad>,
    start: Position,
    lines: u32,
    source: Option<Source>,
    previous_time: Time,
}

impl Read {
    /// The error names its option.
    fn input(&self) -> std::result::Result<Input, (&'static str, String)> {
        let pattern = self.pattern.as_deref().map(Regex::new).transpose().map_err(|error| {
            let message = error.to_string();
            (
                "pattern",
                format!(
                    "not a valid regex: {}",
                    message.rsplit("error: ").next().unwrap_or_default()
                ),
            )
        })?;
        if pattern
            .as_ref()
            .is_some_and(|pattern| pattern.capture_names().flatten().next().is_none())
        {
            return Err(("pattern", "it has no named group, such as (?<status>\\d+)".to_owned()));
        }
        let zone = zone(self.timezone.as_deref().unwrap_or("+00:00"))
            .map_err(|error| ("timezone", error.to_string()))?;
        let time_format = TimeFormat::new(self.time_format.as_deref(), zone)
            .map_err(|error| ("time_format", error.to_string()))?;
        Ok(Input {
            path: self.path.clone(),
            format: self.format,
            encoding: self.encoding.map(|name| name.0),
            csv: CsvOptions {
                delimiter: self.delimiter.map(|delimiter| delimiter.0),
                plain_quotes: self.quotes == Some(false),
                decimal: self.decimal.map(Into::into),
                header_line: self.header,
                columns: self.columns.clone(),
            },
            pattern,
            types: self.types.clone(),
            missing: self.missing.clone(),
            time: self.time.as_deref().map(|field| (Field::new(field), time_format)),
            max_ahead: self.max_ahead,
        })
    }
}

impl Generator for Read {
    type Out = Record;
    type Position = Position;

    fn declare(&self, stage: &mut Declaration<Self>) {
        match self.input() {
            Ok(input) => {
                let fields = input.declare(stage);
                stage.emits_fields(move |_| fields.clone());
            }
            Err((option, reason)) => stage.refuse(option, reason),
        }
        let about_time = [
            ("time_format", self.time_format.is_some()),
            ("timezone", self.timezone.is_some()),
            ("max_ahead", self.max_ahead.is_some()),
        ];
        for (option, _) in
            about_time.into_iter().filter(|&(_, is_set)| is_set && self.time.is_none())
        {
            stage.refuse(option, "it has no use without `time`, which names the field");
        }
    }

    async fn start(&mut self, position: &Position, place: &Place) -> Result {
        let input = Arc::new(self.input().map_err(|(_, reason)| Error::fatal(reason))?);
        let (total_bytes, mut decoder) = (input.total_bytes(), Decoder::new(input.clone()));
        let (mut jobs, span) = (input.jobs(place.clone(), position.file), tracing::Span::current());
        let jobs = std::iter::from_fn(move || span.in_scope(|| jobs.next()));
        self.reading = Some(Reading {
            decoded: InOrder::spawn(place.threads(), jobs, move |job| decoder.decode(job))?,
            total_bytes,
            pacer: self.rate.map(|rate| Pacer::new(rate, 0, 1)),
            records: Vec::new().into_iter(),
            record_lines: Vec::new(),
            times: Vec::new(),
            taken: 0,
            bad: VecDeque::new(),
            start: Position::default(),
            lines: 0,
            source: None,
            previous_time: Time::MIN,
        });
        Ok(())
    }

    async fn generate(
        &mut self,
        position: &mut Position,
        out: &mut Emitter<Record>,
    ) -> Result<Flow> {
        let reading = self.reading.as_mut().expect("`start` runs first");
        while reading.records.len() == 0 && reading.bad.is_empty() {
            if !reading.take_chunk(*position, out).await? {
                return Ok(Flow::End);
            }
        }
        // The last few records of a chunk would be copied out of it, so they go with the others.
        let left = reading.records.len();
        let mut count = if left <= 2 * out.room() { left } else { out.room() };
        if let Some(pacer) = reading.pacer.as_mut().filter(|_| count > 0) {
            count = pacer.grant(count).await;
        }
        if let Some(delay) = self.max_delay {
            let settled = if self.time.is_some() { reading.settle(count) } else { Time::now() };
            out.watermark(settled - delay);
        }
        *position = reading.emit(count, out).max(*position);
        Ok(Flow::More)
    }
}

impl Reading {
    /// The time that the next `count` records vouch for. That takes two in a row, so one wild time
    /// closes nothing.
    fn settle(&mut self, count: usize) -> Time {
        let times = self.times[self.taken..][..count].iter();
        times
            .map(|&time| time.min(std::mem::replace(&mut self.previous_time, time)))
            .max()
            .unwrap_or(Time::MIN)
    }

    /// Emits `count` records, and the dead letters up to the next one.
    fn emit(&mut self, count: usize, out: &mut Emitter<Record>) -> Position {
        let (source, start, now) =
            (self.source.expect("a chunk has come"), self.start, Time::now());
        let origin = |line: u32| source.line(start.line + u64::from(line) + 1);
        let Self { records, record_lines: lines, times, .. } = self;
        let origins = lines[self.taken..][..count].iter().map(|&line| origin(line));
        match times.get(self.taken..).filter(|times| !times.is_empty()) {
            Some(times) => {
                out.extend_from(origins.zip(times.iter().copied()), records.by_ref().take(count))
            }
            None => {
                out.extend_from(origins.map(|origin| (origin, now)), records.by_ref().take(count))
            }
        }
        self.taken += count;
        let next_line = lines.get(self.taken).copied().unwrap_or(self.lines);
        while let Some(Bad { line, original, reason }) =
            self.bad.pop_front_if(|bad| bad.line < next_line)
        {
            match original {
                Original::Text(text) => out.reject(&text, Some(origin(line)), reason),
                Original::Record(record) => out.reject_item(&record, Some(origin(line)), reason),
            }
        }
        Position { line: start.line + u64::from(next_line), ..start }
    }

    /// Gives false at the end. Rows up to `emitted` are from before a restart.
    async fn take_chunk(&mut self, emitted: Position, out: &mut Emitter<Record>) -> Result<bool> {
        let Some(chunk) = self.decoded.next().await? else { return Ok(false) };
        let lines_so_far = self.start.line + u64::from(self.lines);
        let mut chunk = chunk.map_err(|failure| Error::fatal(failure.describe(lines_so_far)))?;
        if chunk.lines_before.is_some() {
            self.source = Some(out.place().source(&chunk.file.name));
        }
        (self.start, self.lines) = (
            Position { file: chunk.file.index, line: chunk.lines_before.unwrap_or(lines_so_far) },
            chunk.lines,
        );
        let is_old = |line: u32| {
            Position { line: self.start.line + u64::from(line), ..self.start } < emitted
        };
        self.taken = chunk.good.lines.partition_point(|&line| is_old(line));
        chunk.good.records.drain(..self.taken);
        chunk.bad.retain(|bad| !is_old(bad.line));
        let Good { records, lines, times } = chunk.good;
        (self.records, self.record_lines, self.times, self.bad) =
            (records.into_iter(), lines, times, chunk.bad.into());
        if let Some(total) = self.total_bytes {
            out.progress(chunk.bytes_done, total);
        }
        Ok(true)
    }
}
