//! Times in their everyday spellings, as nanoseconds since the Unix epoch.

mod run;

use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, civil};

pub use run::TimeRun;

use crate::error::DecodeError;
use crate::number::Number;
use crate::value::Value;

const SECOND: i64 = 1_000_000_000;
const OUT_OF_RANGE: &str =
    "lies outside the years 1678 to 2262, unless `time_format` should say otherwise";

/// Dates that cannot be misread. Only RFC 3339's own needs two digits for the month and day.
const DATES: [&str; 9] = [
    "%Y/%m/%d",
    "%Y-%m-%d",
    "%Y.%m.%d",
    "%d/%b/%Y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%b %d, %Y",
    "%d %B %Y",
    "%B %d, %Y",
];
const CLOCKS: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

/// How times are spelled, and where those without an offset are.
#[derive(Clone, Debug)]
pub struct TimeFormat {
    spelling: Spelling,
    zone: TimeZone,
}

#[derive(Clone, Debug)]
enum Spelling {
    Everyday,
    /// A count of units of this many nanoseconds.
    Epoch(i64),
    /// A spreadsheet's count of days.
    Serial,
    Pattern(Box<str>),
}

impl Default for TimeFormat {
    fn default() -> Self {
        Self { spelling: Spelling::Everyday, zone: TimeZone::UTC }
    }
}

/// The zone with this IANA name, or with an offset such as `+02:00`.
pub fn zone(name: &str) -> Result<TimeZone, DecodeError> {
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).map_err(|_| {
        DecodeError(format!(
            "unknown time zone `{name}`; use one such as \"Europe/Oslo\" or \"+02:00\""
        ))
    })
}

/// The timestamp that is `nanos` after the epoch.
pub fn timestamp(nanos: i64) -> Timestamp {
    Timestamp::from_nanosecond(nanos.into()).expect("jiff's range is wider")
}

impl TimeFormat {
    /// `format` is `s`, `ms`, `us`, `ns`, `serial` or a strftime pattern. Without one, RFC 3339 and
    /// its relatives are read, and epoch numbers whose unit follows from their size.
    pub fn new(format: Option<&str>, zone: TimeZone) -> Result<Self, DecodeError> {
        let spelling = match format {
            None => Spelling::Everyday,
            Some("s") => Spelling::Epoch(SECOND),
            Some("ms") => Spelling::Epoch(1_000_000),
            Some("us") => Spelling::Epoch(1000),
            Some("ns") => Spelling::Epoch(1),
            Some("serial") => Spelling::Serial,
            Some(pattern) => {
                check_pattern(pattern).map_err(|cause| {
                    DecodeError(format!(
                        "it does not give a whole date, with its year ({cause}); use \"s\", \"ms\", \"us\", \"ns\", \"serial\" or a pattern such as \"%d/%m/%Y %H:%M\""
                    ))
                })?;
                Spelling::Pattern(pattern.into())
            }
        };
        Ok(Self { spelling, zone })
    }

    /// Whether `value` is read as seconds since the epoch, though it may be a spreadsheet's count of
    /// days: as that, it lies between 1982 and 2064.
    pub fn may_misread(&self, value: Value) -> bool {
        matches!(self.spelling, Spelling::Everyday)
            && value.as_f64().is_some_and(|number| (30_000.0..60_000.0).contains(&number))
    }

    /// For reading many times in a row.
    pub fn run(&self) -> TimeRun<'_> {
        TimeRun { format: self, minute: None }
    }

    /// The time that `value` spells, or `None` if it is missing.
    pub fn read(&self, value: Value) -> Result<Option<i64>, DecodeError> {
        let unit = match self.spelling {
            Spelling::Epoch(unit) => Some(unit),
            Spelling::Everyday
                if !value.text.starts_with('-')
                    && value.text.as_bytes().get(4).is_some_and(|byte| b"-/".contains(byte)) =>
            {
                return self.read_text(value);
            }
            Spelling::Everyday => None,
            Spelling::Serial | Spelling::Pattern(_) => return self.read_text(value),
        };
        let number = match value.number() {
            Ok(None) => return Ok(None),
            Ok(number) => number,
            Err(_) => Number::parse(value.text),
        };
        match number {
            Some(number) => {
                from_epoch(number, unit).map(Some).ok_or_else(|| refuse(value, OUT_OF_RANGE))
            }
            None => self.read_text(value),
        }
    }

    fn read_text(&self, value: Value) -> Result<Option<i64>, DecodeError> {
        let text = value.as_str().unwrap_or(value.text.into());
        let text = text.trim_ascii();
        let time = match &self.spelling {
            _ if value.is_null() || text.is_empty() => return Ok(None),
            Spelling::Serial if let Some(days) = value.as_f64() => {
                from_serial(days, &self.zone).ok_or_else(|| refuse(value, OUT_OF_RANGE))?
            }
            Spelling::Epoch(_) | Spelling::Serial => {
                return Err(refuse(value, "is not a number, as `time_format` says it is"));
            }
            Spelling::Pattern(pattern) => strtime::parse(&**pattern, text)
                .and_then(|parts| settle(&parts, &self.zone))
                .map_err(|cause| refuse(value, &format!("does not fit \"{pattern}\": {cause}")))?,
            Spelling::Everyday => {
                everyday(text, &self.zone).ok_or_else(|| refuse(value, why_not(text)))?
            }
        };
        time.as_nanosecond().try_into().map(Some).map_err(|_| refuse(value, OUT_OF_RANGE))
    }
}

#[cold]
fn refuse(value: Value, reason: &str) -> DecodeError {
    DecodeError(format!("{} {reason}", value.brief()))
}

/// A pattern must give a whole date back from a time that it wrote.
fn check_pattern(pattern: &str) -> Result<(), jiff::Error> {
    let written = strtime::format(pattern, &Timestamp::UNIX_EPOCH.in_tz("UTC")?)?;
    settle(&strtime::parse(pattern, written)?, &TimeZone::UTC).map(drop)
}

/// Seconds reach the year 5138, so each finer unit begins in 1973.
#[inline(always)]
fn unit_by_size(magnitude: u64) -> i64 {
    match magnitude {
        ..100_000_000_000 => SECOND,
        100_000_000_000..100_000_000_000_000 => 1_000_000,
        100_000_000_000_000..100_000_000_000_000_000 => 1000,
        _ => 1,
    }
}

fn from_epoch(number: Number, unit: Option<i64>) -> Option<i64> {
    let unit = unit.unwrap_or_else(|| unit_by_size(number.to_f64().abs() as u64));
    match number {
        Number::Integer(count) => i64::try_from(count).ok()?.checked_mul(unit),
        Number::Float(count) => {
            // A float of today's seconds holds no digit finer than a microsecond.
            let step = if unit > 1000 { 1000 } else { 1 };
            let steps = (count.fract() * (unit / step) as f64).round() as i64;
            let whole = i64::try_from(count.trunc() as i128).ok()?;
            whole.checked_mul(unit)?.checked_add(steps * step)
        }
    }
}

/// Spreadsheets keep the clock as a fraction of the day, which is exact to about a millisecond.
fn from_serial(days: f64, zone: &TimeZone) -> Option<Timestamp> {
    let since = SignedDuration::from_millis((days * 86_400_000.0).round() as i64);
    zone.to_timestamp(civil::date(1899, 12, 30).at(0, 0, 0, 0).checked_add(since).ok()?).ok()
}

fn settle(parts: &BrokenDownTime, zone: &TimeZone) -> Result<Timestamp, jiff::Error> {
    if parts.timestamp().is_some() || parts.offset().is_some() {
        parts.to_timestamp()
    } else if parts.iana_time_zone().is_some() {
        parts.to_zoned_datetime().map(|zoned| zoned.timestamp())
    } else {
        zone.to_timestamp(parts.to_datetime()?)
    }
}

fn everyday(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    static UTC: TimeZone = TimeZone::UTC;
    let utc = text.strip_suffix(" UTC").or_else(|| text.strip_suffix(" GMT"));
    let (bare, zone) = utc.map_or((text, zone), |bare| (bare, &UTC));
    let mut dashed = [0; 48];
    let standard = match (bare.as_bytes(), dashed.get_mut(..bare.len())) {
        // The commonest relative takes the quick way too.
        (slashed @ [_, _, _, _, b'/', _, _, b'/', ..], Some(dashed)) => {
            dashed.copy_from_slice(slashed);
            (dashed[4], dashed[7]) = (b'-', b'-');
            dashed
        }
        (bytes, _) => bytes,
    };
    rfc_3339(standard, zone)
        .or_else(|| relative(bare, zone))
        .or_else(|| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok())
}

fn rfc_3339(text: &[u8], zone: &TimeZone) -> Option<Timestamp> {
    let pieces = Pieces::parse(text).ok()?;
    let time = pieces.date().to_datetime(pieces.time().unwrap_or(civil::Time::MIN));
    match pieces.to_numeric_offset() {
        Some(offset) => offset.to_timestamp(time).ok(),
        None => pieces.to_time_zone().ok()?.as_ref().unwrap_or(zone).to_timestamp(time).ok(),
    }
}

/// A date, then perhaps the clock, then perhaps an offset.
fn relative(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    fn prefix<'a>(patterns: &[&str], text: &'a str) -> Option<(BrokenDownTime, &'a str)> {
        patterns.iter().find_map(|pattern| {
            let (parts, length) = BrokenDownTime::parse_prefix(pattern, text).ok()?;
            // `%Y` takes two digits as well, and `01/02/03` has no certain year.
            parts.year().is_none_or(|year| year >= 1000).then_some((parts, text.get(length..)?))
        })
    }
    let (date, rest) = prefix(&DATES, text)?;
    let (clock, offset) = match rest {
        "" => (civil::Time::MIN, ""),
        _ => {
            let (clock, rest) =
                prefix(&CLOCKS, rest.strip_prefix([' ', 'T', ':', ','])?.trim_start())?;
            (clock.to_time().ok()?, rest.trim_start())
        }
    };
    let time = date.to_date().ok()?.to_datetime(clock);
    match offset {
        "" => zone.to_timestamp(time).ok(),
        "Z" => TimeZone::UTC.to_timestamp(time).ok(),
        _ => prefix(&["%:z", "%z"], offset)
            .filter(|(_, rest)| rest.is_empty())?
            .0
            .offset()?
            .to_timestamp(time)
            .ok(),
    }
}

fn why_not(text: &str) -> &'static str {
    let date = text.split([' ', 'T']).next().unwrap_or(text);
    let parts = Vec::from_iter(date.split(['/', '.', '-']));
    let are_numbers = parts.iter().all(|part| part.parse::<u16>().is_ok());
    if are_numbers && parts.len() == 3 && parts[0].len() <= 2 {
        "is ambiguous; set `time_format`, as \"%d/%m/%Y\" for day first or \"%m/%d/%Y\" for month first"
    } else {
        "is not a time; if it is one, set `time_format` to its pattern"
    }
}
