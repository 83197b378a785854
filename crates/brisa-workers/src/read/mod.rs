mod chunks;
mod rows;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use brisa_record::Record;
use brisa_runtime::{Declaration, Emitter, Error, Flow, Generator, Place, Result, Source, Time};
use encoding_rs::Encoding;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::mpsc;

use crate::format::{Format, is_standard_stream};
use crate::pacer::{Pacer, Rate};
use chunks::Chunks;
use rows::{Row, RowDecoder};

/// Reads a file, or standard input.
///
/// Emits a record for each line: `{line}` for text, and the line's object for JSON Lines. Blank
/// JSON lines are skipped. A line that cannot be decoded is a dead letter, and one longer than
/// 16 MiB fails the run.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Read {
    /// The file, or "-" for standard input.
    path: PathBuf,
    /// By default text for .txt and .log, and JSON Lines for .jsonl, .ndjson and "-".
    format: Option<Format>,
    /// A label such as "windows-1252". By default UTF-8, or UTF-16 if a byte order mark says so.
    encoding: Option<String>,
    /// Records a second. Without it, as many as the targets take.
    rate: Option<Rate>,
    #[serde(skip)]
    reading: Option<Reading>,
}

struct Reading {
    source: Source,
    /// `None` marks the end, so that a thread that dies is not taken for one.
    decoded: mpsc::Receiver<io::Result<Option<Decoded>>>,
    rows: std::vec::IntoIter<Row>,
    pacer: Option<Pacer>,
}

struct Decoded {
    rows: Vec<Row>,
    /// The bytes read so far and the file's length, if it has one.
    progress: Option<(u64, u64)>,
}

impl Read {
    fn encoding(&self) -> Option<&'static Encoding> {
        Encoding::for_label_no_replacement(self.encoding.as_deref().unwrap_or("utf-8").as_bytes())
    }
}

impl Generator for Read {
    type Out = Record;
    /// The number of the last line that was emitted.
    type Position = u64;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.reads("path", &self.path);
        if let Err(reason) = Format::choose(self.format, &self.path) {
            stage.refuse("path", reason);
        }
        if self.encoding().is_none() {
            stage.refuse(
                "encoding",
                "unknown; use a label such as \"windows-1252\" or \"utf-16le\"",
            );
        }
    }

    async fn start(&mut self, &line: &u64, place: &Place) -> Result {
        let format = Format::choose(self.format, &self.path).map_err(Error::fatal)?;
        let encoding = self.encoding().expect("`declare` refuses an unknown one");
        let (path, (sender, decoded)) = (self.path.clone(), mpsc::channel(4));
        // A pipe can keep a read waiting for ever, and a stop must not wait with it.
        std::thread::Builder::new().name("brisa-read".into()).spawn(move || {
            let send = |decoded| sender.blocking_send(Ok(Some(decoded))).is_ok();
            let outcome = decode(&path, encoding, RowDecoder::new(format, line), send);
            let _ = sender.blocking_send(outcome.map(|()| None));
        })?;
        self.reading = Some(Reading {
            source: place.source(&self.path.to_string_lossy()),
            decoded,
            rows: Vec::new().into_iter(),
            pacer: self.rate.map(|rate| Pacer::new(rate, 0, 1)),
        });
        Ok(())
    }

    async fn generate(&mut self, line: &mut u64, out: &mut Emitter<Record>) -> Result<Flow> {
        let reading = self.reading.as_mut().expect("`start` runs first");
        while reading.rows.len() == 0 {
            let next =
                reading.decoded.recv().await.unwrap_or(Err(io::Error::other("the decoder died")));
            let failed =
                |error| Error::fatal(format!("cannot read {}: {error}", self.path.display()));
            let Some(Decoded { rows, progress }) = next.map_err(failed)? else {
                return Ok(Flow::End);
            };
            reading.rows = rows.into_iter();
            if let Some((done, total)) = progress {
                out.progress(done, total);
            }
        }
        let mut count = out.room().min(reading.rows.len());
        if let Some(pacer) = &mut reading.pacer {
            count = pacer.grant(count).await;
        }
        let now = Time::now();
        for row in reading.rows.by_ref().take(count) {
            let origin = reading.source.line(row.line);
            match row.record {
                Ok(record) => out.emit_from(origin, now, record),
                Err(bad) => out.reject(&bad.text, Some(origin), bad.reason),
            }
            *line = row.line;
        }
        Ok(Flow::More)
    }
}

/// Hands over the file's rows a chunk at a time, for as long as `send` takes them.
fn decode(
    path: &Path,
    encoding: &'static Encoding,
    mut decoder: RowDecoder,
    send: impl Fn(Decoded) -> bool,
) -> io::Result<()> {
    let (input, length): (Box<dyn io::Read>, _) = if is_standard_stream(path) {
        (Box::new(io::stdin()), None)
    } else {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        (Box::new(file), metadata.is_file().then_some(metadata.len()))
    };
    let mut chunks = Chunks::new(input, encoding);
    while let Some(chunk) = chunks.next_chunk().map_err(|error| decoder.locate(error))? {
        let progress = length.map(|length| (chunks.bytes_read(), length));
        if !send(Decoded { rows: decoder.rows(chunk), progress }) {
            break;
        }
    }
    Ok(())
}
