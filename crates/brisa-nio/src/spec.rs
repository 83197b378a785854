//! Print formats, such as `%.3f`, `%#x` and `@names.Dn%s`.

use std::io::{self, Write};
use std::path::PathBuf;

use crate::code::{Code, Scalar};
use crate::error::refusal;
use crate::float::{write_fixed, write_general, write_scientific};

const WIDEST: usize = 1000;

/// `[@repository]%[[fill]align][sign][#][0][width][.precision][type]`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spec {
    pub repository: Option<PathBuf>,
    fill: Option<u8>,
    align: Option<u8>,
    /// What a number that is not negative begins with.
    plus: Option<u8>,
    has_prefix: bool,
    pads_with_zeros: bool,
    width: usize,
    precision: Option<usize>,
    pub kind: u8,
}

impl Spec {
    pub fn default_for(code: Code) -> Self {
        let (kind, precision) = match code {
            Code::U8 => (b'c', None),
            Code::F32 => (b'g', Some(7)),
            Code::F64 => (b'g', Some(16)),
            Code::F80 => (b'g', Some(19)),
            _ => (b'd', None),
        };
        Self { kind, precision, ..Self::default() }
    }

    /// One for each column, in order.
    pub fn parse_each(suffix: &str) -> io::Result<Vec<Self>> {
        let (mut specs, mut rest) = (Vec::new(), suffix);
        while !rest.is_empty() {
            let spec = Self::take(&mut rest);
            specs.push(spec.ok_or_else(|| {
                refusal(format_args!(
                    "`{suffix}` is not a print format such as %.3f, %x or @names.Dn%s"
                ))
            })?);
        }
        Ok(specs)
    }

    fn take(text: &mut &str) -> Option<Self> {
        let (before, after) = text.split_once('%')?;
        let mut spec = Self::default();
        if !before.is_empty() {
            spec.repository = Some(before.strip_prefix('@')?.into());
        }
        let mut rest = after.as_bytes();
        if let [fill @ ..0x80, b'<' | b'^' | b'>', ..] = rest {
            (spec.fill, rest) = (Some(*fill), &rest[1..]);
        }
        let mut one_of = |choices: &[u8]| {
            rest.first()
                .filter(|byte| choices.contains(byte))
                .and_then(|_| rest.split_off_first().copied())
        };
        spec.align = one_of(b"<^>");
        spec.plus = one_of(b"+- ").filter(|&sign| sign != b'-');
        spec.has_prefix = one_of(b"#").is_some();
        spec.pads_with_zeros = one_of(b"0").is_some();
        for is_precision in [false, true] {
            if is_precision && one_of(b".").is_none() {
                break;
            }
            let mut digits = std::iter::from_fn(|| one_of(b"0123456789"));
            let number = digits.try_fold(0, |number, digit| {
                Some(number * 10 + usize::from(digit - b'0')).filter(|&number| number <= WIDEST)
            })?;
            if is_precision { spec.precision = Some(number) } else { spec.width = number }
        }
        spec.kind = one_of(b"cbdoxXeEfFgGs").unwrap_or(b'd');
        *text = &after[after.len() - rest.len()..];
        Some(spec)
    }

    /// An integer's NA is left to the caller, and a float's is `nan`.
    #[inline]
    pub fn write_number(&self, number: Scalar, out: &mut Vec<u8>) {
        let start = out.len();
        let float = match number {
            Scalar::Integer(integer) if !matches!(self.kind | 0x20, b'e' | b'f' | b'g') => {
                out.extend(if integer < 0 { Some(b'-') } else { self.plus });
                return self.write_integer(integer.unsigned_abs() as u64, start, out);
            }
            Scalar::Integer(integer) => integer as f64,
            Scalar::Float(float) => float,
            Scalar::Missing => f64::NAN,
        };
        out.extend(if float.is_sign_negative() && !float.is_nan() {
            Some(b'-')
        } else {
            self.plus
        });
        let digits = out.len();
        match self.kind | 0x20 {
            _ if float.is_nan() => out.extend_from_slice(b"nan"),
            _ if float.is_infinite() => out.extend_from_slice(b"inf"),
            b'e' => write_scientific(float.abs(), self.precision.unwrap_or(6), out),
            b'f' => write_fixed(float.abs(), self.precision.unwrap_or(6), out),
            _ => write_general(float.abs(), self.precision, out),
        }
        if self.kind.is_ascii_uppercase() {
            out[digits..].make_ascii_uppercase();
        }
        self.pad_number(start, digits, out);
    }

    #[inline]
    fn write_integer(&self, magnitude: u64, start: usize, out: &mut Vec<u8>) {
        if self.has_prefix && b"boxX".contains(&self.kind) {
            out.extend_from_slice(&[b'0', self.kind | 0x20]);
        }
        let digits = out.len();
        let _ = match self.kind {
            b'b' => write!(out, "{magnitude:b}"),
            b'o' => write!(out, "{magnitude:o}"),
            b'x' => write!(out, "{magnitude:x}"),
            b'X' => write!(out, "{magnitude:X}"),
            _ => out.write_all(itoa::Buffer::new().format(magnitude).as_bytes()),
        };
        self.pad_number(start, digits, out);
    }

    #[inline]
    fn pad_number(&self, start: usize, digits: usize, out: &mut Vec<u8>) {
        let short = self.width.saturating_sub(out.len() - start);
        if short > 0 && self.pads_with_zeros {
            out.splice(digits..digits, std::iter::repeat_n(b'0', short));
        } else if short > 0 {
            self.pad(start, short, b'>', out);
        }
    }

    /// A precision cuts it to so many characters.
    #[inline]
    pub fn write_text(&self, text: &[u8], out: &mut Vec<u8>) {
        let starts = || (0..text.len()).filter(|&at| text[at] & 0xc0 != 0x80);
        let end = self.precision.and_then(|most| starts().nth(most)).unwrap_or(text.len());
        let start = out.len();
        out.extend_from_slice(&text[..end]);
        if self.width > 0 {
            self.pad(
                start,
                self.width.saturating_sub(starts().take_while(|&at| at < end).count()),
                b'<',
                out,
            );
        }
    }

    fn pad(&self, start: usize, short: usize, default: u8, out: &mut Vec<u8>) {
        let before = match self.align.unwrap_or(default) {
            b'<' => 0,
            b'^' => short / 2,
            _ => short,
        };
        let fill = self.fill.unwrap_or(b' ');
        out.splice(start..start, std::iter::repeat_n(fill, before));
        out.resize(out.len() + short - before, fill);
    }
}
