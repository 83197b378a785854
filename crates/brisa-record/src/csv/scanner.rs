//! Finds the rows and cells of CSV, without copying them.
//!
//! It is RFC 4180, with three rules for what that forbids. A quote opens a cell only at the cell's
//! start. CR, LF and CRLF each end a line. A quote that is not closed properly spoils only the row
//! up to the end of the line where it opened, and the next line is read as a row.

use std::fmt;
use std::ops::Range;

use wide::u8x16;

use super::Dialect;

/// No line or row may be longer than this many bytes.
pub const LONGEST_ROW: usize = 16 << 20;

const WINDOW: usize = 64;

/// What is wrong with a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A quote opens a cell, and none closes it at a delimiter or the end of a line.
    Quote,
    /// The row has too few or too many cells.
    Width {
        /// How many it has.
        cells: usize,
        /// How many it should have.
        columns: usize,
    },
    /// It holds bytes that are not text.
    Encoding,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Quote => f.write_str(
                "a quote opens a cell and does not close it; if quotes are plain text in this file, set `quotes = false`",
            ),
            Self::Width { cells: 1, columns } => write!(f, "it has 1 cell, and should have {columns}"),
            Self::Width { cells, columns } => write!(f, "it has {cells} cells, and should have {columns}"),
            Self::Encoding => f.write_str("not valid text; set `encoding` to the file's, such as \"windows-1252\""),
        }
    }
}

/// A row that a [`Scanner`] has found.
#[derive(Clone, Debug)]
pub struct CsvRow {
    /// Its bytes, without the line end.
    pub range: Range<usize>,
    /// How many lines come before it.
    pub line: u32,
    /// What is wrong with it.
    pub fault: Option<Fault>,
}

/// Goes through text that begins at the start of a row.
pub struct Scanner<'a> {
    bytes: &'a [u8],
    dialect: Dialect,
    /// Where the next row starts.
    next: usize,
    lines: u32,
}

/// How the scan of a row ended.
struct Ending {
    /// Where its line end is, or the end of the text.
    at: usize,
    /// The line ends within its quotes.
    inner_lines: u32,
    fault: Option<Fault>,
    /// Whether more text could change the outcome.
    is_open: bool,
}

impl<'a> Scanner<'a> {
    /// `bytes` is shorter than 4 GiB.
    pub fn new(bytes: &'a [u8], dialect: Dialect) -> Self {
        Self { bytes, dialect, next: 0, lines: 0 }
    }

    /// Where the next row starts.
    pub fn position(&self) -> usize {
        self.next
    }

    /// How many lines the rows so far have had.
    pub fn lines(&self) -> u32 {
        self.lines
    }

    /// The next row, taking the text as complete. It appends to `marks` where each cell starts, and
    /// then where one more would.
    #[inline(always)]
    pub fn next_row(&mut self, marks: &mut Vec<u32>) -> Option<CsvRow> {
        if self.next >= self.bytes.len() {
            return None;
        }
        marks.push(self.next as u32);
        let ending = self.scan(|base, mut delimiters| {
            while delimiters != 0 {
                marks.push(base as u32 + delimiters.trailing_zeros() + 1);
                delimiters &= delimiters - 1;
            }
        });
        marks.push(ending.at as u32 + 1);
        let row = CsvRow { range: self.next..ending.at, line: self.lines, fault: ending.fault };
        self.pass(&ending);
        Some(row)
    }

    /// Passes over the next row, if there is one. Unless the text `is_all` that there will be, it
    /// stops before a row that further text could change.
    pub fn skip_whole_row(&mut self, is_all: bool) -> bool {
        let ending = self.scan(|_, _| {});
        let is_whole = self.next < self.bytes.len() && (is_all || !ending.is_open);
        if is_whole {
            self.pass(&ending);
        }
        is_whole
    }

    #[inline]
    fn pass(&mut self, ending: &Ending) {
        let line_end = if self.bytes[ending.at..].starts_with(b"\r\n") { 2 } else { 1 };
        self.next = (ending.at + line_end).min(self.bytes.len());
        self.lines += 1 + ending.inner_lines;
    }

    /// `delimiters` gets a position, and a bit for each delimiter from there on.
    #[inline(always)]
    fn scan(&self, mut delimiters: impl FnMut(usize, u64)) -> Ending {
        let (mut base, mut inner_lines) = (self.next, 0);
        while base < self.bytes.len() {
            let (cells, stops) = self.window(base);
            delimiters(base, cells & stops.wrapping_sub(1) & !stops);
            if stops == 0 {
                base += WINDOW;
                continue;
            }
            let at = base + stops.trailing_zeros() as usize;
            if self.bytes[at] != b'"' {
                return Ending { at, inner_lines, fault: None, is_open: false };
            }
            base = at + 1;
            if self.opens_cell(at) {
                match self.close_quote(at) {
                    Ok((end, lines)) => (base, inner_lines) = (end, inner_lines + lines),
                    Err(is_open) => return self.spoiled(at, inner_lines, is_open),
                }
            }
        }
        Ending { at: self.bytes.len(), inner_lines, fault: None, is_open: true }
    }

    #[cold]
    fn spoiled(&self, quote: usize, inner_lines: u32, is_open: bool) -> Ending {
        let end = memchr::memchr2(b'\n', b'\r', &self.bytes[quote..]);
        let at = end.map_or(self.bytes.len(), |end| quote + end);
        Ending { at, inner_lines, fault: Some(Fault::Quote), is_open: is_open || end.is_none() }
    }

    /// A bit for each delimiter from `base` on, and one for each quote, CR and LF.
    #[inline(always)]
    fn window(&self, base: usize) -> (u64, u64) {
        let (rest, mut padded) = (&self.bytes[base..], None);
        let window: &[u8; WINDOW] = rest.first_chunk().unwrap_or_else(|| {
            let padded = padded.insert([0xff; WINDOW]);
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        let (mut cells, mut stops) = (0, 0);
        for (index, part) in window.as_chunks().0.iter().enumerate() {
            let is = |byte| u8x16::from_array(*part).simd_eq(u8x16::splat(byte));
            cells |= u64::from(is(self.dialect.delimiter).to_bitmask()) << (16 * index);
            stops |= u64::from((is(b'"') | is(b'\n') | is(b'\r')).to_bitmask()) << (16 * index);
        }
        (cells, stops)
    }

    #[inline]
    fn opens_cell(&self, quote: usize) -> bool {
        let mut before = self.bytes[self.next..quote].iter().rev();
        let previous = before.find(|&&byte| !(self.dialect.padded && byte == b' '));
        self.dialect.quotes && previous.is_none_or(|&byte| byte == self.dialect.delimiter)
    }

    /// Where the cell that this quote opens ends, and the line ends within it. The error tells
    /// whether more text could close it.
    #[inline]
    fn close_quote(&self, quote: usize) -> Result<(usize, u32), bool> {
        let (mut base, mut lines) = (quote + 1, 0);
        let limit = quote + LONGEST_ROW;
        while base < self.bytes.len().min(limit) {
            let (_, stops) = self.window(base);
            let at = base + stops.trailing_zeros() as usize;
            base = at + 1;
            match self.bytes.get(at..).unwrap_or_default() {
                _ if stops == 0 => base = at,
                [b'"', b'"', ..] => base += 1,
                [b'"', rest @ ..] => {
                    let is_end = |byte: u8| [self.dialect.delimiter, b'\n', b'\r'].contains(&byte);
                    let end = rest.iter().position(|&byte| byte != b' ' || is_end(byte));
                    return match end {
                        Some(end) if !is_end(rest[end]) => Err(false),
                        end => Ok((base + end.unwrap_or(rest.len()), lines)),
                    };
                }
                [b'\r', b'\n', ..] => {}
                _ => lines += 1,
            }
        }
        Err(self.bytes.len() < limit + WINDOW)
    }
}
