//! Cuts time into numbered steps: of a fixed length, or by the calendar.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use brisa_record::time::{timestamp, zone};
use brisa_runtime::{Declaration, Time, View};
use jiff::civil::{Date, date};
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Unit};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;

const DAY: i64 = 86_400_000_000_000;
const EPOCH: Date = date(1970, 1, 1);
/// The epoch was a Thursday.
const FIRST_MONDAY: i64 = -3;

/// A length of time, as a config spells it.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Spelled")]
pub(crate) enum Period {
    Nanos(i64),
    /// So many, from this day after the epoch.
    Days(i64, i64),
    Months(i64),
}

/// What a config has for a length of time. It is there for its message, which shows a bare number its unit.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a length of time in a string, such as \"90s\"")]
pub(crate) enum Spelled {
    Text(String),
}

impl TryFrom<Spelled> for Period {
    type Error = String;

    fn try_from(Spelled::Text(text): Spelled) -> Result<Self, String> {
        let read = || {
            let span: Span = text.parse().ok().filter(|span: &Span| span.is_positive())?;
            let months = i64::from(span.get_years()) * 12 + i64::from(span.get_months());
            if months > 0 {
                return span.years(0).months(0).is_zero().then_some(Self::Months(months));
            }
            let nanos = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.as_nanos();
            let nanos = i64::try_from(nanos).ok().filter(|nanos| *nanos >= 1000)?;
            Some(match (span.weeks(0).is_zero(), span.weeks(0).days(0).is_zero()) {
                (true, _) => Self::Days(nanos / DAY, FIRST_MONDAY),
                (_, true) => Self::Days(nanos / DAY, 0),
                _ => Self::Nanos(nanos),
            })
        };
        read().ok_or_else(|| {
            format!("expected a period such as \"30s\", \"1h\", \"1d\", \"1w\" or \"1mo\", found {text:?}")
        })
    }
}

impl Period {
    fn nanos(self) -> Option<i64> {
        match self {
            Self::Nanos(nanos) => Some(nanos),
            Self::Days(days, _) => Some(days * DAY),
            Self::Months(_) => None,
        }
    }

    /// With days of 24 hours. A month has none.
    pub fn duration(self) -> Option<Duration> {
        self.nanos().map(|nanos| Duration::from_nanos(nanos as u64))
    }

    /// How many of `step` it is, if that is a whole number.
    pub fn in_steps_of(self, step: Self) -> Option<i64> {
        let (whole, step) = match (self, step) {
            (Self::Months(whole), Self::Months(step)) => (whole, step),
            _ => self.nanos().zip(step.nanos())?,
        };
        (whole % step == 0).then_some(whole / step)
    }
}

/// One spelling for each period, which reads back.
impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Nanos(nanos) => {
                let units = [
                    (3_600_000_000_000, "h"),
                    (60_000_000_000, "m"),
                    (1_000_000_000, "s"),
                    (1_000_000, "ms"),
                ];
                let (length, unit) =
                    units.into_iter().find(|(length, _)| nanos % length == 0).unwrap_or((1, "ns"));
                write!(f, "{}{unit}", nanos / length)
            }
            Self::Days(days, FIRST_MONDAY) => write!(f, "{}w", days / 7),
            Self::Days(days, _) => write!(f, "{days}d"),
            Self::Months(months) => write!(f, "{months}mo"),
        }
    }
}

/// A time zone, as a config names it.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Zone(TimeZone, String);

impl TryFrom<String> for Zone {
    type Error = brisa_record::DecodeError;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        zone(&name).map(|zone| Self(zone, name))
    }
}

macro_rules! spelled_as_strings {
    ($($type:ty),*) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                String::json_schema(generator)
            }
        }
    )*};
}

spelled_as_strings!(Period, Zone);

/// Steps of one period. Step 0 holds the epoch.
pub(crate) struct Calendar {
    period: Period,
    zone: TimeZone,
    /// The last step that was asked for, and its times.
    recent: (i64, Range<Time>),
}

impl Calendar {
    pub fn new(period: Period, zone: Option<&Zone>) -> Self {
        let zone = zone.map_or(TimeZone::UTC, |zone| zone.0.clone());
        Self { period, zone, recent: (0, Time::MAX..Time::MIN) }
    }

    /// Declares that saved steps are those of this `option`. A period shorter than a day takes no notice of
    /// the zone, which gets a warning.
    pub fn declare<W>(
        stage: &mut Declaration<W>,
        option: &str,
        period: Period,
        zone: Option<&Zone>,
    ) {
        stage.state_depends_on(option, period);
        match (zone, period) {
            (None, _) => {}
            (Some(_), Period::Nanos(_)) => tracing::warn!(
                "`timezone` bears only on days, weeks and months; hours and less are aligned to the Unix epoch"
            ),
            (Some(Zone(_, name)), _) => stage.state_depends_on("timezone", name),
        }
    }

    /// The one that was [declared](Self::declare).
    pub fn of_view(view: &View, option: &str) -> Option<Self> {
        let period = Spelled::Text(view.note(option)?.to_owned()).try_into().ok()?;
        let zone =
            view.note("timezone").map(|name| Zone::try_from(name.to_owned())).transpose().ok()?;
        Some(Self::new(period, zone.as_ref()))
    }

    #[inline]
    pub fn step_of(&mut self, time: Time) -> i64 {
        if !self.recent.1.contains(&time) {
            let step = self.find(time);
            self.recent = (step, self.start(step)..self.start(step + 1));
        }
        self.recent.0
    }

    fn find(&self, time: Time) -> i64 {
        let local = || self.zone.to_datetime(timestamp(time.as_nanos())).date();
        let guess = match self.period {
            Period::Nanos(length) => return time.as_nanos().div_euclid(length),
            Period::Days(days, first) => {
                let since = EPOCH.until((Unit::Day, local())).expect("both are in range");
                (i64::from(since.get_days()) - first).div_euclid(days)
            }
            Period::Months(months) => {
                let local = local();
                ((i64::from(local.year()) - 1970) * 12 + i64::from(local.month()) - 1)
                    .div_euclid(months)
            }
        };
        // A clock that is set back across midnight shows the old date again.
        guess + i64::from(self.start(guess + 1) <= time && time < Time::MAX)
    }

    /// It saturates.
    pub fn start(&self, step: i64) -> Time {
        let span = match self.period {
            Period::Nanos(length) => return Time::from_nanos(step.saturating_mul(length)),
            Period::Days(days, first) => {
                Span::new().try_days(step.saturating_mul(days).saturating_add(first))
            }
            Period::Months(months) => Span::new().try_months(step.saturating_mul(months)),
        };
        let start =
            span.and_then(|span| self.zone.to_timestamp(EPOCH.checked_add(span)?.at(0, 0, 0, 0)));
        let nanos = start.ok().and_then(|start| start.as_nanosecond().try_into().ok());
        nanos.map_or(if step < 0 { Time::MIN } else { Time::MAX }, Time::from_nanos)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(period: &str, zone: &str, time: &str) -> String {
        let zone = Zone::try_from(zone.to_owned()).unwrap();
        let mut calendar =
            Calendar::new(Spelled::Text(period.into()).try_into().unwrap(), Some(&zone));
        let nanos = time.parse::<jiff::Timestamp>().unwrap().as_nanosecond();
        let step = calendar.step_of(Time::from_nanos(nanos as i64));
        format!("{} {}", calendar.start(step), calendar.start(step + 1)).replace(":00:00Z", "")
    }

    #[test]
    fn steps_follow_the_epoch_or_the_local_calendar() {
        let cases = [
            ("5s", "UTC", "1969-12-31T23:59:53Z", "1969-12-31T23:59:50Z 1969-12-31T23:59:55Z"),
            ("24h", "Europe/Oslo", "2026-03-29T12:00Z", "2026-03-29T00 2026-03-30T00"),
            ("1d", "Europe/Oslo", "2026-03-29T12:00Z", "2026-03-28T23 2026-03-29T22"),
            ("1d", "America/Sao_Paulo", "2018-11-04T12:00Z", "2018-11-04T03 2018-11-05T02"),
            (
                "1d",
                "America/St_Johns",
                "2006-10-29T03:00Z",
                "2006-10-29T02:30:00Z 2006-10-30T03:30:00Z",
            ),
            ("1w", "UTC", "1969-12-28T23:00Z", "1969-12-22T00 1969-12-29T00"),
            ("1mo", "Asia/Tokyo", "2024-01-31T15:00Z", "2024-01-31T15 2024-02-29T15"),
            ("3mo", "UTC", "1955-05-05T00:00Z", "1955-04-01T00 1955-07-01T00"),
            ("1y", "UTC", "2262-02-01T00:00Z", "2262-01-01T00 2262-04-11T23:47:16.854775807Z"),
        ];
        for (period, zone, time, want) in cases {
            assert_eq!(window(period, zone, time), want, "{period} in {zone}");
        }
    }
}
