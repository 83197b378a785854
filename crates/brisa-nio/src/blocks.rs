//! An input's whole rows, a block at a time, in memory that does not grow with the input.

use std::fs::File;
use std::io;
use std::sync::Arc;

use brisa_input::{Source, is_standard_stream};

use crate::name::Name;

/// Each block wakes a thread, which for less than this costs as much as reading it.
const BLOCK_BYTES: usize = 2 << 20;

/// The blocks of one input.
pub(crate) struct Blocks {
    input: Input,
    row_bytes: usize,
}

enum Input {
    /// The bytes that are left of it.
    File(Arc<File>, std::ops::Range<u64>),
    /// With the start of a row that has been read.
    Stream(Source, Vec<u8>),
}

/// Whole rows. Those of a plain file are read only when they are asked for, by the thread that asks.
pub(crate) struct Block {
    content: Content,
    rows: usize,
}

enum Content {
    Unread(Arc<File>, u64, usize),
    Read(Vec<u8>),
}

impl Block {
    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Its bytes, which may be put in `buffer`.
    pub fn bytes<'a>(&'a self, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        match &self.content {
            Content::Read(bytes) => Ok(bytes),
            Content::Unread(file, offset, length) => {
                buffer.resize(*length, 0);
                read_at(file, buffer, *offset)?;
                Ok(buffer)
            }
        }
    }
}

#[cfg(unix)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let count = std::os::windows::fs::FileExt::seek_read(file, buffer, offset)?;
    if count == buffer.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

impl Blocks {
    /// A name that ends in `.gz` is unpacked.
    pub fn open(name: &Name) -> io::Result<Self> {
        let input = if name.is_gzipped() {
            Input::Stream(Source::open(&name.path)?.gunzip(), Vec::new())
        } else if is_standard_stream(&name.path) || !name.path.is_file() {
            Input::Stream(Source::open(&name.path)?, Vec::new())
        } else {
            let file = File::open(&name.path)?;
            let length = file.metadata()?.len();
            Input::File(Arc::new(file), 0..length)
        };
        Ok(Self { input, row_bytes: name.layout.row_bytes() })
    }

    /// How many rows of so many bytes make a good block.
    pub fn rows_for(row_bytes: usize) -> usize {
        (BLOCK_BYTES / row_bytes).max(1)
    }

    /// Up to `most` rows. It waits for `least`, unless the input ends first.
    pub fn next_rows(&mut self, least: usize, most: usize) -> io::Result<Option<Block>> {
        let row_bytes = self.row_bytes;
        let (content, rows) = match &mut self.input {
            Input::File(file, left) => {
                let rows = ((left.end - left.start) / row_bytes as u64).min(most as u64) as usize;
                let content = Content::Unread(file.clone(), left.start, rows * row_bytes);
                left.start += (rows * row_bytes) as u64;
                (content, rows)
            }
            Input::Stream(source, pending) => {
                while pending.len() < least * row_bytes {
                    let room = most * row_bytes - pending.len();
                    if source.append_to(pending, room)? == 0 {
                        break;
                    }
                }
                let rows = pending.len() / row_bytes;
                let rest = pending.split_off(rows * row_bytes);
                (Content::Read(std::mem::replace(pending, rest)), rows)
            }
        };
        Ok((rows > 0).then_some(Block { content, rows }))
    }

    /// The next rows that are at hand.
    pub fn next_block(&mut self) -> io::Result<Option<Block>> {
        self.next_rows(1, Self::rows_for(self.row_bytes))
    }

    /// Passes over all but the last `rows`, if that takes no reading.
    pub fn hasten_to_last(&mut self, rows: u64) {
        if let Input::File(_, left) = &mut self.input {
            let row_bytes = self.row_bytes as u64;
            left.start += ((left.end - left.start) / row_bytes).saturating_sub(rows) * row_bytes;
        }
    }

    /// What is wrong with the end of the input, as far as that is known yet.
    pub fn partial_row(&self) -> Option<String> {
        let bytes = match &self.input {
            Input::File(_, left) => (left.end % self.row_bytes as u64) as usize,
            Input::Stream(_, pending) => pending.len(),
        };
        partial_row(bytes, self.row_bytes)
    }
}

/// What is wrong with an input that has so many bytes after its last whole row.
pub fn partial_row(bytes: usize, row_bytes: usize) -> Option<String> {
    (bytes > 0).then(|| format!("the last row is partial, with {bytes} of its {row_bytes} bytes"))
}
