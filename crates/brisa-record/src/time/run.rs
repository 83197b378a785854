//! Reads one time after another, where most are much like the one before.

use super::{SECOND, Spelling, TimeFormat, unit_by_size};
use crate::digits::{Digits, TENS};
use crate::search::is_same;
use crate::value::Value;

/// The length of `2024-03-01T12:30:`.
const UP_TO_SECONDS: usize = 17;

/// Gives what [`TimeFormat::read`] does, in less time for a whole epoch number, and for a time that
/// differs from the last only in its seconds.
pub struct TimeRun<'a> {
    pub(super) format: &'a TimeFormat,
    /// The text before and after the last time's seconds, and when that minute began.
    pub(super) minute: Option<(&'a [u8; UP_TO_SECONDS], &'a [u8], i64)>,
}

impl<'a> TimeRun<'a> {
    /// `None` if the time is missing or unreadable.
    #[inline(always)]
    pub fn read(&mut self, value: Value<'a>) -> Option<i64> {
        let unit = match self.format.spelling {
            Spelling::Epoch(unit) => Some(unit),
            Spelling::Everyday => None,
            Spelling::Serial | Spelling::Pattern(_) => return self.format.read(value).ok()?,
        };
        match Digits::read(value.text.as_bytes()).filter(|digits| digits.decimals.is_none()) {
            Some(Digits { value, .. }) => {
                value.checked_mul(unit.unwrap_or(unit_by_size(value as u64)))
            }
            None => self.read_other(value),
        }
    }

    #[inline(never)]
    fn read_other(&mut self, value: Value<'a>) -> Option<i64> {
        let Some((before, seconds, after)) = around_seconds(value.text.as_bytes()) else {
            return self.format.read(value).ok()?;
        };
        if let Some((known_before, known_after, start)) = self.minute
            && before == known_before
            && is_same(after, known_after)
        {
            return start.checked_add(seconds);
        }
        let time = self.format.read(value).ok()??;
        // A zone whose offset has odd seconds may change it within a minute.
        let start = time.checked_sub(seconds).filter(|start| start % (60 * SECOND) == 0);
        self.minute = start.map(|start| (before, after, start));
        Some(time)
    }
}

/// What comes before the seconds, those in nanoseconds, and what follows.
#[inline(always)]
fn around_seconds(text: &[u8]) -> Option<(&[u8; UP_TO_SECONDS], i64, &[u8])> {
    let (before @ [_, _, _, _, b'-' | b'/', .., b':', _, _, b':'], rest) =
        text.split_first_chunk::<UP_TO_SECONDS>()?
    else {
        return None;
    };
    let [tens @ b'0'..=b'5', ones @ b'0'..=b'9', rest @ ..] = rest else { return None };
    let seconds = i64::from((tens - b'0') * 10 + (ones - b'0')) * SECOND;
    let Some(fraction) = rest.strip_prefix(b".") else { return Some((before, seconds, rest)) };
    let length = fraction.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count();
    let (digits, after) = fraction.split_at(length);
    let nanos = Digits::read(digits)?.value * TENS[9 - length];
    Some((before, seconds + nanos, after))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::zone;

    #[test]
    fn it_reads_what_the_format_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut parts, mut texts) = ([0; 4], Vec::new());
        let choices: [&[&str]; 4] = [
            &[
                "2026-10-25T02:30:",
                "2026/03/29 02:59:",
                "1969-12-31 11:59:",
                "2262-04-11T23:47:",
                "2026-02-30T01:01:",
                "17",
            ],
            &["00", "07", "59", "60", "7"],
            &["", ".5", ".123456789", ".1234567891", ".", ",5"],
            &["", "Z", "+05:30", " PM", " UTC", "x"],
        ];
        for _ in 0..5000 {
            let changed = random.usize(..4);
            parts[changed] = random.usize(..choices[changed].len());
            texts.push(String::from_iter(choices.iter().zip(parts).map(|(all, one)| all[one])));
        }
        let format = TimeFormat::new(None, zone("Europe/Oslo").unwrap()).unwrap();
        let mut run = format.run();
        for value in texts.iter().map(|text| Value::text(text)) {
            assert_eq!(run.read(value), format.read(value).ok().flatten(), "{value}");
        }
    }
}
