//! The types of number that a ring can hold, and their bytes.

use std::fmt::Debug;

use super::Marker;

/// What a ring holds at one index. A number or a marker converts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot<C> {
    /// Nothing.
    Empty,
    /// A number.
    Number(C),
    /// A word in place of one.
    Marker(Marker),
}

impl<C> Slot<C> {
    /// The number, if it is one.
    pub fn number(self) -> Option<C> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }
}

impl<C: Cell> From<C> for Slot<C> {
    fn from(number: C) -> Self {
        Self::Number(number)
    }
}

impl<C: Cell> From<Marker> for Slot<C> {
    fn from(marker: Marker) -> Self {
        Self::Marker(marker)
    }
}

/// A type of number for a [`Ring`](crate::Ring).
///
/// | type | bytes a slot | holds |
/// |---|---|---|
/// | `u16`, `u32`, `u64` | 2, 4, 8 | up to 2¹² − 1, 2²⁸ − 1, 2⁶⁰ − 1 |
/// | `i64` | 9 | every value |
/// | `f64` | 9 | every finite value |
pub trait Cell: Packing {}

impl<C: Packing> Cell for C {}

/// A sum of samples: an `i128`, or an `f64` in the first half, with the low byte first.
pub type Sum = [u8; 16];

/// The tags between these two are markers. Zeroed memory is empty.
const EMPTY: u8 = 0;
const NUMBER: u8 = 15;

/// It is out of reach of other crates, which seals [`Cell`].
pub trait Packing: Copy + Debug + Default + PartialOrd + 'static {
    /// Bytes in the same order on every machine.
    type Raw: bytemuck::Pod + PartialEq;
    /// Names the type in a saved ring.
    const CODE: u8;

    fn join(tag: u8, number: Self) -> Self::Raw;
    fn split(raw: Self::Raw) -> (u8, Self);
    fn fits(self) -> bool;
    fn plus(self, other: Self) -> Option<Self>;
    /// The sum with this sample, and the average of its `count` samples.
    fn sample(self, sum: Sum, count: u64) -> Option<(Sum, Self)>;

    #[inline(always)]
    fn pack(slot: Slot<Self>) -> Self::Raw {
        match slot {
            Slot::Empty => Self::join(EMPTY, Self::default()),
            Slot::Number(number) => Self::join(NUMBER, number),
            Slot::Marker(Marker(index)) => Self::join(index + 1, Self::default()),
        }
    }

    #[inline(always)]
    fn unpack(raw: Self::Raw) -> Slot<Self> {
        match Self::split(raw) {
            (NUMBER, number) => Slot::Number(number),
            (EMPTY, _) => Slot::Empty,
            (tag, _) => Slot::Marker(Marker(tag - 1)),
        }
    }
}

/// Halves round up.
#[inline(always)]
fn sample_integer<C: Into<i128> + TryFrom<i128>>(
    sample: C,
    sum: Sum,
    count: u64,
) -> Option<(Sum, C)> {
    let sum = i128::from_le_bytes(sum).checked_add(sample.into())?;
    let raised = sum.checked_add((count / 2).into())?;
    // Dividing 128 bits is a call, and 64 an instruction.
    let average = match u64::try_from(raised) {
        Ok(small) => small.checked_div(count)?.into(),
        Err(_) => raised.checked_div_euclid(count.into())?,
    };
    Some((sum.to_le_bytes(), average.try_into().ok()?))
}

macro_rules! packed {
    ($($type:ty),*) => {$(
        impl Packing for $type {
            type Raw = [u8; size_of::<$type>()];
            const CODE: u8 = size_of::<Self>() as u8;

            #[inline(always)]
            fn join(tag: u8, number: Self) -> Self::Raw {
                (Self::from(tag) << (Self::BITS - 4) | number).to_le_bytes()
            }

            #[inline(always)]
            fn split(raw: Self::Raw) -> (u8, Self) {
                let bits = Self::from_le_bytes(raw);
                ((bits >> (Self::BITS - 4)) as u8, bits & Self::MAX >> 4)
            }

            #[inline(always)]
            fn fits(self) -> bool {
                self <= Self::MAX >> 4
            }

            #[inline(always)]
            fn plus(self, other: Self) -> Option<Self> {
                self.checked_add(other)
            }

            #[inline(always)]
            fn sample(self, sum: Sum, count: u64) -> Option<(Sum, Self)> {
                sample_integer(self, sum, count)
            }
        }
    )*};
}

packed!(u16, u32, u64);

macro_rules! tagged {
    ($code:literal) => {
        type Raw = [u8; 9];
        const CODE: u8 = $code;

        #[inline(always)]
        fn join(tag: u8, number: Self) -> Self::Raw {
            let mut raw = [tag; 9];
            raw[..8].copy_from_slice(&number.to_le_bytes());
            raw
        }

        #[inline(always)]
        fn split([number @ .., tag]: Self::Raw) -> (u8, Self) {
            (tag, Self::from_le_bytes(number))
        }
    };
}

impl Packing for i64 {
    tagged!(b'i');

    #[inline(always)]
    fn fits(self) -> bool {
        true
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    #[inline(always)]
    fn sample(self, sum: Sum, count: u64) -> Option<(Sum, Self)> {
        sample_integer(self, sum, count)
    }
}

impl Packing for f64 {
    tagged!(b'f');

    #[inline(always)]
    fn fits(self) -> bool {
        self.is_finite()
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Option<Self> {
        Some(self + other)
    }

    #[inline(always)]
    fn sample(self, sum: Sum, count: u64) -> Option<(Sum, Self)> {
        let sum = Self::from_bits(u128::from_le_bytes(sum) as u64) + self;
        Some((u128::from(sum.to_bits()).to_le_bytes(), sum / count as Self))
    }
}
