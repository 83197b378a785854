mod delivery;
mod position;
mod reading;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use brisa_input::CsvOptions;
use brisa_record::Record;
use brisa_runtime::{
    Commit, Declaration, Emitter, Error, Flow, Generator, Place, Result, Watermark,
};
use position::Position;
use reading::Reading;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::format::{DecimalMark, Delimiter, EncodingName, Format};
use crate::input::{FieldType, Input, OpenPipe, Unsynced};
use crate::pacer::Rate;
use crate::time_options::TimeOptions;

/// Reads files or a pipe, to their end or as they grow.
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
    /// "s", "ms", "us", "ns", "serial" for a spreadsheet's days, or a strftime pattern. By default
    /// RFC 3339 and its relatives are read, and epoch numbers whose unit follows from their size.
    time_format: Option<String>,
    /// Where times without an offset are, such as "Europe/Oslo". By default UTC.
    timezone: Option<String>,
    /// How far out of order the times may be, such as "5m". The watermark then follows them, that far
    /// behind. With `follow` the default is "1s". Otherwise the watermark waits for the end without it,
    /// and for a glob of several files.
    #[schemars(with = "Option<String>")]
    max_delay: Option<Duration>,
    /// A record whose time is more than this past the present is a dead letter. With `follow` the default
    /// is "1h".
    #[schemars(with = "Option<String>")]
    max_ahead: Option<Duration>,
    /// Records a second. Without it, as many as the targets take.
    rate: Option<Rate>,
    /// True waits for more: rows that are added, the successor of a rotated file, and new files that match
    /// the glob. The input is then endless, so the run keeps its state.
    #[serde(default)]
    follow: bool,
    /// With `follow`: "end" passes over what the files hold when the state is new. By default "start".
    from: Option<Beginning>,
    #[serde(skip)]
    reading: Option<Reading>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Beginning {
    Start,
    End,
}

impl Read {
    fn time_options(&self) -> TimeOptions<'_> {
        TimeOptions {
            time: self.time.as_deref(),
            time_format: self.time_format.as_deref(),
            timezone: self.timezone.as_deref(),
            max_ahead: self.max_ahead,
        }
    }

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
            time: self.time_options().field()?,
            ..Input::default()
        })
    }

    fn declare_input(&self, input: &Input, stage: &mut Declaration<Self>) {
        let fields = input.declare(stage);
        stage.emits_fields(move |_| fields.clone());
        if self.follow {
            stage.endless();
            input.declare_following(stage);
        } else if self.time.is_none() && self.rate.is_none() && input.total_bytes().is_some() {
            stage.untimed();
        }
        if self.from.is_some() && (!self.follow || input.is_pipe()) {
            stage.refuse("from", "it is for files, with `follow = true`");
        }
        if let Some(delay) = self.max_delay {
            // The last file of a glob may hold the first time.
            let can_move = self.follow || input.files().is_ok_and(|files| files.len() <= 1);
            stage.watermark(if can_move { Watermark::Behind(delay) } else { Watermark::Manual });
        }
        // A followed file is known by its identity, so the path may change around it.
        if !self.follow || input.is_pipe() {
            stage.state_depends_on("path", self.path.display());
        }
        if let Some(format) = input.format_of(&self.path).ok().filter(|_| self.follow) {
            stage.state_depends_on("format", format!("{format:?}").to_lowercase());
        }
        if let Some(encoding) = input.encoding {
            stage.state_depends_on("encoding", encoding.name());
        }
        if let Some(line) = self.header {
            stage.state_depends_on("header", line);
        }
    }
}

impl Generator for Read {
    type Out = Record;
    type Position = Position;

    fn declare(&self, stage: &mut Declaration<Self>) {
        match self.input() {
            Ok(input) => self.declare_input(&input, stage),
            Err((option, reason)) => stage.refuse(option, reason),
        }
        self.time_options().declare(stage);
    }

    async fn start(&mut self, position: &Position, place: &Place) -> Result {
        let input = self.input().map_err(|(_, reason)| Error::fatal(reason))?;
        let input = Input { is_checked: self.follow || place.run_has_checkpoints(), ..input };
        self.reading = Some(Reading::start(self, input, position, place)?);
        Ok(())
    }

    async fn generate(
        &mut self,
        position: &mut Position,
        out: &mut Emitter<Record>,
    ) -> Result<Flow> {
        self.reading.as_mut().expect("`start` runs first").emit(position, out).await
    }

    fn checkpoint(position: &Position, place: &Place, commit: &mut Commit) {
        Unsynced::of(place).checkpoint(commit);
        if let Some(bookmark) = &position.bookmark {
            OpenPipe::of(place).checkpoint(bookmark, commit);
        }
    }
}
