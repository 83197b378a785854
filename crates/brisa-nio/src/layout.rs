//! A row's format, such as `2i4d`.

use std::ops::Range;
use std::str::FromStr;
use std::{fmt, io};

use crate::code::Code;
use crate::error::refusal;

const LONGEST_ROW: usize = 256 << 20;

/// One count and code of a format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// The type of its numbers.
    pub code: Code,
    /// Its counts: none for one number, and two for a matrix.
    pub dimensions: Vec<usize>,
    /// Where it lies in a row.
    pub bytes: Range<usize>,
}

impl Column {
    /// How many numbers it has in a row.
    pub fn width(&self) -> usize {
        self.bytes.len() / self.code.bytes()
    }
}

/// The columns of a row. They have no padding between them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    columns: Vec<Column>,
}

impl Layout {
    /// The columns. There is at least one.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The size of a row.
    pub fn row_bytes(&self) -> usize {
        self.columns.last().map_or(0, |column| column.bytes.end)
    }

    /// Reads a format from the start of `text`, up to punctuation other than `_` and `,`.
    pub(crate) fn split_from(text: &str) -> io::Result<(Self, &str)> {
        let is_part = |c: char| c.is_alphanumeric() || c == '_' || c == ',';
        let (format, rest) = text.split_at(text.find(|c| !is_part(c)).unwrap_or(text.len()));
        let refuse =
            |cause: &str| refusal(format_args!("`{format:.40}` is not an NIO format: {cause}"));
        let mut layout = Self { columns: Vec::new() };
        for part in format.replace('_', "").split_inclusive(char::is_alphabetic) {
            let letter = part.chars().next_back().filter(|c| c.is_alphabetic());
            let code = letter
                .and_then(Code::of)
                .ok_or_else(|| refuse("each column ends in one of cCsSiIlLfdg"))?;
            let counts = part[..part.len() - 1]
                .split_terminator(',')
                .map(|count| count.parse().ok().filter(|&count| count > 0));
            let mut dimensions: Vec<usize> = counts
                .collect::<Option<_>>()
                .ok_or_else(|| refuse("a count is a number from 1"))?;
            let start = layout.row_bytes();
            let bytes =
                dimensions.iter().try_fold(code.bytes(), |bytes, &count| bytes.checked_mul(count));
            let bytes = bytes
                .filter(|&bytes| bytes <= LONGEST_ROW - start)
                .ok_or_else(|| refuse("a row holds at most 256 MiB"))?;
            dimensions.truncate(if dimensions == [1] { 0 } else { dimensions.len() });
            layout.columns.push(Column { code, dimensions, bytes: start..start + bytes });
        }
        if layout.columns.is_empty() { Err(refuse("it has no column")) } else { Ok((layout, rest)) }
    }
}

impl FromStr for Layout {
    type Err = io::Error;

    fn from_str(format: &str) -> io::Result<Self> {
        match Self::split_from(format)? {
            (layout, "") => Ok(layout),
            _ => Err(refusal(format_args!("`{format:.40}` is not an NIO format"))),
        }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = Vec::from_iter(self.dimensions.iter().map(usize::to_string));
        write!(f, "{}{}", counts.join(","), self.code.letter())
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.columns.iter().try_for_each(|column| column.fmt(f))
    }
}
