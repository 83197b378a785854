//! Cuts one input into jobs for the decoders, from its top or from a bookmark.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use brisa_input::{Chunk, Chunks, Header, Source, Span};
use brisa_nio::{Name, RecordDecoder};
use brisa_record::{Decimal, Shape};
use brisa_runtime::{Place, Time};
use serde::{Deserialize, Serialize};

use super::Input;
use crate::format::Format;

/// Records take several times the bytes of their binary rows.
const BINARY_CHUNK_BYTES: usize = 96 << 10;
const MOST_BINARY_ROWS: usize = 4096;
/// What the rows of a chunk may take from repositories, if all point to the longest strings.
const MOST_STRING_BYTES: usize = 4 << 20;

/// The next row to emit. Chunks are what can be found again, so it names the one that holds the last row.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    pub file: Arc<FileNote>,
    pub span: Span,
    /// The chunk's first, and that of the next row.
    pub first_line: u64,
    pub line: u64,
}

/// What a bookmark must know of its file.
#[derive(Serialize, Deserialize)]
pub(crate) struct FileNote {
    /// Which of the input's files it is, or which of a pipe's streams.
    pub number: u64,
    pub name: String,
    /// For finite input: a digest of the names, lengths and times of the files before it, and one with its own.
    pub stamps: Option<(u32, u32)>,
    /// For input that is followed, whose first rows may be gone, or tell something else now that there are more.
    pub header: Option<Header>,
}

/// A file that is being read.
pub(crate) struct OpenFile {
    pub note: Arc<FileNote>,
    pub source: brisa_runtime::Source,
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
    pub(super) chunk: io::Result<Chunk>,
    /// Rows before this line were emitted before a restart.
    pub(super) first_new_line: u64,
    /// Its input was cut off, so a last line without an end may not be whole.
    pub(super) is_cut: bool,
    pub bytes_done: u64,
}

impl Job {
    /// `None` if the job only says why the input cannot be read any further.
    pub fn place(&self) -> Option<(Span, Arc<FileNote>)> {
        Some((self.chunk.as_ref().ok()?.span(), self.file.note.clone()))
    }

    /// Counts its lines in place of decoding them, and gives the bookmark after it.
    pub fn pass_over(self) -> io::Result<Bookmark> {
        let chunk = self.chunk?;
        let count = match self.file.rows {
            RowFormat::Nio(_, row_bytes) => chunk.bytes().len() / row_bytes,
            _ => chunk.line_ends(),
        };
        let lines = self.relay.pass(count as u32);
        Ok(Bookmark {
            file: self.file.note.clone(),
            span: chunk.span(),
            first_line: lines.start,
            line: lines.end,
        })
    }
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

/// An input whose header, if it has one, has been read.
pub(crate) struct Begun {
    pub chunks: Chunks,
    pub header: Option<Header>,
    rows: RowFormat,
}

impl Input {
    /// The file's bytes, unpacked and as UTF-8 where its format calls for that.
    pub fn decode(&self, source: Source, path: &Path) -> io::Result<Source> {
        match self.format_of(path) {
            Ok(Format::Nio) if Name::parse(path)?.is_gzipped() => Ok(source.gunzip()),
            Ok(Format::Nio) => Ok(source),
            _ => source.into_text(self.encoding),
        }
    }

    /// Takes a [decoded](Self::decode) source, whose header is not read if it is `known`. It gives `None` for
    /// CSV that has not even a header.
    pub fn begin(
        &self,
        source: Source,
        path: &Path,
        known: Option<Header>,
    ) -> io::Result<Option<Begun>> {
        let format = self.format_of(path).map_err(io::Error::other)?;
        if format == Format::Nio {
            let name = Name::parse(path)?;
            let decoder = RecordDecoder::new(&name, &self.nio_fields(&name))?;
            let row_bytes = name.layout.row_bytes();
            let rows = (BINARY_CHUNK_BYTES / row_bytes)
                .min(MOST_STRING_BYTES / decoder.most_string_bytes().max(1));
            let chunks = Chunks::of_binary(source, row_bytes, rows.clamp(1, MOST_BINARY_ROWS))
                .checked(self.is_checked);
            return Ok(Some(Begun {
                chunks,
                header: None,
                rows: RowFormat::Nio(decoder, row_bytes),
            }));
        }
        let (mut chunks, mut header) = (Chunks::of_lines(source).checked(self.is_checked), None);
        let rows = match (format, &self.pattern) {
            (Format::Jsonl, _) => RowFormat::Jsonl,
            (Format::Text, None) => RowFormat::Text(Shape::of_text(self.text_fields())),
            (Format::Text, Some(_)) => RowFormat::Text(Shape::of_cells(
                self.text_fields(),
                self.csv.decimal.unwrap_or(Decimal::NoComma),
            )),
            _ => {
                header = match known
                    .map(|known| known.overridden(&self.csv))
                    .inspect(|known| chunks.begin_rows(known))
                {
                    None => self.read_header(&mut chunks, format)?,
                    known => known,
                };
                let Some(Header { names, dialect, .. }) = &header else { return Ok(None) };
                self.check_fields(path, names).map_err(|(_, reason)| io::Error::other(reason))?;
                RowFormat::Csv(Shape::of_csv(names, *dialect, &path.display().to_string()))
            }
        };
        Ok(Some(Begun { chunks, header, rows }))
    }
}

pub(crate) struct Cutter {
    pub chunks: Chunks,
    file: Arc<OpenFile>,
    next_line: Receiver<u64>,
    /// Whether its source is a growing file, whose `WouldBlock` is no failure.
    pub can_wait: bool,
    /// A bookmark's chunk, and its line.
    again: Option<(Chunk, u64)>,
}

fn starting_at(line: u64) -> Receiver<u64> {
    let (sender, receiver) = sync_channel(1);
    let _ = sender.send(line);
    receiver
}

impl Cutter {
    /// From the input's first row, or from a bookmark and the chunk that it has been resumed at.
    pub fn new(
        begun: Begun,
        note: FileNote,
        resumed: Option<(&Bookmark, Chunk)>,
        place: &Place,
    ) -> Self {
        let Begun { chunks, header, rows } = begun;
        for header in header.iter().filter(|_| resumed.is_none()) {
            place.tally("lines of a title passed over", header.title_lines as u64);
            for (doubt, remedy) in &header.doubts {
                tracing::warn!("{}: {doubt}; {remedy}", note.name);
            }
        }
        let top = header.map_or(0, |header| header.lines.into()) + 1;
        Self {
            chunks,
            can_wait: false,
            next_line: starting_at(
                resumed.as_ref().map_or(top, |(bookmark, _)| bookmark.first_line),
            ),
            again: resumed.map(|(bookmark, chunk)| (chunk, bookmark.line)),
            file: Arc::new(OpenFile { source: place.source(&note.name), note: note.into(), rows }),
        }
    }

    /// Lets go of the file and its buffer. [`reopen`](Self::reopen) must come before the next job.
    pub fn close(&mut self) {
        self.chunks = Chunks::of_lines(Source::new(io::empty(), false));
    }

    /// Goes on with the same file, which has been resumed after the last job's chunk.
    pub fn reopen(&mut self, begun: Begun) {
        self.chunks = begun.chunks;
    }

    /// `None` at the input's end, or if it has no more for now.
    pub fn next_job(&mut self) -> Option<Job> {
        let (chunk, first_new_line) = match self.again.take() {
            Some((chunk, line)) => (Ok(chunk), line),
            None => match self.chunks.next_chunk() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock && self.can_wait => {
                    return None;
                }
                outcome => (outcome.transpose()?, 0),
            },
        };
        let (next_first_line, receiver) = sync_channel(1);
        let relay =
            Relay { first_line: std::mem::replace(&mut self.next_line, receiver), next_first_line };
        let bytes_done = self.chunks.source().consumed();
        Some(Job {
            file: self.file.clone(),
            relay,
            arrival: Time::now(),
            chunk,
            first_new_line,
            is_cut: false,
            bytes_done,
        })
    }
}
