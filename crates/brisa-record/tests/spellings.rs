//! Numbers and times, as files spell them.

use brisa_record::time::{TimeFormat, timestamp, zone};
use brisa_record::{Decimal, Number, Record, Value};

#[test]
fn a_cell_is_written_and_counted_by_its_decimal_mark() {
    let cases = [
        ("1.50", Decimal::NoComma, "1.50", Ok(Some(1.5))),
        ("08123", Decimal::NoComma, r#""08123""#, Ok(Some(8123.0))),
        ("", Decimal::NoComma, "null", Ok(None)),
        ("N/A", Decimal::NoComma, r#""N/A""#, Ok(None)),
        ("2,5", Decimal::NoComma, r#""2,5""#, Err(true)),
        ("2,5", Decimal::Either, "2.5", Ok(Some(2.5))),
        ("1,234", Decimal::Either, r#""1,234""#, Err(true)),
        ("1,234", Decimal::Point, "1234", Ok(Some(1234.0))),
        ("1,234", Decimal::Comma, "1.234", Ok(Some(1.234))),
        ("1.234", Decimal::LikelyComma, r#""1.234""#, Err(true)),
        ("-1.234,5", Decimal::Either, "-1234.5", Ok(Some(-1234.5))),
        ("12e4567", Decimal::NoComma, r#""12e4567""#, Err(false)),
    ];
    for (text, decimal, json, number) in cases {
        let cell = Value::cell(text, decimal);
        assert_eq!(Record::new().with("", cell).to_string(), format!(r#"{{"":{json}}}"#));
        let read = cell.number().map(|number| number.map(Number::to_f64));
        assert_eq!(read.map_err(|error| error.is_ambiguous()), number, "{text} {decimal:?}");
    }
}

fn time(text: &str, format: Option<&str>, place: &str) -> String {
    let format = TimeFormat::new(format, zone(place).unwrap()).unwrap();
    match format.read(Value::cell(text, Decimal::NoComma)) {
        Ok(nanos) => timestamp(nanos.unwrap()).to_string(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn everyday_times_are_read() {
    let spellings = [
        "2024-03-01T13:05:00Z",
        "2024-03-01T14:05:00.000+01:00",
        "2024-03-01 13:05",
        "2024/03/01 13:05:00 UTC",
        "2024/3/1 1:05 PM",
        "01/Mar/2024:06:05:00 -0700",
        "Fri, 01 Mar 2024 13:05:00 GMT",
        "March 1, 2024 13:05",
        "1709298300",
        "1709298300.0",
        "1709298300000",
        "1709298300000000",
        "1709298300000000000",
    ];
    for text in spellings {
        assert_eq!(time(text, None, "UTC"), "2024-03-01T13:05:00Z", "{text}");
    }
}

#[test]
fn a_format_and_a_zone_override() {
    let cases = [
        ("2024-07-01", None, "2024-06-30T22:00:00Z"),
        ("2024-10-27 02:30", None, "2024-10-27T00:30:00Z"),
        ("2024-03-31 02:30", None, "2024-03-31T01:30:00Z"),
        ("-7.25", None, "1969-12-31T23:59:52.75Z"),
        ("1500", Some("ms"), "1970-01-01T00:00:01.5Z"),
        ("01/02/2024", Some("%d/%m/%Y"), "2024-01-31T23:00:00Z"),
        ("45352.5451388889", Some("serial"), "2024-03-01T12:05:00Z"),
        ("01/02/2024", None, "is ambiguous; set `time_format`"),
        ("2024-02-30", None, "is not a time"),
        ("9999-01-01", None, "lies outside the years"),
        ("1e300", Some("serial"), "lies outside the years"),
    ];
    for (text, format, want) in cases {
        let read = time(text, format, "Europe/Oslo");
        assert!(read.contains(want), "{text}: {read}");
    }
}
