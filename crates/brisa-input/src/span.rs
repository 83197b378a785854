//! Where a chunk lies in its input, and how to go on from there after a restart.

use std::io;

use serde::{Deserialize, Serialize};

use crate::chunks::Chunks;
use crate::source::Source;
use crate::text::Chunk;

/// So many bytes of the first rows tell one file from another.
pub(crate) const HEAD_BYTES: u64 = 1024;

/// A place in an input's unpacked and transcoded bytes, with the CRC-32 of all before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub offset: u64,
    checksum: u32,
}

impl Mark {
    pub fn after(self, bytes: &[u8], is_checked: bool) -> Self {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.checksum);
        hasher.update(if is_checked { bytes } else { &[] });
        Self { offset: self.offset + bytes.len() as u64, checksum: hasher.finalize() }
    }
}

/// Where a chunk lies, with checksums that tell whether an input still holds it there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// A little past the header, or at the chunk's end if that comes first.
    pub(crate) head: Mark,
    pub(crate) start: Mark,
    pub(crate) end: Mark,
}

impl Span {
    /// How many bytes come before the chunk.
    pub fn start(&self) -> u64 {
        self.start.offset
    }

    /// Whether its input was too short to tell from another by its content.
    pub fn is_short(&self) -> bool {
        self.end.offset < HEAD_BYTES
    }
}

impl Chunks {
    /// Passes over all before `span`, and gives that chunk again if the input is as it was.
    ///
    /// `reopen` gives the file's own bytes from an offset on. With it, a plain file is checked only at its head
    /// and in that chunk, and what lies between is not read.
    pub fn resume(
        &mut self,
        span: &Span,
        reopen: Option<&dyn Fn(u64) -> io::Result<Source>>,
    ) -> io::Result<Option<Chunk>> {
        self.head_end = self.head_end.max(span.head.offset);
        if let (Some(reopen), Some(first)) = (reopen, self.source().plain_from)
            && span.head.offset < span.start.offset
        {
            if !self.has_head_of(span)? {
                return Ok(None);
            }
            self.replace_source(reopen(first + span.start.offset)?);
            self.begin_at(span);
        }
        self.pass_to(span.start.offset)?;
        let length = (span.end.offset - span.start.offset) as usize;
        while self.pending.len() < length && !self.has_ended {
            self.read_more()?;
        }
        let chunk = self.take(length.min(self.pending.len()));
        Ok(((chunk.span.start, chunk.span.end) == (span.start, span.end)).then_some(chunk))
    }

    /// For a source that begins where `span` does, since what came before is gone. Its head stays that of
    /// `span`.
    pub fn begin_at(&mut self, span: &Span) {
        (self.mark, self.head, self.head_end) = (span.start, span.head, 0);
    }

    /// Whether the input begins as the one that holds `span` did.
    pub fn has_head_of(&mut self, span: &Span) -> io::Result<bool> {
        self.head_end = span.head.offset;
        self.pass_to(span.head.offset)?;
        Ok(self.head == span.head)
    }

    fn pass_to(&mut self, offset: u64) -> io::Result<()> {
        while self.mark.offset < offset && !(self.has_ended && self.pending.is_empty()) {
            match (offset - self.mark.offset).min(self.pending.len() as u64) {
                0 => self.read_more()?,
                length => _ = self.take(length as usize),
            }
        }
        Ok(())
    }
}
