//! A chunk's bytes as text, and where they were not.

use std::fmt::Write;
use std::ops::Range;

/// Whole rows, in what should be UTF-8.
pub struct Chunk {
    pub(crate) bytes: Vec<u8>,
    /// It came from another encoding, whose decoder leaves U+FFFD for what it cannot read.
    pub(crate) is_transcoded: bool,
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
