//! The type codes, and numbers whose code is known only at run time.

use std::ops::RangeInclusive;

use brisa_record::{Number, Value};

use crate::element::{Element, F80};

/// The type of a number in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is named as its Rust type is")]
pub enum Code {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    F80,
}

const CODES: [(Code, char, usize, &str); 11] = [
    (Code::I8, 'c', 1, "int8"),
    (Code::U8, 'C', 1, "uint8"),
    (Code::I16, 's', 2, "int16"),
    (Code::U16, 'S', 2, "uint16"),
    (Code::I32, 'i', 4, "int32"),
    (Code::U32, 'I', 4, "uint32"),
    (Code::I64, 'l', 8, "int64"),
    (Code::U64, 'L', 8, "uint64"),
    (Code::F32, 'f', 4, "float32"),
    (Code::F64, 'd', 8, "float64"),
    (Code::F80, 'g', 16, "float80"),
];

/// Evaluates one of two bodies, with `$type` naming the code's [`Element`].
macro_rules! with_element {
    ($code:expr, $type:ident => $body:expr) => {
        $crate::code::with_element!($code, $type => $body, $body)
    };
    ($code:expr, $type:ident => $integer:expr, $float:expr) => {
        match $code {
            Code::I8 => { type $type = i8; $integer }
            Code::U8 => { type $type = u8; $integer }
            Code::I16 => { type $type = i16; $integer }
            Code::U16 => { type $type = u16; $integer }
            Code::I32 => { type $type = i32; $integer }
            Code::U32 => { type $type = u32; $integer }
            Code::I64 => { type $type = i64; $integer }
            Code::U64 => { type $type = u64; $integer }
            Code::F32 => { type $type = f32; $float }
            Code::F64 => { type $type = f64; $float }
            Code::F80 => { type $type = $crate::element::F80; $float }
        }
    };
}

pub(crate) use with_element;

/// A number of any code. Unlike a record's, a float may be infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scalar {
    Missing,
    Integer(i128),
    Float(f64),
}

impl Code {
    /// The code that is one of `cCsSiIlLfdg`.
    pub fn of(letter: char) -> Option<Self> {
        CODES.iter().find(|entry| entry.1 == letter).map(|entry| entry.0)
    }

    /// Its letter.
    pub fn letter(self) -> char {
        CODES[self as usize].1
    }

    /// How many bytes a number takes.
    #[inline]
    pub const fn bytes(self) -> usize {
        CODES[self as usize].2
    }

    /// Such as `int32`.
    pub fn name(self) -> &'static str {
        CODES[self as usize].3
    }

    /// The integers that it holds beside NA, or `None` for a float.
    #[inline]
    pub(crate) fn integers(self) -> Option<RangeInclusive<i128>> {
        let unless_missing =
            |bound: i128, missing: i128, step| bound + if bound == missing { step } else { 0 };
        with_element!(self, T => {
            let [least, greatest, missing] = [T::MIN, T::MAX, T::MISSING].map(i128::from);
            Some(unless_missing(least, missing, 1)..=unless_missing(greatest, missing, -1))
        }, { let _: T; None })
    }

    #[inline]
    pub(crate) fn read(self, bytes: &[u8]) -> Scalar {
        fn present<T: Element>(bytes: &[u8], scalar: impl Fn(T) -> Scalar) -> Scalar {
            Some(T::read(bytes))
                .filter(|number| !number.is_missing())
                .map_or(Scalar::Missing, scalar)
        }
        with_element!(self, T =>
            present(bytes, |number: T| Scalar::Integer(number.into())),
            present(bytes, |number: T| Scalar::Float(number.to_f64())))
    }

    /// Appends the nearest number that it holds, cutting off a fraction for an integer. Gives false
    /// if the value was out of its range.
    #[inline]
    pub(crate) fn write(self, value: Scalar, out: &mut Vec<u8>) -> bool {
        let float = match (value, self.integers()) {
            (Scalar::Missing, _) => {
                with_element!(self, T => T::MISSING.write(out));
                return true;
            }
            (Scalar::Integer(integer), Some(range)) => {
                return self.write_integer(integer, range, out);
            }
            (Scalar::Float(float), Some(range)) => {
                return self.write_integer(float as i128, range, out);
            }
            (Scalar::Integer(integer), None) => {
                i64::try_from(integer).map_or_else(|_| integer as f64, |small| small as f64)
            }
            (Scalar::Float(float), None) => float,
        };
        match self {
            Self::F32 => (float as f32).write(out),
            Self::F64 => float.write(out),
            _ => F80(float).write(out),
        }
        self != Self::F32 || (float as f32).is_finite() == float.is_finite()
    }

    /// Appends a plainly spelled number that it can hold as it is. For all else it gives false.
    #[inline(always)]
    pub(crate) fn write_plainly(self, value: Value, out: &mut Vec<u8>) -> bool {
        fn integer<T: Element + TryFrom<i128>>(integer: i128, out: &mut Vec<u8>) -> bool {
            T::try_from(integer)
                .ok()
                .filter(|number| !number.is_missing())
                .map(|number| number.write(out))
                .is_some()
        }
        match (self, value.plain_number()) {
            (Self::F32, Some(Number::Float(float))) if (float as f32).is_finite() => {
                (float as f32).write(out)
            }
            (Self::F64, Some(Number::Float(float))) => float.write(out),
            (_, Some(Number::Integer(whole))) => {
                return with_element!(self, T => integer::<T>(whole, out), { let _: T; false });
            }
            _ => return false,
        }
        true
    }

    #[inline]
    fn write_integer(self, integer: i128, range: RangeInclusive<i128>, out: &mut Vec<u8>) -> bool {
        let nearest = integer.clamp(*range.start(), *range.end());
        with_element!(self, T => (nearest as T).write(out), T::MISSING.write(out));
        nearest == integer
    }
}
