//! The Rust types that a file's numbers and rows are read as.

use std::cmp::Ordering;

use extended::Extended;

use crate::code::Code;

/// A number of one [`Code`].
pub trait Element: Copy + PartialOrd + Send + 'static {
    /// Its code.
    const CODE: Code;
    /// NA: the signed minimum, the unsigned maximum, or NaN.
    const MISSING: Self;
    #[doc(hidden)]
    const BOUNDS: [Self; 2];

    /// From the first bytes, which need no alignment.
    fn read(bytes: &[u8]) -> Self;
    /// Appends its bytes.
    fn write(self, out: &mut Vec<u8>);
    /// Whether it is NA.
    fn is_missing(self) -> bool;
    /// The nearest `f64`.
    fn to_f64(self) -> f64;
}

macro_rules! elements {
    ($($type:ident $code:ident $missing:ident $least:ident $greatest:ident;)*) => {$(
        impl Element for $type {
            const CODE: Code = Code::$code;
            const MISSING: Self = $type::$missing;
            const BOUNDS: [Self; 2] = [$type::$least, $type::$greatest];

            #[inline(always)]
            fn read(bytes: &[u8]) -> Self {
                Self::from_ne_bytes(*bytes.first_chunk().expect("a whole number"))
            }

            #[inline(always)]
            fn write(self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_ne_bytes());
            }

            #[inline(always)]
            fn is_missing(self) -> bool {
                self == Self::MISSING || self.partial_cmp(&self).is_none()
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

elements! {
    i8 I8 MIN MIN MAX;
    u8 U8 MAX MIN MAX;
    i16 I16 MIN MIN MAX;
    u16 U16 MAX MIN MAX;
    i32 I32 MIN MIN MAX;
    u32 U32 MAX MIN MAX;
    i64 I64 MIN MIN MAX;
    u64 U64 MAX MIN MAX;
    f32 F32 NAN NEG_INFINITY INFINITY;
    f64 F64 NAN NEG_INFINITY INFINITY;
}

/// An x87 80-bit float, as the nearest `f64`. In a file it takes 16 bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct F80(pub f64);

impl PartialOrd for F80 {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.0.partial_cmp(&other.0)
    }
}

impl Element for F80 {
    const CODE: Code = Code::F80;
    const MISSING: Self = Self(f64::NAN);
    const BOUNDS: [Self; 2] = [Self(f64::NEG_INFINITY), Self(f64::INFINITY)];

    fn read(bytes: &[u8]) -> Self {
        Self(Extended::from_le_bytes(*bytes.first_chunk().expect("a whole number")).to_f64())
    }

    fn write(self, out: &mut Vec<u8>) {
        let mut bytes = Extended::from(self.0).to_le_bytes();
        // The processor takes an infinity or NaN only with its integer bit set.
        bytes[7] |= if self.0.is_finite() { 0 } else { 0x80 };
        out.extend_from_slice(&bytes);
        out.extend_from_slice(&[0; 6]);
    }

    fn is_missing(self) -> bool {
        self.0.is_nan()
    }

    fn to_f64(self) -> f64 {
        self.0
    }
}

/// What a row can be read as: an [`Element`], an `Option` of one that is `None` for NA, or arrays
/// and tuples of those. `2i4d` is `([i32; 2], [f64; 4])`.
pub trait Fields: Sized {
    /// Tells the code of each number, in order.
    fn codes(each: &mut dyn FnMut(Code));
    /// Reads it from the front of `bytes`.
    fn take(bytes: &mut &[u8]) -> Self;
}

impl<T: Element> Fields for T {
    fn codes(each: &mut dyn FnMut(Code)) {
        each(T::CODE);
    }

    #[inline(always)]
    fn take(bytes: &mut &[u8]) -> Self {
        T::read(bytes.split_off(..T::CODE.bytes()).expect("a whole row"))
    }
}

impl<T: Element> Fields for Option<T> {
    fn codes(each: &mut dyn FnMut(Code)) {
        each(T::CODE);
    }

    #[inline(always)]
    fn take(bytes: &mut &[u8]) -> Self {
        Some(T::take(bytes)).filter(|number| !number.is_missing())
    }
}

impl<T: Fields, const N: usize> Fields for [T; N] {
    fn codes(each: &mut dyn FnMut(Code)) {
        (0..N).for_each(|_| T::codes(each));
    }

    #[inline(always)]
    fn take(bytes: &mut &[u8]) -> Self {
        std::array::from_fn(|_| T::take(bytes))
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Fields, $($rest: Fields),*> Fields for ($first, $($rest),*) {
            fn codes(each: &mut dyn FnMut(Code)) {
                $first::codes(each);
                $($rest::codes(each);)*
            }

            #[inline(always)]
            fn take(bytes: &mut &[u8]) -> Self {
                ($first::take(bytes), $($rest::take(bytes)),*)
            }
        }

        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);
