//! Writes CSV cells.

use super::DELIMITERS;
use crate::digits::Digits;
use crate::search::has_any;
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
        let start = out.len();
        let special = [self.delimiter, b'"', b'\n', b'\r'];
        let needs_quotes = |text: &str| {
            has_any(text.as_bytes(), special, 0)
                || (N > 0 && has_any(text.as_bytes(), also_quoted, 0))
        };
        for value in values {
            match value.plain_cell() {
                Some(text) if !(needs_quotes(text) || may_be_formula(text)) => {
                    out.extend_from_slice(text.as_bytes())
                }
                _ => {
                    let text = value.to_text();
                    self.unusual(&text, needs_quotes(&text), out);
                }
            }
            out.push(self.delimiter);
        }
        out.truncate(start.max(out.len().saturating_sub(1)));
        // A row of one empty cell is not a blank line.
        out.extend_from_slice(if out.len() == start { b"\"\"\n" } else { b"\n" });
    }

    fn unusual(&mut self, text: &str, is_quoted: bool, out: &mut Vec<u8>) {
        let is_formula = self.escape_formulas && is_formula(text);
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

#[inline(always)]
fn may_be_formula(text: &str) -> bool {
    match text.as_bytes() {
        [b'-', unsigned @ ..] => Digits::read(unsigned).is_none(),
        [first, ..] => matches!(first, 0..=b' ' | b'=' | b'@' | b'+'),
        [] => false,
    }
}

/// Spreadsheets may pass over leading white space before they look.
fn is_formula(text: &str) -> bool {
    match text.trim_ascii_start().as_bytes() {
        [b'=' | b'@', _, ..] => true,
        [b'+' | b'-', _, ..] => {
            Value::cell(text, Decimal::Either).number().is_err_and(|other| !other.is_ambiguous())
        }
        _ => false,
    }
}
