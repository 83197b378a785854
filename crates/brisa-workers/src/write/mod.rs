mod destination;

use std::io;
use std::path::PathBuf;

use brisa_record::Record;
use brisa_runtime::{Declaration, Error, Items, Outcome, Place, Result, Sink};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::format::{Format, LINE, is_standard_stream};
use destination::Destination;

const BUFFER_BYTES: usize = 128 << 10;

/// Writes records to a file, or to standard output.
///
/// A finite run writes to `NAME.partial`, and replaces the file only if the run completes. An
/// endless one appends. Text takes each record's `line`, or its only field.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Write {
    /// The file, or "-" for standard output.
    path: PathBuf,
    /// By default text for .txt and .log, and JSON Lines for .jsonl, .ndjson and "-".
    format: Option<Format>,
    #[serde(skip)]
    destination: Option<Destination>,
    #[serde(skip)]
    buffer: Vec<u8>,
}

impl Write {
    fn failure(&self, error: io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Error::output_closed(),
            _ => Error::fatal(format!("cannot write {}: {error}", self.path.display())),
        }
    }
}

impl Sink for Write {
    type In = Record;
    type Position = ();

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.single();
        stage.blocking();
        stage.writes("path", &self.path);
        if !is_standard_stream(&self.path) {
            stage.writes("path", &destination::partial_path(&self.path));
        }
        if let Err(reason) = Format::choose(self.format, &self.path) {
            stage.refuse("path", reason);
        }
    }

    async fn start(&mut self, (): &mut (), place: &Place) -> Result {
        self.format = Some(Format::choose(self.format, &self.path).map_err(Error::fatal)?);
        let destination = Destination::open(&self.path, place.run_is_finite());
        self.destination = Some(destination.map_err(|error| self.failure(error))?);
        Ok(())
    }

    async fn write(&mut self, records: &Items<'_, Record>, (): &mut ()) -> Result {
        for (index, record) in records.iter().enumerate() {
            if let Some(Format::Jsonl) = self.format {
                record.write_json(&mut self.buffer);
            } else if let Err(reason) = write_text(record, &mut self.buffer) {
                records.reject(index, reason);
                continue;
            }
            self.buffer.push(b'\n');
        }
        if self.buffer.len() >= BUFFER_BYTES { self.flush().await } else { Ok(()) }
    }

    async fn flush(&mut self) -> Result {
        let written = self.destination.as_mut().expect("`start` runs first").write(&self.buffer);
        self.buffer.clear();
        written.map_err(|error| self.failure(error))
    }

    async fn close(&mut self, outcome: Outcome) -> Result {
        let destination = self.destination.take().expect("`start` runs first");
        destination.close(outcome).map_err(|error| self.failure(error))
    }
}

fn write_text(record: &Record, out: &mut Vec<u8>) -> std::result::Result<(), &'static str> {
    let mut values = record.fields().map(|(_, value)| value);
    let value = record.get(LINE).or_else(|| values.next().filter(|_| values.next().is_none()));
    let value =
        value.ok_or("text needs a `line` field, or only one field; JSON Lines takes any")?;
    let text = if value.is_null() { "".into() } else { value.to_text() };
    if text.contains(['\n', '\r']) {
        return Err("the text holds a line break, so it would read back as several records");
    }
    out.extend_from_slice(text.as_bytes());
    Ok(())
}
