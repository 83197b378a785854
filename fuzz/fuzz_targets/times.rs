//! A run of times reads as each does alone, and a printed time reads back.
//!
//! The lines are a `time_format`, a zone, and then the times.

#![no_main]

use brisa_record::time::{TimeFormat, zone};
use brisa_record::{Decimal, Time, Value};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let lines = Vec::from_iter(text.split('\n'));
    let [pattern, place, times @ ..] = &lines[..] else { return };
    let Ok(zone) = zone(place).or_else(|_| zone("UTC")) else { return };
    let pattern = Some(*pattern).filter(|pattern| !pattern.is_empty());
    let Ok(format) = TimeFormat::new(pattern, zone) else { return };
    let kinds: [fn(&str) -> Value; 3] = [
        |text| Value::text(text),
        |text| Value::cell(text, Decimal::NoComma),
        |text| Value::cell(text, Decimal::Either),
    ];
    for kind in kinds {
        let mut run = format.run();
        for value in times.iter().map(|text| kind(text)) {
            let time = format.read(value).ok().flatten();
            assert_eq!(run.read(value), time, "{value:?}");
            let Some(nanos) = time else { continue };
            let printed = Time::from_nanos(nanos).to_string();
            assert_eq!(TimeFormat::default().read(Value::text(&printed)).unwrap(), time);
        }
    }
});
