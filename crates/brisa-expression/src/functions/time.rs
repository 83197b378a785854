//! Functions of times and durations. They are in UTC unless they are given a zone.

use std::cell::RefCell;

use brisa_record::time::{TimeFormat, timestamp};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo};

use super::Parameter::{Present, Text, Time, Zone};
use super::{Function, function};
use crate::datum::{Datum, SECOND, overflow};
use crate::expression::{ExpressionError, Result};

/// As in CEL, all but the year and `getDate` count from 0, and a week starts on Sunday.
macro_rules! parts {
    ($name:literal, $part:expr) => {
        function($name, &[Time, Zone], |values| part(values, $part)).optional(1)
    };
    ($name:literal, $part:expr, $unit:expr) => {
        function($name, &[Present, Zone], |values| match values[0] {
            Datum::Duration(nanos) => Datum::integer(nanos / $unit),
            _ => part(values, $part),
        })
        .optional(1)
    };
}

pub(super) static FUNCTIONS: &[Function] = &[
    function("timestamp", &[Present, Text, Zone], parse).optional(2),
    function("duration", &[Text], |values| {
        let span = values[0].text()?.parse::<Span>();
        let duration = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let duration =
            duration.map_err(|_| values[0].is_not("a duration such as \"90s\" or \"1h30m\""))?;
        Ok(Datum::Duration(duration.as_nanos().try_into().map_err(|_| overflow())?))
    }),
    function("formatTime", &[Time, Text, Zone], |values| {
        let Some(time) = values[0].time()? else { return Ok(Datum::NULL) };
        if !values[1].text()?.contains('%') {
            return Err(values[1].is_not("a strftime pattern, such as \"%Y-%m-%d\""));
        }
        let zoned = timestamp(time).to_zoned_datetime(Datum::prepared_zone(values.get(2)));
        jiff::fmt::strtime::format(&*values[1].text()?, &zoned)
            .map(Datum::Text)
            .map_err(ExpressionError::new)
    })
    .optional(1),
    parts!("getFullYear", |time| time.year()),
    parts!("getMonth", |time| i16::from(time.month()) - 1),
    parts!("getDate", |time| time.day().into()),
    parts!("getDayOfMonth", |time| i16::from(time.day()) - 1),
    parts!("getDayOfWeek", |time| time.weekday().to_sunday_zero_offset().into()),
    parts!("getDayOfYear", |time| time.day_of_year() - 1),
    parts!("getHours", |time| time.hour().into(), (3600 * SECOND)),
    parts!("getMinutes", |time| time.minute().into(), (60 * SECOND)),
    parts!("getSeconds", |time| time.second().into(), SECOND),
    parts!("getMilliseconds", |time| time.millisecond(), (SECOND / 1000)),
];

fn part(values: &[Datum], part: impl Fn(DateTime) -> i16) -> Result<Datum<'static>> {
    let Some(time) = values[0].time()? else { return Ok(Datum::NULL) };
    Datum::integer(part(Datum::prepared_zone(values.get(1)).to_datetime(timestamp(time))))
}

fn parse<'a>(values: &[Datum<'a>]) -> Result<Datum<'a>> {
    thread_local! {
        /// Checking a pattern costs more than using it, and an expression has only a few.
        static RECENT: RefCell<Vec<(String, TimeZone, TimeFormat)>> = const { RefCell::new(Vec::new()) };
    }
    let Some(pattern) = values.get(1) else {
        return Ok(values[0].time()?.map_or(Datum::NULL, Datum::Time));
    };
    let (pattern, zone) = (pattern.text()?, Datum::prepared_zone(values.get(2)));
    RECENT.with_borrow_mut(|recent| {
        let known = recent.iter().position(|known| known.0 == pattern && known.1 == zone);
        if known.is_none() {
            let format = TimeFormat::new(
                Some(&*pattern).filter(|pattern| !pattern.is_empty()),
                zone.clone(),
            );
            recent.truncate(7);
            recent.insert(0, (pattern.to_string(), zone, format.map_err(ExpressionError::new)?));
        }
        Ok(values[0].time_in(&recent[known.unwrap_or(0)].2)?.map_or(Datum::NULL, Datum::Time))
    })
}
