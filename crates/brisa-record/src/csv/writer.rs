//! Writes CSV cells.

use super::DELIMITERS;
use crate::spelling::Decimal;
use crate::value::Value;

/// Writes rows of cells, quoted where they need to be.
pub struct CellWriter {
    delimiter: u8,
    escape_formulas: bool,
    escaped: u64,
}

impl CellWriter {
    /// With `escape_formulas`, text that a spreadsheet would run gets a leading `'`.
    pub fn new(delimiter: u8, escape_formulas: bool) -> Self {
        Self { delimiter, escape_formulas, escaped: 0 }
    }

    /// How many cells got a `'` since the last call.
    pub fn take_escaped(&mut self) -> u64 {
        std::mem::take(&mut self.escaped)
    }

    /// Appends a header, or a row of one column. A reader goes by these to find the delimiter, so
    /// any likely one is quoted.
    pub fn guarded_row<'a>(
        &mut self,
        values: impl IntoIterator<Item = Value<'a>>,
        out: &mut Vec<u8>,
    ) {
        self.write(values, DELIMITERS, out);
    }

    /// Appends a row. Missing values are empty cells, and lists and objects are their JSON.
    #[inline]
    pub fn row<'a>(&mut self, values: impl IntoIterator<Item = Value<'a>>, out: &mut Vec<u8>) {
        self.write(values, [], out);
    }

    #[inline]
    fn write<'a, const N: usize>(
        &mut self,
        values: impl IntoIterator<Item = Value<'a>>,
        also_quoted: [u8; N],
        out: &mut Vec<u8>,
    ) {
        let (start, delimiter) = (out.len(), self.delimiter);
        let is_special = |byte: u8| {
            (byte == delimiter)
                | (byte == b'"')
                | (byte == b'\n')
                | (byte == b'\r')
                | also_quoted.contains(&byte)
        };
        for value in values {
            let text = if value.is_null() { "".into() } else { value.to_text() };
            let is_formula = self.escape_formulas && is_formula(&text);
            // Without an early exit, the test is vectorized.
            if is_formula || text.bytes().fold(false, |any, byte| any | is_special(byte)) {
                self.unusual(&text, is_formula, text.bytes().any(is_special), out);
            } else {
                out.extend_from_slice(text.as_bytes());
            }
            out.push(delimiter);
        }
        out.truncate(start.max(out.len().saturating_sub(1)));
        // A row of one empty cell is not a blank line.
        out.extend_from_slice(if out.len() == start { b"\"\"\n" } else { b"\n" });
    }

    fn unusual(&mut self, text: &str, is_formula: bool, is_quoted: bool, out: &mut Vec<u8>) {
        self.escaped += u64::from(is_formula);
        out.extend(is_quoted.then_some(b'"'));
        out.extend(is_formula.then_some(b'\''));
        for piece in text.split_inclusive('"') {
            out.extend_from_slice(piece.as_bytes());
            out.extend(piece.ends_with('"').then_some(b'"'));
        }
        out.extend(is_quoted.then_some(b'"'));
    }
}

/// Spreadsheets may pass over leading white space before they look.
#[inline]
fn is_formula(text: &str) -> bool {
    match text.trim_ascii_start().as_bytes() {
        [b'=' | b'@', _, ..] => true,
        [b'+' | b'-', _, ..] => {
            Value::cell(text, Decimal::Either).number().is_err_and(|other| !other.is_ambiguous())
        }
        _ => false,
    }
}
