//! Quantiles in bounded memory.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Of a float's 52 bits of fraction this keeps 7, which rounds it by under 0.4%.
const DROPPED_BITS: u32 = 45;

/// How many numbers have rounded to each value. A doubling of the range adds at most 128 of those.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Sketch {
    /// In order.
    counts: SmallVec<[(i32, u64); 1]>,
    least: f64,
    greatest: f64,
}

impl Sketch {
    pub fn of(number: f64) -> Self {
        let magnitude = ((number.abs().to_bits() >> (DROPPED_BITS - 1)).div_ceil(2)) as i32;
        let bucket = if number < 0.0 { -magnitude } else { magnitude };
        Self { counts: [(bucket, 1)].into(), least: number, greatest: number }
    }

    pub fn merge(&mut self, other: &Self) {
        (self.least, self.greatest) =
            (self.least.min(other.least), self.greatest.max(other.greatest));
        for &(bucket, count) in &other.counts {
            match self.counts.binary_search_by_key(&bucket, |(own, _)| *own) {
                Ok(at) => self.counts[at].1 += count,
                Err(at) => self.counts.insert(at, (bucket, count)),
            }
        }
    }

    /// The least number that at least this share of all are no greater than.
    pub fn quantile(&self, share: f64) -> f64 {
        let total: u64 = self.counts.iter().map(|(_, count)| count).sum();
        // The product may land a rounding above a whole rank, as 0.07 × 100 does.
        let rank = (share * total as f64 * (1.0 - 2.0 * f64::EPSILON)).ceil() as u64;
        if rank <= 1 {
            return self.least;
        }
        let mut seen = 0;
        let found = self.counts.iter().find(|(_, count)| {
            seen += count;
            seen >= rank
        });
        found.filter(|_| rank < total).map_or(self.greatest, |&(bucket, _)| {
            let magnitude = f64::from_bits(u64::from(bucket.unsigned_abs()) << DROPPED_BITS);
            magnitude.copysign(bucket.into()).clamp(self.least, self.greatest)
        })
    }
}
