//! Cuts a stream of bytes into chunks of text that end where a line does.

use std::fmt::Write;
use std::io::{self, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding};

const READ_BYTES: usize = 128 << 10;
const LONGEST_LINE: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Chunk {
    pub text: String,
    /// Where `text` has a `\xNN` that stands for a byte which is not valid in the encoding.
    pub invalid: Vec<usize>,
}

pub(super) struct Chunks<R> {
    input: R,
    /// `None` after the end of input.
    decoder: Option<Decoder>,
    bytes: Vec<u8>,
    bytes_read: u64,
    /// The start of a line whose end has not come yet.
    pending: Chunk,
}

impl<R: Read> Chunks<R> {
    /// A byte order mark overrides `encoding`.
    pub fn new(input: R, encoding: &'static Encoding) -> Self {
        let (decoder, bytes) = (Some(encoding.new_decoder()), vec![0; READ_BYTES]);
        Self { input, decoder, bytes, bytes_read: 0, pending: Chunk::default() }
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    /// Reads only until it has a whole line, so a line from a pipe is passed on at once.
    pub fn next_chunk(&mut self) -> io::Result<Option<Chunk>> {
        while let Some(decoder) = &mut self.decoder {
            let count = match self.input.read(&mut self.bytes) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                count => count?,
            };
            self.bytes_read += count as u64;
            let known = self.pending.text.len();
            self.pending.append(decoder, &self.bytes[..count]);
            let fresh = &self.pending.text.as_bytes()[known..];
            if known + memchr::memchr2(b'\n', b'\r', fresh).unwrap_or(fresh.len()) > LONGEST_LINE {
                return Err(io::Error::other("it is longer than 16 MiB"));
            }
            if count == 0 {
                self.decoder = None;
            } else if let Some(newline) = memchr::memrchr2(b'\n', b'\r', fresh) {
                let rest = self.pending.split_off(known + newline + 1);
                return Ok(Some(std::mem::replace(&mut self.pending, rest)));
            }
        }
        Ok(Some(std::mem::take(&mut self.pending)).filter(|last| !last.text.is_empty()))
    }
}

impl Chunk {
    /// No bytes means the end of input.
    fn append(&mut self, decoder: &mut Decoder, bytes: &[u8]) {
        let mut done = 0;
        self.text.reserve(bytes.len() + 8);
        loop {
            let rest = &bytes[done..];
            let (result, read) = decoder.decode_to_string_without_replacement(
                rest,
                &mut self.text,
                bytes.is_empty(),
            );
            done += read;
            match result {
                DecoderResult::InputEmpty => return,
                DecoderResult::OutputFull => self.text.reserve(rest.len() + 8),
                DecoderResult::Malformed(length, after) => {
                    self.invalid.push(self.text.len());
                    let end = done.saturating_sub(after.into());
                    // Part of the sequence may have come with an earlier read.
                    for byte in &bytes[end.saturating_sub(length.into())..end] {
                        let _ = write!(self.text, "\\x{byte:02x}");
                    }
                    if end == 0 {
                        self.text.push_str("\\x??");
                    }
                }
            }
        }
    }

    fn split_off(&mut self, at: usize) -> Self {
        let later = self.invalid.split_off(self.invalid.partition_point(|&offset| offset < at));
        let invalid = later.into_iter().map(|offset| offset - at).collect();
        Self { text: self.text.split_off(at), invalid }
    }
}
