//! Cuts an input into chunks that end where a row does.

use std::io;

use brisa_record::csv::{Dialect, LONGEST_ROW, Scanner};
use encoding_rs::Encoding;
use memchr::{memchr, memchr2, memrchr2};

use crate::header::Header;
use crate::source::Source;
use crate::span::{HEAD_BYTES, Mark, Span};
use crate::text::Chunk;

/// With its index and its records, a chunk about fills a core's cache. Each one wakes some threads.
const CHUNK_BYTES: usize = 384 << 10;
const LARGE_CHUNK_BYTES: usize = 4 << 20;

/// The chunks of one input.
///
/// Once it has given one, a source that fails with `WouldBlock` loses nothing, and can be asked again.
pub struct Chunks {
    source: Source,
    /// Set if the rows are binary, and so many bytes each.
    row_bytes: Option<usize>,
    /// What has been read and not yet given. It begins at the start of a row.
    pub(crate) pending: Vec<u8>,
    pub(crate) has_ended: bool,
    /// The two halves of a CRLF may come with different reads.
    after_cr: bool,
    /// How long the line that is being read has grown.
    line_bytes: usize,
    /// Set once a CSV header is found, since a line end within quotes then ends no row.
    dialect: Option<Dialect>,
    size: usize,
    /// Where `pending` begins.
    pub(crate) mark: Mark,
    /// It keeps up with `mark` as far as `head_end`.
    pub(crate) head: Mark,
    pub(crate) head_end: u64,
    is_checked: bool,
}

pub(crate) fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

impl Chunks {
    /// Those of the source's [text](Source::into_text).
    pub fn new(source: Source, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        source.into_text(encoding).map(Self::of_lines)
    }

    /// Those of a source that is UTF-8 already.
    pub fn of_lines(source: Source) -> Self {
        Self {
            source,
            row_bytes: None,
            pending: Vec::new(),
            has_ended: false,
            after_cr: false,
            line_bytes: 0,
            dialect: None,
            size: CHUNK_BYTES,
            mark: Mark::default(),
            head: Mark::default(),
            head_end: HEAD_BYTES,
            is_checked: false,
        }
    }

    /// Those of binary rows, about `rows` at a time. The last may be a partial row.
    pub fn of_binary(source: Source, row_bytes: usize, rows: usize) -> Self {
        Self { row_bytes: Some(row_bytes), size: row_bytes * rows, ..Self::of_lines(source) }
    }

    /// Whether the chunks' spans get checksums, without which they tell no input from another.
    #[must_use]
    pub fn checked(self, is_checked: bool) -> Self {
        Self { is_checked, ..self }
    }

    /// Takes what follows for rows of CSV under this header.
    pub fn begin_rows(&mut self, header: &Header) {
        self.dialect = Some(header.dialect);
        if self.head_end > 0 {
            (self.head, self.head_end) = (self.mark, self.mark.offset + HEAD_BYTES);
        }
    }

    pub(crate) fn replace_source(&mut self, source: Source) {
        (self.source, self.has_ended, self.after_cr, self.line_bytes) = (source, false, false, 0);
        self.pending.clear();
    }

    /// Reads so many bytes at a time. The rows are the same at every size.
    #[must_use]
    pub fn with_size(self, size: usize) -> Self {
        Self { size, ..self }
    }

    /// Makes the next chunks several times the usual size, or the usual size again.
    pub fn set_large(&mut self, is_large: bool) {
        if self.row_bytes.is_none() && !self.source.is_live() {
            self.size = if is_large { LARGE_CHUNK_BYTES } else { CHUNK_BYTES };
        }
    }

    /// The input.
    pub fn source(&self) -> &Source {
        &self.source
    }

    /// How many lines have been read and are in no chunk yet. Only an open quote holds any back.
    pub fn held_lines(&self) -> usize {
        memchr::memchr_iter(b'\n', &self.pending).count()
    }

    /// Reads only until it has a whole row, so a row from a pipe is passed on at once.
    pub fn next_chunk(&mut self) -> io::Result<Option<Chunk>> {
        // Up to `searched` there is no line end, or none that was found to end a row.
        let mut searched = 0;
        if self.pending.len() < self.size && !self.source.is_live() {
            self.read_more()?;
        }
        loop {
            if let Some(end) = self.boundary(searched) {
                return Ok(Some(self.take(end)));
            }
            searched = self.pending.len();
            if self.has_ended {
                return Ok((searched > 0).then(|| self.take(searched)));
            }
            // An open quote is given up within this much more.
            if searched > 2 * LONGEST_ROW + self.size {
                return Err(too_long());
            }
            self.read_more()?;
            // Each search for the end of a quote starts over, so a huge cell gets few of them.
            while self.dialect.is_some()
                && searched > CHUNK_BYTES
                && self.pending.len() < searched * 5 / 4
                && !self.has_ended
            {
                match self.read_more() {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                    outcome => outcome?,
                }
            }
        }
    }

    /// The end of the last whole row. If much has been read ahead, that of an earlier one.
    fn boundary(&self, searched: usize) -> Option<usize> {
        let bytes = &self.pending[..];
        let enough = 2 * self.size;
        if let Some(row_bytes) = self.row_bytes {
            return Some(bytes.len().min(self.size) / row_bytes * row_bytes).filter(|&end| end > 0);
        }
        let Some(dialect) =
            self.dialect.filter(|dialect| dialect.quotes && memchr(b'"', bytes).is_some())
        else {
            let (near, far) = bytes.split_at(enough.max(searched).min(bytes.len()));
            let last = memrchr2(b'\n', b'\r', &near[searched..]).map(|at| searched + at);
            return last
                .or_else(|| memchr2(b'\n', b'\r', far).map(|at| near.len() + at))
                .map(|at| at + 1);
        };
        let mut scanner = Scanner::new(bytes, dialect);
        while scanner.position() < enough && scanner.skip_whole_row(self.has_ended) {}
        Some(scanner.position()).filter(|&end| end > 0)
    }

    pub(crate) fn read_more(&mut self) -> io::Result<()> {
        if self.has_ended {
            return Ok(());
        }
        let known = self.pending.len();
        self.has_ended = self.source.append_to(&mut self.pending, self.size)? == 0;
        if self.row_bytes.is_some() {
            return Ok(());
        }
        let fresh = &self.pending[known..];
        if self.line_bytes + memchr2(b'\n', b'\r', fresh).unwrap_or(fresh.len()) > LONGEST_ROW {
            return Err(too_long());
        }
        self.line_bytes = memrchr2(b'\n', b'\r', fresh)
            .map_or(self.line_bytes + fresh.len(), |end| fresh.len() - end - 1);
        self.finish_crlf();
        Ok(())
    }

    fn finish_crlf(&mut self) {
        if !self.pending.is_empty()
            && std::mem::take(&mut self.after_cr)
            && self.pending[0] == b'\n'
        {
            self.advance(1);
            self.pending.remove(0);
        }
    }

    /// Moves the marks past the first `length` bytes of what is pending, and gives their span.
    fn advance(&mut self, length: usize) -> Span {
        let (start, bytes) = (self.mark, &self.pending[..length]);
        if start.offset < self.head_end {
            let within = length.min((self.head_end - start.offset) as usize);
            self.head = start.after(&bytes[..within], self.is_checked);
        }
        self.mark = start.after(bytes, self.is_checked);
        Span { head: self.head, start, end: self.mark }
    }

    fn chunk(&self, bytes: Vec<u8>, span: Span) -> Chunk {
        Chunk { bytes, is_transcoded: self.source.is_transcoded, span }
    }

    /// The first `length` bytes of what is pending, which stay so.
    pub(crate) fn copy(&self, length: usize) -> Chunk {
        self.chunk(self.pending[..length].to_vec(), Span::default())
    }

    pub(crate) fn take(&mut self, length: usize) -> Chunk {
        let span = self.advance(length);
        // A chunk is charged for its whole buffer, so a small one gets a buffer of its own size.
        let bytes = if length < self.pending.capacity() / 2 {
            self.pending.drain(..length).as_slice().to_vec()
        } else {
            let mut rest = Vec::with_capacity(self.pending.len() - length + self.size);
            rest.extend_from_slice(&self.pending[length..]);
            let mut bytes = std::mem::replace(&mut self.pending, rest);
            bytes.truncate(length);
            bytes
        };
        self.after_cr = self.row_bytes.is_none() && bytes.ends_with(b"\r");
        self.finish_crlf();
        self.chunk(bytes, span)
    }
}

pub(crate) fn too_long() -> io::Error {
    invalid(format!("a row is longer than {} MiB", LONGEST_ROW >> 20))
}
