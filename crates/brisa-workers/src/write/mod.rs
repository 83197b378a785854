mod columns;
mod destination;
mod encoder;

use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use brisa_input::{Chunks, CsvOptions, Header, Source, is_standard_stream};
use brisa_nio::{Name, RecordEncoder};
use brisa_record::Record;
use brisa_record::csv::CellWriter;
use brisa_runtime::{Declaration, Error, Items, Outcome, Place, Result, Sink};
use brisa_topology::list_fields;
use columns::Columns;
use destination::Destination;
use encoder::{Encoder, RowEncoder};
use flate2::write::GzEncoder;
use schemars::JsonSchema;
use serde::Deserialize;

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

struct Writing {
    encoder: Encoder,
    destination: Destination,
    buffer: Vec<u8>,
    is_gzipped: bool,
    place: Place,
}

impl Write {
    /// The format, and for NIO what the name tells.
    fn target(&self) -> io::Result<(Format, Option<Name>)> {
        let format = Format::choose(self.format, &self.path).map_err(io::Error::other)?;
        Ok((format, (format == Format::Nio).then(|| Name::parse(&self.path)).transpose()?))
    }

    fn open(&self, place: &Place) -> io::Result<Writing> {
        let (format, name) = self.target()?;
        let path = name.as_ref().map_or(&self.path, |name| &name.path).clone();
        let is_gzipped =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
        let mut destination = Destination::open(&path, place.run_is_finite())?;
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
        let old = if format.has_cells() && destination.continues_a_file() {
            self.old_header(&path, delimiter, found.as_deref())?
        } else {
            None
        };
        let needs_header = old.is_none();
        if let Some(old) = old {
            (delimiter, found) = (Some(old.dialect.delimiter), Some(old.names));
        }
        let rows = match (format, name) {
            (_, Some(name)) => RowEncoder::Nio(RecordEncoder::new(&name)?, name),
            (Format::Text, _) => RowEncoder::Text,
            (Format::Jsonl, _) => RowEncoder::Jsonl,
            _ => RowEncoder::Csv(CellWriter::new(
                delimiter.unwrap_or(b','),
                self.escape_formulas != Some(false),
            )),
        };
        let columns =
            self.columns.as_deref().map(Columns::chosen).or(found.as_deref().map(Columns::found));
        let (mut encoder, mut buffer) = (Encoder { rows, columns, needs_header }, Vec::new());
        encoder.begin(&mut buffer)?;
        Ok(Writing { encoder, destination, buffer, is_gzipped, place: place.clone() })
    }

    /// That of a file which is being added to. The new rows must fit under it.
    fn old_header(
        &self,
        path: &Path,
        delimiter: Option<u8>,
        fields: Option<&[String]>,
    ) -> io::Result<Option<Header>> {
        let header = Chunks::new(Source::open(path)?, None)?
            .read_header(&CsvOptions { delimiter, ..CsvOptions::default() })?;
        let fits = |old: &&Header| match &self.columns {
            Some(columns) => *columns == old.names,
            None => fields.into_iter().flatten().all(|field| old.names.contains(field)),
        };
        match header.as_ref().filter(|old| !fits(old)) {
            None => Ok(header),
            Some(old) => Err(io::Error::other(format!(
                "an endless run adds to it, and the new rows do not fit its columns, {}",
                list_fields(old.names.iter().map(String::as_str))
            ))),
        }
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

impl Writing {
    fn write_out(&mut self) -> io::Result<()> {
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
    type Position = ();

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

    async fn start(&mut self, (): &mut (), place: &Place) -> Result {
        self.writing = Some(self.open(place).map_err(|error| self.failure(error))?);
        Ok(())
    }

    async fn write(&mut self, records: &Items<'_, Record>, (): &mut ()) -> Result {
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

    async fn close(&mut self, outcome: Outcome) -> Result {
        // A header with no row under it is still held, and gzip needs a member even for nothing.
        if outcome != Outcome::Failed {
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
