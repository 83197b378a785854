//! The counter that knows what it has yet to send.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use thin_vec::ThinVec;

/// A total, and the change in it that has not been sent.
///
/// Sites that each have one count by themselves, and pass each other [`Delta`]s. They agree once each
/// has the others' last, however many were repeated, reordered or lost on the way.
///
/// ```
/// use brisa_state::DeltaCounter;
///
/// let (mut eu, mut us) = (DeltaCounter::default(), DeltaCounter::default());
/// eu.add(1000);
/// assert!(us.add_within(1000, 0..=1000).is_ok() && us.add_within(1, 0..=1000).is_err());
///
/// let delta = eu.take_delta().unwrap();
/// us.merge("eu", delta);
/// us.merge("eu", delta);
/// assert_eq!(us.value(), 2000);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeltaCounter {
    /// What this site has counted.
    own: i128,
    /// The total and version of the last delta that it made.
    sent: i128,
    version: u64,
    /// The newest from each other site.
    others: ThinVec<(Box<str>, Delta)>,
}

/// One site's news. It holds that site's whole count rather than the bare change, which is what makes
/// a repeat harmless.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delta {
    /// Rises with each delta of a site, from 1.
    pub version: u64,
    /// What the site had counted by then.
    pub total: i128,
}

/// A change that would have crossed a bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refused;

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the change would take the counter past its bound")
    }
}

impl std::error::Error for Refused {}

impl DeltaCounter {
    /// What all sites have counted, as far as is known here.
    #[inline]
    pub fn value(&self) -> i128 {
        self.others.iter().fold(self.own, |sum, (_, other)| sum.saturating_add(other.total))
    }

    /// What this site has counted.
    pub fn own(&self) -> i128 {
        self.own
    }

    /// Each other site that it has heard from, with that one's count.
    pub fn others(&self) -> impl Iterator<Item = (&str, i128)> {
        self.others.iter().map(|(site, delta)| (&**site, delta.total))
    }

    /// The change here since the last delta was taken.
    #[inline]
    pub fn unsent(&self) -> i128 {
        self.own.saturating_sub(self.sent)
    }

    /// Adds a change. The total has 128 bits, so it takes 2⁶³ changes of 64 bits to reach its limit,
    /// where it stays.
    #[inline]
    pub fn add(&mut self, change: i128) {
        self.own = self.own.saturating_add(change);
    }

    /// Adds a change, unless it is a rise that ends above `bounds` or a fall that ends below them.
    /// Gives the new value.
    #[inline]
    pub fn add_within(
        &mut self,
        change: i128,
        bounds: RangeInclusive<i128>,
    ) -> Result<i128, Refused> {
        let value = self.value().checked_add(change).ok_or(Refused)?;
        if (change > 0 && value > *bounds.end()) || (change < 0 && value < *bounds.start()) {
            return Err(Refused);
        }
        self.add(change);
        Ok(value)
    }

    /// Adds what it takes to reach `value`, so that what others count meanwhile is kept.
    pub fn set(&mut self, value: i128) {
        self.add(value.saturating_sub(self.value()));
    }

    /// Whether it has never made a delta, or the count has changed since the last.
    #[inline]
    pub fn has_delta(&self) -> bool {
        self.version == 0 || self.own != self.sent
    }

    /// Whether the other sites lack something of this one's count. Unlike [`has_delta`](Self::has_delta), it is false
    /// for a counter that this site has never changed.
    pub fn is_unsent(&self) -> bool {
        self.own != self.sent
    }

    /// For when a delta may have been lost: if it has made any, its count is unsent again.
    pub fn forget_sent(&mut self) {
        if self.version > 0 {
            self.sent = i128::MIN;
        }
    }

    /// The delta to send, if it [has one](Self::has_delta).
    pub fn take_delta(&mut self) -> Option<Delta> {
        self.has_delta().then(|| self.take_whole())
    }

    /// A delta, changed or not: for a site that asks for the whole value.
    pub fn take_whole(&mut self) -> Delta {
        (self.sent, self.version) = (self.own, self.version + 1);
        Delta { version: self.version, total: self.own }
    }

    /// Takes in a delta from another site. Gives false if it is no newer than one that came before.
    pub fn merge(&mut self, site: &str, delta: Delta) -> bool {
        match self.others.iter_mut().find(|(name, _)| **name == *site) {
            Some((_, known)) if known.version >= delta.version => return false,
            Some((_, known)) => *known = delta,
            None => self.others.push((site.into(), delta)),
        }
        true
    }
}
