//! An open input: a file, a pipe or standard input, perhaps gzipped.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::chunks::invalid;
use crate::paths::is_standard_stream;

/// Bytes to read, and how far into the file they have come.
pub struct Source {
    reader: Box<dyn Read + Send>,
    consumed: Arc<AtomicU64>,
    is_live: bool,
    pub(crate) is_transcoded: bool,
    /// Where in the file its bytes begin, unless they are unpacked or transcoded.
    pub(crate) plain_from: Option<u64>,
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count as u64, Relaxed))
    }
}

impl Source {
    /// `-` is standard input.
    pub fn open(path: &Path) -> io::Result<Self> {
        if is_standard_stream(path) {
            return Ok(Self::new(io::stdin(), true));
        }
        let file = File::open(path)?;
        let is_live = !file.metadata()?.is_file();
        Ok(Self::new(file, is_live))
    }

    /// A live input may have no more for a long time, so what it has given is used at once.
    pub fn new(reader: impl Read + Send + 'static, is_live: bool) -> Self {
        let consumed = Arc::default();
        Self {
            reader: Box::new(Counted(reader, Arc::clone(&consumed))),
            consumed,
            is_live,
            is_transcoded: false,
            plain_from: Some(0),
        }
    }

    /// A file from `offset` on.
    pub fn open_at(path: &Path, offset: u64) -> io::Result<Self> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(offset))?;
        let source = Self::new(file, false);
        source.consumed.store(offset, Relaxed);
        Ok(source)
    }

    /// The same input as UTF-8, which is the default `encoding`. A byte order mark overrides any, and is
    /// dropped. Gzip is unpacked.
    pub fn into_text(self, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        let (mut head, mut source) = self.peek()?;
        if head.starts_with(b"\x1f\x8b") {
            (head, source) = source.gunzip().peek()?;
        }
        let (encoding, mark) = Encoding::for_bom(&head).unwrap_or((encoding.unwrap_or(UTF_8), 0));
        // The mark has been peeked at, so one read gives all of it.
        source.append_to(&mut head, mark)?;
        source.plain_from = source.plain_from.map(|_| mark as u64);
        if encoding != UTF_8 {
            let mut decoder = DecodeReaderBytesBuilder::new();
            decoder.encoding(Some(encoding)).bom_sniffing(false);
            // Asked for less than a character, the decoder loses the rest of the input's last one.
            source = source.wrap(|bytes| BufReader::new(decoder.build(bytes)));
            (source.is_transcoded, source.plain_from) = (true, None);
        } else if head.iter().take(2).any(|&byte| byte == 0) {
            return Err(invalid(
                "it begins with a NUL byte; if it is UTF-16, set `encoding` to \"utf-16le\" or \"utf-16be\"",
            ));
        }
        Ok(source)
    }

    /// The same input, unpacked.
    #[must_use]
    pub fn gunzip(self) -> Self {
        Self { plain_from: None, ..self }
            .wrap(|packed| MultiGzDecoder::new(BufReader::with_capacity(64 << 10, packed)))
    }

    fn wrap<R: Read + Send + 'static>(self, wrap: impl FnOnce(Box<dyn Read + Send>) -> R) -> Self {
        Self { reader: Box::new(wrap(self.reader)), ..self }
    }

    /// How many bytes of the file itself have been read.
    pub fn consumed(&self) -> u64 {
        self.consumed.load(Relaxed)
    }

    /// Whether it is a pipe or the like.
    pub fn is_live(&self) -> bool {
        self.is_live
    }

    /// Appends up to `most` bytes, and gives how many. That is 0 only at the end.
    pub fn append_to(&mut self, bytes: &mut Vec<u8>, most: usize) -> io::Result<usize> {
        let (start, mut count) = (bytes.len(), 0);
        bytes.resize(start + most, 0);
        let outcome = loop {
            match self.reader.read(&mut bytes[start + count..]) {
                Ok(more) if more == 0 || self.is_live || count + more == most => {
                    break Ok(count + more);
                }
                Ok(more) => count += more,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => break Err(error),
            }
        };
        bytes.truncate(start + outcome.as_ref().map_or(0, |&count| count));
        outcome
    }

    /// The first two or three bytes, which stay to be read.
    fn peek(self) -> io::Result<(Vec<u8>, Self)> {
        let (mut source, mut head) = (self, Vec::new());
        // A pipe's first line may be shorter than that, and must not wait for the second.
        while head.len() < 3 && !head.contains(&b'\n') {
            let most = 3 - head.len();
            if source.append_to(&mut head, most)? == 0 {
                break;
            }
        }
        let again = io::Cursor::new(head.clone());
        Ok((head, source.wrap(|rest| again.chain(rest))))
    }
}
