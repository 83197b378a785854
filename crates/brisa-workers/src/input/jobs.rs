//! Opens the files in turn, and cuts each into chunks.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use brisa_input::{Chunk, Chunks};
use brisa_nio::{Block, Blocks, Name, RecordDecoder};
use brisa_record::{Decimal, Shape};
use brisa_runtime::{Place, Source, Time};

use super::Input;
use crate::format::Format;

/// Records take several times the bytes of their binary rows.
const BINARY_CHUNK_BYTES: usize = 96 << 10;
const MOST_BINARY_ROWS: usize = 4096;
/// What the rows of a chunk may take from repositories, if all point to the longest strings.
const MOST_STRING_BYTES: usize = 4 << 20;

/// A file that is being read.
pub(crate) struct OpenFile {
    /// Which of the input's files it is.
    pub index: usize,
    pub name: String,
    pub source: Source,
    pub(super) rows: RowFormat,
}

pub(super) enum RowFormat {
    Text(Arc<Shape>),
    Csv(Arc<Shape>),
    Jsonl,
    Nio(RecordDecoder, usize),
}

pub(crate) struct Job {
    pub(super) file: Arc<OpenFile>,
    pub(super) relay: Relay,
    pub(super) arrival: Time,
    pub(super) bytes_done: u64,
    pub(super) content: io::Result<Content>,
}

/// Hands the line number from chunk to chunk, so that cutting them needs no count of lines.
pub(super) struct Relay {
    first_line: Receiver<u64>,
    next_first_line: SyncSender<u64>,
}

impl Relay {
    /// The lines of a chunk that has `count`. It waits until the chunk before has been indexed.
    pub fn pass(self, count: u32) -> Range<u64> {
        // Without an answer that one's thread has died, and this chunk is never used.
        let first = self.first_line.recv().unwrap_or(0);
        let _ = self.next_first_line.send(first + u64::from(count));
        first..first + u64::from(count)
    }
}

pub(super) enum Content {
    Text(Chunk),
    Binary(Block),
    /// Why the end of a binary file is no row.
    Partial(String),
}

enum Cutter {
    Text(Chunks),
    /// With the rows of a chunk.
    Binary(Blocks, usize),
    Done(u64),
}

impl Cutter {
    fn next(&mut self) -> io::Result<Option<Content>> {
        Ok(match self {
            Self::Text(chunks) => chunks.next_chunk()?.map(Content::Text),
            Self::Binary(blocks, rows) => match (blocks.next_rows(1, *rows)?, blocks.partial_row())
            {
                (None, Some(reason)) => {
                    *self = Self::Done(blocks.consumed());
                    Some(Content::Partial(reason))
                }
                (block, _) => block.map(Content::Binary),
            },
            Self::Done(_) => None,
        })
    }

    fn consumed(&self) -> u64 {
        match self {
            Self::Text(chunks) => chunks.source().consumed(),
            Self::Binary(blocks, _) => blocks.consumed(),
            Self::Done(consumed) => *consumed,
        }
    }
}

struct Current {
    file: Arc<OpenFile>,
    cutter: Cutter,
    next_line: Receiver<u64>,
}

struct Jobs {
    input: Arc<Input>,
    place: Place,
    files: std::iter::Skip<std::iter::Enumerate<std::vec::IntoIter<PathBuf>>>,
    current: Option<Current>,
    /// Those of the files before the current one.
    bytes_done: u64,
}

impl Input {
    /// The chunks of each file from the one at `first_file` on. After a failure there are no more.
    pub fn jobs(
        self: Arc<Self>,
        place: Place,
        first_file: usize,
    ) -> impl Iterator<Item = Result<Job, String>> + Send {
        let path = self.path.clone();
        let files = self.files().and_then(|files| match files.is_empty() {
            true => Err(io::Error::other("no file matches it")),
            false => Ok(files.into_iter().enumerate().skip(first_file)),
        });
        let jobs =
            files.map(|files| Jobs { input: self, place, files, current: None, bytes_done: 0 });
        let mut state = Some(jobs.map_err(|error| cannot_read(&path, error)));
        std::iter::from_fn(move || {
            let outcome = state.take()?.and_then(|mut jobs| Ok((jobs.next()?, jobs)));
            outcome
                .map(|(job, jobs)| {
                    job.inspect(|job| state = job.content.is_ok().then_some(Ok(jobs)))
                })
                .transpose()
        })
    }
}

impl Jobs {
    fn next(&mut self) -> Result<Option<Job>, String> {
        loop {
            if let Some(Current { file, cutter, next_line }) = &mut self.current {
                if let Cutter::Text(chunks) = cutter {
                    chunks.set_large(self.place.wants_large_parcels());
                }
                let content = cutter.next().transpose();
                let bytes_done = self.bytes_done + cutter.consumed();
                if let Some(content) = content {
                    let (next_first_line, receiver) = sync_channel(1);
                    let relay = Relay {
                        first_line: std::mem::replace(next_line, receiver),
                        next_first_line,
                    };
                    return Ok(Some(Job {
                        file: file.clone(),
                        relay,
                        arrival: Time::now(),
                        bytes_done,
                        content,
                    }));
                }
                self.bytes_done = bytes_done;
            }
            let Some((index, path)) = self.files.next() else { return Ok(None) };
            self.current = self.open(index, &path).map_err(|error| cannot_read(&path, error))?;
        }
    }

    /// `None` for CSV that has not even a header.
    fn open(&self, index: usize, path: &Path) -> io::Result<Option<Current>> {
        let (input, name) = (&self.input, self.input.stored_at(path).display().to_string());
        let mut header_lines = 0;
        let (rows, cutter) = match input.format_of(path).map_err(io::Error::other)? {
            Format::Jsonl => (RowFormat::Jsonl, Cutter::Text(input.open_text(path)?)),
            Format::Text => {
                let shape = match input.pattern {
                    Some(_) => Shape::of_cells(
                        input.text_fields(),
                        input.csv.decimal.unwrap_or(Decimal::NoComma),
                    ),
                    None => Shape::of_text(input.text_fields()),
                };
                (RowFormat::Text(shape), Cutter::Text(input.open_text(path)?))
            }
            Format::Nio => {
                let name = Name::parse(path)?;
                let decoder = RecordDecoder::new(&name, &input.nio_fields(&name))?;
                let row_bytes = name.layout.row_bytes();
                let rows = (BINARY_CHUNK_BYTES / row_bytes)
                    .min(MOST_STRING_BYTES / decoder.most_string_bytes().max(1));
                let cutter = Cutter::Binary(Blocks::open(&name)?, rows.clamp(1, MOST_BINARY_ROWS));
                (RowFormat::Nio(decoder, row_bytes), cutter)
            }
            format @ (Format::Csv | Format::Tsv) => {
                let mut chunks = input.open_text(path)?;
                let Some(header) = input.read_header(&mut chunks, format)? else { return Ok(None) };
                input
                    .check_fields(path, &header.names)
                    .map_err(|(_, reason)| io::Error::other(reason))?;
                self.place.tally("lines of a title passed over", header.title_lines as u64);
                for (doubt, remedy) in &header.doubts {
                    tracing::warn!("{name}: {doubt}; {remedy}");
                }
                header_lines = header.lines.into();
                (
                    RowFormat::Csv(Shape::of_csv(&header.names, header.dialect, &name)),
                    Cutter::Text(chunks),
                )
            }
        };
        let (first_line, next_line) = sync_channel(1);
        let _ = first_line.send(header_lines + 1);
        let file = Arc::new(OpenFile { index, source: self.place.source(&name), name, rows });
        Ok(Some(Current { file, cutter, next_line }))
    }
}

fn cannot_read(path: &Path, error: io::Error) -> String {
    format!("cannot read {}: {error}", path.display())
}
