//! Opens the files in turn, and cuts each into chunks.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brisa_input::{Chunk, Chunks};
use brisa_nio::{Block, Blocks, Name, RecordDecoder};
use brisa_record::{Decimal, Shape};
use brisa_runtime::Place;

use super::{Failure, Input};
use crate::format::Format;

/// A file that is being read.
pub(crate) struct OpenFile {
    /// Which of the input's files it is.
    pub index: usize,
    pub name: String,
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
    /// For a file's first chunk, the lines of its header.
    pub(super) lines_before: Option<u64>,
    pub(super) bytes_done: u64,
    pub(super) content: Content,
}

pub(super) enum Content {
    Text(Chunk),
    Binary(Block),
    /// Why the end of a binary file is no row.
    Partial(String),
}

enum Cutter {
    Text(Chunks),
    Binary(Blocks),
    Done(u64),
}

impl Cutter {
    fn next(&mut self) -> io::Result<Option<Content>> {
        Ok(match self {
            Self::Text(chunks) => chunks.next_chunk()?.map(Content::Text),
            Self::Binary(blocks) => match (blocks.next_block()?, blocks.partial_row()) {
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
            Self::Binary(blocks) => blocks.consumed(),
            Self::Done(consumed) => *consumed,
        }
    }
}

struct Current {
    file: Arc<OpenFile>,
    cutter: Cutter,
    lines_before: Option<u64>,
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
    ) -> impl Iterator<Item = Result<Job, Failure>> + Send {
        let path = self.path.clone();
        let files = self.files().and_then(|files| match files.is_empty() {
            true => Err(io::Error::other("no file matches it")),
            false => Ok(files.into_iter().enumerate().skip(first_file)),
        });
        let jobs =
            files.map(|files| Jobs { input: self, place, files, current: None, bytes_done: 0 });
        let mut state = Some(jobs.map_err(|error| Failure::opening(&path, error)));
        std::iter::from_fn(move || {
            let outcome = state.take()?.and_then(|mut jobs| Ok((jobs.next()?, jobs)));
            outcome.map(|(job, jobs)| job.inspect(|_| state = Some(Ok(jobs)))).transpose()
        })
    }
}

impl Jobs {
    fn next(&mut self) -> Result<Option<Job>, Failure> {
        loop {
            if let Some(Current { file, cutter, lines_before }) = &mut self.current {
                let lines_before = lines_before.take();
                let content =
                    cutter.next().map_err(|error| Failure::within(file, lines_before, error))?;
                let bytes_done = self.bytes_done + cutter.consumed();
                match content {
                    Some(content) => {
                        return Ok(Some(Job {
                            file: file.clone(),
                            lines_before,
                            bytes_done,
                            content,
                        }));
                    }
                    None => self.bytes_done = bytes_done,
                }
            }
            let Some((index, path)) = self.files.next() else { return Ok(None) };
            self.current =
                self.open(index, &path).map_err(|error| Failure::opening(&path, error))?;
        }
    }

    /// `None` for CSV that has not even a header.
    fn open(&self, index: usize, path: &Path) -> io::Result<Option<Current>> {
        let (input, name) = (&self.input, self.input.stored_at(path).display().to_string());
        let mut lines_before = 0;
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
                (
                    RowFormat::Nio(decoder, name.layout.row_bytes()),
                    Cutter::Binary(Blocks::open(&name)?),
                )
            }
            format @ (Format::Csv | Format::Tsv) => {
                let mut chunks = input.open_text(path)?;
                let Some(header) = input.read_header(&mut chunks, format)? else { return Ok(None) };
                input
                    .check_fields(path, &header.names)
                    .map_err(|(_, reason)| io::Error::other(reason))?;
                self.place.tally("lines of a title passed over", header.title_lines as u64);
                if let Some(cell) = &header.ambiguous {
                    tracing::warn!(
                        "{name}: {cell:?} is ambiguous as a number, so it is read as text; set `decimal` to \",\" or \".\""
                    );
                }
                lines_before = header.lines.into();
                (
                    RowFormat::Csv(Shape::of_csv(&header.names, header.dialect, &name)),
                    Cutter::Text(chunks),
                )
            }
        };
        Ok(Some(Current {
            file: Arc::new(OpenFile { index, name, rows }),
            cutter,
            lines_before: Some(lines_before),
        }))
    }
}
