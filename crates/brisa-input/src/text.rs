//! A chunk's bytes as text, and where they were not.

use std::fmt::Write;
use std::ops::Range;

use crate::span::Span;

/// Whole rows, in what should be UTF-8 unless they are binary.
pub struct Chunk {
    pub(crate) bytes: Vec<u8>,
    /// It came from another encoding, whose decoder leaves U+FFFD for what it cannot read.
    pub(crate) is_transcoded: bool,
    pub(crate) span: Span,
}

/// The places in a chunk's text that stand for bytes which were not valid.
#[derive(Default)]
pub struct Invalid(Vec<usize>);

impl Invalid {
    /// Whether there is one in this part of the text.
    #[inline]
    pub fn within(&self, range: &Range<usize>) -> bool {
        let first = self.0.partition_point(|&offset| offset < range.start);
        self.0.get(first).is_some_and(|&offset| offset < range.end)
    }
}

impl Chunk {
    /// Where it lies in its input.
    pub fn span(&self) -> Span {
        self.span
    }

    /// Its bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// How many line ends it holds.
    pub fn line_ends(&self) -> usize {
        let ends = memchr::memchr2_iter(b'\n', b'\r', &self.bytes);
        ends.filter(|&at| !self.bytes[at..].starts_with(b"\r\n")).count()
    }

    /// The text, with `\xNN` for a byte that is not UTF-8.
    pub fn into_text(self) -> (String, Invalid) {
        match String::from_utf8(self.bytes) {
            Ok(text) if self.is_transcoded => {
                let places = memchr::memmem::find_iter(text.as_bytes(), "\u{fffd}").collect();
                (text, Invalid(places))
            }
            Ok(text) => (text, Invalid::default()),
            Err(error) => {
                let (mut text, mut places) = (String::new(), Vec::new());
                for piece in error.as_bytes().utf8_chunks() {
                    text.push_str(piece.valid());
                    for byte in piece.invalid() {
                        places.push(text.len());
                        let _ = write!(text, "\\x{byte:02x}");
                    }
                }
                (text, Invalid(places))
            }
        }
    }
}
