mod columns;
mod destination;
mod encoder;

use std::fs::File;
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use brisa_input::{Chunks, CsvOptions, Source, is_standard_stream};
use brisa_nio::{Name, RecordEncoder};
use brisa_record::Record;
use brisa_record::csv::CellWriter;
use brisa_runtime::{Commit, Declaration, Error, FileMark, Items, Outcome, Place, Result, Sink};
use brisa_topology::list_fields;
use columns::Columns;
use destination::Destination;
use encoder::{Encoder, RowEncoder};
use flate2::write::GzEncoder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::format::{Delimiter, Format, check_columns};

const BUFFER_BYTES: usize = 128 << 10;
/// Each write is a whole gzip member, so that the file is valid after every one.
const MEMBER_BYTES: usize = 1 << 20;

/// Writes records to a file, or to standard output.
///
/// A finite run writes to `NAME.partial`, and replaces the file only if the run completes. An
/// endless one appends. Text takes each record's `line`, or its only field. A name that ends in .gz
/// is gzipped.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Write {
    /// The file, or "-" for standard output.
    path: PathBuf,
    /// By default it follows from the name, as for `read`. Standard output is JSON Lines.
    format: Option<Format>,
    /// The fields to write, in order. Without it, CSV and NIO have those of the input, or else the
    /// first record's, and a record with a further one is a dead letter.
    columns: Option<Vec<String>>,
    /// For CSV. By default a comma.
    delimiter: Option<Delimiter>,
    /// For CSV: false to leave alone text that a spreadsheet would run as a formula, such as =A1.
    /// By default it gets a leading '.
    escape_formulas: Option<bool>,
    #[serde(skip)]
    writing: Option<Writing>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Position {
    file: FileMark,
    /// For CSV, once its header is out.
    header: Option<Header>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Header {
    names: Vec<String>,
    delimiter: u8,
}

/// Whether this process has written to the stage's stream, so that a reload repeats no header there.
#[derive(Default)]
struct HasBegun(AtomicBool);

struct Writing {
    encoder: Encoder,
    destination: Destination,
    buffer: Vec<u8>,
    is_gzipped: bool,
    /// Gzip needs a member even for nothing.
    is_blank: bool,
    delimiter: u8,
    /// Those that NIO's strings are added to.
    repositories: Vec<PathBuf>,
    place: Place,
}

impl Write {
    /// The format, and for NIO what the name tells.
    fn target(&self) -> io::Result<(Format, Option<Name>)> {
        let format = Format::choose(self.format, &self.path).map_err(io::Error::other)?;
        Ok((format, (format == Format::Nio).then(|| Name::parse(&self.path)).transpose()?))
    }

    fn open(&self, position: &Position, place: &Place) -> io::Result<Writing> {
        let (format, name) = self.target()?;
        let path = name.as_ref().map_or(&self.path, |name| &name.path).clone();
        let is_gzipped =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
        let mut destination = Destination::open(&path, &position.file, place)?;
        let goes_on = destination.goes_on_from(&position.file)?;
        match &name {
            _ if is_gzipped => {}
            Some(name) => destination.check_whole_rows(name.layout.row_bytes())?,
            None => destination.end_last_line()?,
        }
        let mut delimiter = self
            .delimiter
            .map(|delimiter| delimiter.0)
            .or((format == Format::Tsv).then_some(b'\t'));
        let has_columns = format.has_cells() || format == Format::Nio;
        let mut found = place.input_fields().filter(|_| has_columns).map(<[String]>::to_vec);
        let fits = |old: &Header| match &self.columns {
            Some(columns) => *columns == old.names,
            None => found.iter().flatten().all(|field| old.names.contains(field)),
        };
        let has_begun = place.lasting(HasBegun::default).0.swap(true, Relaxed);
        let old = match position.header.clone() {
            _ if !format.has_cells() => None,
            known if destination.is_a_stream() => known.filter(|known| has_begun && fits(known)),
            Some(known) if goes_on => Some(known),
            _ if destination.continues_a_file() => read_header(&path, delimiter)?,
            _ => None,
        };
        if let Some(old) = old.as_ref().filter(|old| !fits(old)) {
            return Err(io::Error::other(format!(
                "the run adds to it, and the new rows do not fit its columns, {}; move it away, or give another `path`",
                list_fields(old.names.iter().map(String::as_str))
            )));
        }
        let needs_header = old.is_none();
        if let Some(old) = old {
            (delimiter, found) = (Some(old.delimiter), Some(old.names));
        }
        let delimiter = delimiter.unwrap_or(b',');
        let repositories = name.iter().flat_map(Name::repositories).map(Path::to_owned).collect();
        let rows = match (format, name) {
            (_, Some(name)) => RowEncoder::Nio(RecordEncoder::new(&name)?, name),
            (Format::Text, _) => RowEncoder::Text,
            (Format::Jsonl, _) => RowEncoder::Jsonl,
            _ => RowEncoder::Csv(CellWriter::new(delimiter, self.escape_formulas != Some(false))),
        };
        let columns =
            self.columns.as_deref().map(Columns::chosen).or(found.as_deref().map(Columns::found));
        let (mut encoder, mut buffer) = (Encoder { rows, columns, needs_header }, Vec::new());
        encoder.begin(&mut buffer)?;
        let (is_blank, place) = (!goes_on, place.clone());
        Ok(Writing {
            encoder,
            destination,
            buffer,
            is_gzipped,
            is_blank,
            delimiter,
            repositories,
            place,
        })
    }

    fn with_writing(&mut self, act: impl FnOnce(&mut Writing) -> io::Result<()>) -> Result {
        act(self.writing.as_mut().expect("`start` runs first")).map_err(|error| self.failure(error))
    }

    fn failure(&self, error: io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Error::output_closed(),
            _ => Error::fatal(format!("cannot write {}: {error}", self.path.display())),
        }
    }
}

/// That of a file which is being added to.
fn read_header(path: &Path, delimiter: Option<u8>) -> io::Result<Option<Header>> {
    let options = CsvOptions { delimiter, ..CsvOptions::default() };
    let header = Chunks::new(Source::open(path)?, None)?.read_header(&options)?;
    Ok(header.map(|header| Header { names: header.names, delimiter: header.dialect.delimiter }))
}

impl Writing {
    fn checkpoint(&mut self, commit: &mut Commit) -> io::Result<Position> {
        if !self.buffer.is_empty() {
            self.write_out()?;
        }
        for path in self.repositories.iter().filter(|path| path.exists()) {
            commit.sync(File::options().append(true).open(path)?.into(), path);
        }
        let columns = self
            .encoder
            .columns
            .as_ref()
            .filter(|_| matches!(self.encoder.rows, RowEncoder::Csv(_)));
        let names = columns.map(|columns| columns.names().map(String::from).collect());
        let header = names.map(|names| Header { names, delimiter: self.delimiter });
        Ok(Position { file: self.destination.checkpoint(commit)?, header })
    }

    fn write_out(&mut self) -> io::Result<()> {
        if self.buffer.is_empty() && !self.is_blank {
            return Ok(());
        }
        self.is_blank = false;
        match &mut self.encoder.rows {
            RowEncoder::Csv(writer) => self.place.tally(
                "cells that got a leading ' so as not to run as formulas",
                writer.take_escaped(),
            ),
            RowEncoder::Nio(encoder, _) => encoder.flush()?,
            RowEncoder::Text | RowEncoder::Jsonl => {}
        }
        if self.is_gzipped {
            let mut member = GzEncoder::new(Vec::new(), flate2::Compression::default());
            member.write_all(&self.buffer)?;
            self.destination.write(&member.finish()?)?;
        } else {
            self.destination.write(&self.buffer)?;
        }
        self.buffer.clear();
        Ok(())
    }
}

impl Sink for Write {
    type In = Record;
    type Position = Position;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.single();
        stage.blocking();
        self.columns.iter().flatten().for_each(|column| stage.needs_field("columns", column));
        check_columns(self.columns.as_deref(), stage);
        let Ok((format, name)) = self.target().map_err(|error| stage.refuse("path", error)) else {
            return;
        };
        let path = name.as_ref().map_or(&self.path, |name| &name.path);
        stage.writes("path", path);
        if !is_standard_stream(path) {
            stage.writes("path", &destination::partial_path(path));
        }
        for (name, columns) in name.iter().zip(&self.columns) {
            name.check_fields(columns.len()).unwrap_or_else(|error| stage.refuse("columns", error));
        }
        if format == Format::Text && self.columns.as_ref().is_some_and(|columns| columns.len() > 1)
        {
            stage.refuse("columns", "text has only one");
        }
        let for_csv = [
            ("delimiter", self.delimiter.is_some()),
            ("escape_formulas", self.escape_formulas.is_some()),
        ];
        for (option, _) in for_csv.into_iter().filter(|&(_, is_set)| is_set && !format.has_cells())
        {
            stage.refuse(option, "it is for CSV; to write that, set `format`");
        }
    }

    async fn start(&mut self, position: &mut Position, place: &Place) -> Result {
        self.writing = Some(self.open(position, place).map_err(|error| self.failure(error))?);
        Ok(())
    }

    async fn write(&mut self, records: &Items<'_, Record>, _: &mut Position) -> Result {
        self.with_writing(|writing| {
            writing.encoder.encode(records, &mut writing.buffer, |index, reason| {
                records.reject(index, reason)
            })?;
            let is_full = writing.buffer.len()
                >= if writing.is_gzipped { MEMBER_BYTES } else { BUFFER_BYTES };
            if is_full { writing.write_out() } else { Ok(()) }
        })
    }

    async fn flush(&mut self) -> Result {
        self.with_writing(|writing| {
            // Small members pack badly, and nobody reads a finite run's file before its end.
            let can_wait =
                writing.buffer.is_empty() || (writing.is_gzipped && writing.place.run_is_finite());
            if can_wait { Ok(()) } else { writing.write_out() }
        })
    }

    async fn checkpoint(&mut self, position: &mut Position, commit: &mut Commit) -> Result {
        self.with_writing(|writing| writing.checkpoint(commit).map(|now| *position = now))
    }

    async fn close(&mut self, outcome: Outcome) -> Result {
        // A header with no row under it is still held.
        if !matches!(outcome, Outcome::Failed | Outcome::Reloaded) {
            self.with_writing(|writing| {
                writing.write_out().or_else(|error| {
                    if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) }
                })
            })?;
        }
        let Writing { destination, .. } = self.writing.take().expect("`start` runs first");
        destination.close(outcome).map_err(|error| self.failure(error))
    }
}
