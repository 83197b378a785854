//! What is kept for one aggregate. Those of any records merge in any order, and a merge cannot fail.

use std::cmp::Ordering;

use brisa_record::{Number, OwnedValue, Value};
use brisa_runtime::{Origin, Time};
use brisa_state::{Merge, Strength};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use twofloat::TwoFloat;

use super::sketch::Sketch;

/// One accumulator for each column of the [`Aggregates`](super::Aggregates). A few take no allocation.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Summary(pub(super) SmallVec<[Accumulator; 3]>);

impl Merge for Summary {
    #[inline(always)]
    fn merge(&mut self, other: &Self) {
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            own.merge(other);
        }
    }
}

/// Three words, since every group has several.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Accumulator {
    Empty,
    Count(u64),
    IntegerSum(Wide),
    /// With twice a float's digits, the order of adding does not show in the result.
    FloatSum(TwoFloat),
    Min(Narrow),
    Max(Narrow),
    Large(Box<Large>),
}

/// An `i128` without its alignment.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[repr(Rust, packed(8))]
pub(super) struct Wide(pub i128);

/// A [`Number`] in half the space.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Narrow {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

/// A value, with its place in time.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Timed {
    pub at: (Time, Origin),
    pub value: OwnedValue,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Large {
    First(Timed),
    Last(Timed),
    Marker(Strength, Timed),
    /// `squares` are those of the distances from the mean.
    Spread {
        count: u64,
        mean: TwoFloat,
        squares: TwoFloat,
    },
    Quantiles(Sketch),
}

impl From<Number> for Narrow {
    #[inline(always)]
    fn from(number: Number) -> Self {
        match number {
            Number::Integer(integer) => {
                integer.try_into().map_or(Self::Unsigned(integer as u64), Self::Signed)
            }
            Number::Float(float) => Self::Float(float),
        }
    }
}

impl Narrow {
    pub fn number(self) -> Number {
        match self {
            Self::Signed(integer) => Number::Integer(integer.into()),
            Self::Unsigned(integer) => Number::Integer(integer.into()),
            Self::Float(float) => Number::Float(float),
        }
    }

    /// Takes `other` if it lies on that side.
    #[inline(always)]
    fn extend(&mut self, other: Self, side: Ordering) {
        match (&mut *self, other) {
            (Self::Signed(own), Self::Signed(other)) => {
                *own = if side.is_lt() { other.min(*own) } else { other.max(*own) };
            }
            (Self::Float(own), Self::Float(other)) => {
                *own = if side.is_lt() { other.min(*own) } else { other.max(*own) };
            }
            _ => self.extend_across_types(other, side),
        }
    }

    /// Of 1 and 1.0 it keeps the integer.
    #[inline(never)]
    fn extend_across_types(&mut self, other: Self, side: Ordering) {
        let on_a_tie = if matches!(other, Self::Float(_)) { side.reverse() } else { side };
        if other.number().cmp(&self.number()).then(on_a_tie) == side {
            *self = other;
        }
    }
}

impl Accumulator {
    #[inline(always)]
    fn merge(&mut self, other: &Self) {
        match (&mut *self, other) {
            (Self::Count(own), Self::Count(other)) => *own += other,
            (Self::IntegerSum(own), Self::IntegerSum(other)) => {
                *own = Wide(own.0.saturating_add(other.0))
            }
            (Self::FloatSum(own), Self::FloatSum(other)) => *own += other,
            (Self::Min(own), Self::Min(other)) => own.extend(*other, Ordering::Less),
            (Self::Max(own), Self::Max(other)) => own.extend(*other, Ordering::Greater),
            _ => self.merge_rest(other),
        }
    }

    #[inline(never)]
    fn merge_rest(&mut self, other: &Self) {
        match (other.precedence().cmp(&self.precedence()), &mut *self, other) {
            (Ordering::Greater, ..) => *self = other.clone(),
            (Ordering::Less, ..) => {}
            (_, Self::Large(own), Self::Large(other)) => own.merge(other),
            _ => {
                if let Some((own, other)) = self.sum().zip(other.sum()) {
                    *self = Self::FloatSum(own + other);
                }
            }
        }
    }

    /// Of two that differ in this, the greater replaces the lesser, as in a ring's update.
    fn precedence(&self) -> u8 {
        match self {
            Self::Empty => 0,
            Self::Large(large) if let Large::Marker(strength, _) = **large => match strength {
                Strength::Weak => 1,
                Strength::Strong => 3,
            },
            _ => 2,
        }
    }

    fn sum(&self) -> Option<TwoFloat> {
        match *self {
            Self::IntegerSum(Wide(sum)) => Some(sum.into()),
            Self::FloatSum(sum) => Some(sum),
            _ => None,
        }
    }

    #[inline]
    pub fn result(&self) -> OwnedValue {
        match self {
            Self::Empty => Value::NULL.into(),
            Self::Count(count) => (*count).into(),
            &Self::IntegerSum(Wide(sum)) => sum.into(),
            Self::FloatSum(sum) => sum.hi().into(),
            Self::Min(number) | Self::Max(number) => number.number().into(),
            Self::Large(large) => large.result(),
        }
    }

    pub fn average(&self, count: &Self) -> OwnedValue {
        match (self.sum(), count) {
            (Some(sum), &Self::Count(count)) => (sum / count as f64).hi().into(),
            _ => self.result(),
        }
    }

    pub fn quantile(&self, share: f64) -> OwnedValue {
        match self {
            Self::Large(large) if let Large::Quantiles(sketch) = &**large => {
                sketch.quantile(share).into()
            }
            _ => self.result(),
        }
    }
}

impl Large {
    fn merge(&mut self, other: &Self) {
        match (self, other) {
            (Self::First(own), Self::First(other))
            | (Self::Marker(Strength::Weak, own), Self::Marker(_, other))
                if other.at < own.at =>
            {
                own.clone_from(other)
            }
            (Self::Last(own), Self::Last(other))
            | (Self::Marker(Strength::Strong, own), Self::Marker(_, other))
                if other.at >= own.at =>
            {
                own.clone_from(other)
            }
            (
                Self::Spread { count, mean, squares },
                Self::Spread { count: more, mean: other_mean, squares: other_squares },
            ) => {
                let distance = *other_mean - *mean;
                let shift = distance * *more as f64 / (*count + more) as f64;
                *squares += *other_squares + distance * shift * *count as f64;
                (*count, *mean) = (*count + more, *mean + shift);
            }
            (Self::Quantiles(own), Self::Quantiles(other)) => own.merge(other),
            _ => {}
        }
    }

    fn result(&self) -> OwnedValue {
        match self {
            Self::First(timed) | Self::Last(timed) | Self::Marker(_, timed) => timed.value.clone(),
            &Self::Spread { count: count @ 2.., squares, .. } => {
                (squares / (count - 1) as f64).hi().sqrt().into()
            }
            Self::Spread { .. } | Self::Quantiles(_) => Value::NULL.into(),
        }
    }
}
