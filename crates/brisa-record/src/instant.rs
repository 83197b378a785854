//! Points in time, for items, watermarks and timers.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use compact_str::ToCompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::owned::OwnedValue;
use crate::time::{TimeFormat, timestamp};

/// Nanoseconds since the Unix epoch, which spans the years 1678 to 2262. Arithmetic saturates.
///
/// It is shown, and serialized to JSON, as RFC 3339 in UTC. It is deserialized from any spelling
/// that `read` takes by default.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    /// Before everything: the watermark until a generator moves it.
    pub const MIN: Self = Self(i64::MIN);
    /// After everything.
    pub const MAX: Self = Self(i64::MAX);

    /// Reads the system clock. In a worker use `Context::now`, which is
    /// cheaper and which tests control.
    pub fn now() -> Self {
        match SystemTime::now().duration_since(UNIX_EPOCH) {
            Ok(since) => Self(0) + since,
            Err(before) => Self(0) - before.duration(),
        }
    }

    /// From seconds since the epoch.
    pub const fn from_secs(secs: i64) -> Self {
        Self(secs.saturating_mul(1_000_000_000))
    }

    /// From milliseconds since the epoch.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis.saturating_mul(1_000_000))
    }

    /// From nanoseconds since the epoch.
    #[inline]
    pub const fn from_nanos(nanos: i64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the epoch.
    #[inline]
    pub const fn as_nanos(self) -> i64 {
        self.0
    }

    /// How long after `earlier` this is, or zero if it is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.max(earlier).0.abs_diff(earlier.0))
    }
}

#[inline]
fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add_unsigned(nanos(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    #[inline]
    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub_unsigned(nanos(duration)))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        timestamp(self.0).fmt(f)
    }
}

/// As its RFC 3339 text.
impl From<Time> for OwnedValue {
    fn from(time: Time) -> Self {
        time.to_compact_string().into()
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_i64(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return i64::deserialize(deserializer).map(Self);
        }
        deserializer.deserialize_any(Everyday)
    }
}

/// Reads a time as `read` does by default.
struct Everyday;

impl Everyday {
    fn read<E: de::Error>(value: impl Into<OwnedValue>) -> Result<Time, E> {
        let nanos = TimeFormat::default().read(value.into().borrow()).map_err(E::custom)?;
        nanos.map(Time).ok_or_else(|| E::custom("it is missing, where a time is needed"))
    }
}

impl de::Visitor<'_> for Everyday {
    type Value = Time;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a time")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Time, E> {
        Self::read(text)
    }

    fn visit_i64<E: de::Error>(self, epoch: i64) -> Result<Time, E> {
        Self::read(epoch)
    }

    fn visit_u64<E: de::Error>(self, epoch: u64) -> Result<Time, E> {
        Self::read(epoch)
    }

    fn visit_f64<E: de::Error>(self, epoch: f64) -> Result<Time, E> {
        Self::read(epoch)
    }
}
