//! The ways that a cell spells a number: decimal commas, and marks between thousands.

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use crate::digits::Digits;

/// What is known of a file's decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
// It sets the size of a value's kind. A byte that is stored and then moved as a word stalls the core.
#[repr(usize)]
pub enum Decimal {
    /// It is the point, so `1,234` is over a thousand.
    Point,
    /// It is the comma, so `1.234` is over a thousand.
    Comma,
    /// It is not stated, and no comma is taken for it: commas part the cells, or points have been seen.
    NoComma,
    /// It is not stated. `2.5` and `2,5` are numbers, and `1,234` is ambiguous.
    Either,
    /// It is not stated, but decimal commas have been seen, so `1.234` is ambiguous too.
    LikelyComma,
}

pub(crate) enum Spelling {
    /// If it is a number at all, Rust reads it as it is.
    Plain,
    /// With a decimal point, and no mark between thousands.
    Respelled(CompactString),
    Ambiguous,
    NoNumber,
}

impl Decimal {
    /// Whether a number that Rust can read means what Rust reads.
    #[inline]
    pub(crate) fn trusts_points(self) -> bool {
        !matches!(self, Self::Comma | Self::LikelyComma)
    }

    pub(crate) fn spelling(self, text: &str) -> Spelling {
        if !text.contains(',') && (self.trusts_points() || !text.contains('.')) {
            return Spelling::Plain;
        }
        match (self, respell(text, ',', '.'), respell(text, '.', ',')) {
            (Self::Point, Some(number), _) | (Self::Comma, _, Some(number)) => {
                Spelling::Respelled(number)
            }
            (Self::Point | Self::Comma, ..) | (_, None, None) => Spelling::NoNumber,
            (_, Some(_), Some(_)) | (Self::NoComma, None, Some(_)) => Spelling::Ambiguous,
            (_, Some(number), None) | (_, None, Some(number)) => Spelling::Respelled(number),
        }
    }

    /// The JSON number that output has in place of this cell, if its spelling is not JSON's.
    pub(crate) fn for_output(self, text: &str) -> Option<CompactString> {
        let Spelling::Respelled(number) = self.spelling(text) else { return None };
        let count = |mark| text.bytes().filter(|&byte| byte == mark).count();
        let applies = match self {
            Self::Point => true,
            // An IP address has three points.
            Self::Comma => count(b',') == 1 || count(b'.') < 3,
            _ => number == text || (count(b',') == 1 && text.rfind(',') > text.rfind('.')),
        };
        (applies && is_json_number(&number)).then_some(number)
    }

    /// What these cells of a file that is not parted by commas tell about it.
    pub fn infer<'a>(cells: impl IntoIterator<Item = &'a str>) -> Self {
        let (mut commas, mut points) = (0, 0);
        for cell in cells {
            match (respell(cell, ',', '.'), respell(cell, '.', ',')) {
                (Some(_), None) => points += 1,
                (None, Some(_)) if cell.contains(',') => commas += 1,
                _ => {}
            }
        }
        match points {
            _ if commas > points => Self::LikelyComma,
            0 => Self::Either,
            _ => Self::NoComma,
        }
    }
}

fn are_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The plain form of a number with `group` between thousands and `mark` before the fraction.
fn respell(text: &str, group: char, mark: char) -> Option<CompactString> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) =
        unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_at(mantissa.find(mark).unwrap_or(mantissa.len()));
    let mut groups = whole.split(group);
    let first = groups.next()?;
    let is_valid = are_digits(first)
        && (first == whole || (first.len() <= 3 && !first.starts_with('0') && exponent.is_empty()))
        && groups.all(|group| group.len() == 3 && are_digits(group))
        && fraction.get(1..).is_none_or(are_digits)
        && exponent.get(1..).is_none_or(|power| power.parse::<i16>().is_ok());
    let plain = text.chars().filter(|&c| c != group).map(|c| if c == mark { '.' } else { c });
    is_valid.then(|| plain.collect())
}

#[inline(always)]
pub(crate) fn is_json_number(text: &str) -> bool {
    let unsigned = &text.as_bytes()[usize::from(text.starts_with('-'))..];
    match unsigned {
        [b'0', b'0'..=b'9', ..] | [.., b'.'] => false,
        [b'0'..=b'9', ..] => Digits::read(unsigned).is_some() || is_long_json_number(text),
        _ => false,
    }
}

fn is_long_json_number(text: &str) -> bool {
    fn after_digits(bytes: &[u8]) -> Option<&[u8]> {
        let count = bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(&bytes[count..])
    }
    let rest = match text.strip_prefix('-').unwrap_or(text).as_bytes() {
        [b'0', rest @ ..] => Some(rest),
        unsigned => after_digits(unsigned),
    };
    let rest = match rest {
        Some([b'.', fraction @ ..]) => after_digits(fraction),
        rest => rest,
    };
    match rest {
        // An id such as `12e4567` is no number that a reader of JSON could hold.
        Some([b'e' | b'E', ..]) => text.parse().is_ok_and(f64::is_finite),
        rest => rest.is_some_and(<[u8]>::is_empty),
    }
}
