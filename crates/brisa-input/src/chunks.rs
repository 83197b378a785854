//! Cuts an input into chunks of text that end where a row does.

use std::io;

use brisa_record::csv::{Dialect, LONGEST_ROW, Scanner};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::{memchr, memchr2, memrchr2};

use crate::source::Source;
use crate::text::Chunk;

/// With its index and its records, a chunk about fills a core's cache. Each one wakes some threads.
const CHUNK_BYTES: usize = 384 << 10;
const LARGE_CHUNK_BYTES: usize = 4 << 20;

/// The chunks of one input. A byte order mark is dropped, and gzip is unpacked.
pub struct Chunks {
    source: Source,
    is_transcoded: bool,
    /// What has been read and not yet given. It begins at the start of a row.
    pub(crate) pending: Vec<u8>,
    pub(crate) has_ended: bool,
    /// The two halves of a CRLF may come with different reads.
    after_cr: bool,
    /// How long the line that is being read has grown.
    line_bytes: usize,
    /// Set once a CSV header is found, since a line end within quotes then ends no row.
    pub(crate) dialect: Option<Dialect>,
    size: usize,
}

pub(crate) fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

impl Chunks {
    /// The default encoding is UTF-8. A byte order mark overrides any.
    pub fn new(source: Source, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        let (mut head, mut source) = source.peek()?;
        if head.starts_with(b"\x1f\x8b") {
            (head, source) = source.gunzip().peek()?;
        }
        let (encoding, mark) = Encoding::for_bom(&head).unwrap_or((encoding.unwrap_or(UTF_8), 0));
        // The mark has been peeked at, so one read gives all of it.
        source.append_to(&mut head, mark)?;
        let is_transcoded = encoding != UTF_8;
        if is_transcoded {
            let mut decoder = DecodeReaderBytesBuilder::new();
            decoder.encoding(Some(encoding)).bom_sniffing(false);
            source = source.wrap(|bytes| decoder.build(bytes));
        } else if head.iter().take(2).any(|&byte| byte == 0) {
            return Err(invalid(
                "it begins with a NUL byte; if it is UTF-16, set `encoding` to \"utf-16le\" or \"utf-16be\"",
            ));
        }
        let (pending, size) = (Vec::new(), CHUNK_BYTES);
        Ok(Self {
            source,
            is_transcoded,
            pending,
            has_ended: false,
            after_cr: false,
            line_bytes: 0,
            dialect: None,
            size,
        })
    }

    /// Reads so many bytes at a time. The rows are the same at every size.
    #[must_use]
    pub fn with_size(self, size: usize) -> Self {
        Self { size, ..self }
    }

    /// Makes the next chunks several times the usual size, or the usual size again.
    pub fn set_large(&mut self, is_large: bool) {
        self.size =
            if is_large && !self.source.is_live() { LARGE_CHUNK_BYTES } else { CHUNK_BYTES };
    }

    /// The input.
    pub fn source(&self) -> &Source {
        &self.source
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
                self.read_more()?;
            }
        }
    }

    /// The end of the last whole row. If much has been read ahead, that of an earlier one.
    fn boundary(&self, searched: usize) -> Option<usize> {
        let bytes = &self.pending[..];
        let enough = 2 * self.size;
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
            self.pending.remove(0);
        }
    }

    /// The first `length` bytes of what is pending, which stay so.
    pub(crate) fn copy(&self, length: usize) -> Chunk {
        Chunk { bytes: self.pending[..length].to_vec(), is_transcoded: self.is_transcoded }
    }

    pub(crate) fn take(&mut self, length: usize) -> Chunk {
        // A chunk is charged for its whole buffer, so a small one gets a buffer of its own size.
        let chunk = if length < self.pending.capacity() / 2 {
            let chunk = self.copy(length);
            self.pending.drain(..length);
            chunk
        } else {
            let mut rest = Vec::with_capacity(self.pending.len() - length + self.size);
            rest.extend_from_slice(&self.pending[length..]);
            let mut bytes = std::mem::replace(&mut self.pending, rest);
            bytes.truncate(length);
            Chunk { bytes, is_transcoded: self.is_transcoded }
        };
        self.after_cr = chunk.bytes.ends_with(b"\r");
        self.finish_crlf();
        chunk
    }
}

pub(crate) fn too_long() -> io::Error {
    invalid(format!("a row is longer than {} MiB", LONGEST_ROW >> 20))
}
