//! From a request's bytes to its records: all of them, or the line that stands in the way.

use std::cell::RefCell;

use brisa_record::{JsonShapes, Record, Rows};
use brisa_runtime::Time;
use bytes::Bytes;
use serde_json::value::RawValue;

use crate::time_options::TimeField;

pub(super) struct Decoded {
    /// As JSON Lines.
    pub text: Bytes,
    pub records: Vec<Record>,
    /// Empty if records go by their arrival.
    pub times: Vec<Time>,
}

/// A body holds objects, or arrays of them, with any white space around those. The error names a line.
pub(super) fn decode(bytes: &Bytes, time: Option<&TimeField>) -> Result<Decoded, String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = text
            .chars()
            .take_while(|&character| character != '\u{fffd}')
            .filter(|&character| character == '\n')
            .count()
            + 1;
        return Err(format!("line {line}: not valid UTF-8"));
    }
    let (logged, records) = match index_lines(&text) {
        Ok(records) if text.as_ptr() == bytes.as_ptr() => (bytes.clone(), records),
        _ => {
            let objects = objects(&text)?;
            let lines =
                String::from_iter(objects.iter().flat_map(|object| {
                    object.split(['\n', '\r']).map(str::trim_ascii).chain(["\n"])
                }));
            let records =
                index_lines(&lines).map_err(|(index, reason)| at(&text, objects[index], reason))?;
            (lines.into(), records)
        }
    };
    let mut times = Vec::new();
    if let Some(time) = time {
        time.read_run(&records, &mut times);
        for (index, record) in records.iter().enumerate().skip(times.len()) {
            match time.read(record) {
                Ok(time) => times.push(time),
                Err(reason) => return Err(at(&text, objects(&text)?[index], reason)),
            }
        }
    }
    Ok(Decoded { text: logged, records, times })
}

/// Takes only JSON Lines. The error has the number of records before the bad one.
pub(super) fn index_lines(text: &str) -> Result<Vec<Record>, (usize, String)> {
    thread_local! {
        // Requests share their shapes, so that a field's name is not resolved anew for each.
        static SHAPES: RefCell<JsonShapes> = RefCell::default();
    }
    let (mut rows, mut start, mut count) = (Rows::new(text.to_owned()), 0, 0);
    SHAPES.with_borrow_mut(|shapes| {
        for end in memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).chain([text.len()]) {
            let line = std::mem::replace(&mut start, end + 1)..end;
            if !text[line.clone()].trim_ascii_start().is_empty() {
                rows.add_json(line, shapes).map_err(|error| (count, error.to_string()))?;
                count += 1;
            }
        }
        Ok(rows.finish())
    })
}

fn objects(text: &str) -> Result<Vec<&str>, String> {
    let (mut values, mut found) =
        (serde_json::Deserializer::from_str(text).into_iter::<&RawValue>(), Vec::new());
    loop {
        let rest = text[values.byte_offset()..].trim_ascii_start();
        match values.next().transpose().map_err(|error| {
            at(text, rest, format!("what begins here is not valid JSON: {error}"))
        })? {
            Some(array) if array.get().starts_with('[') => {
                let elements = serde_json::from_str::<Vec<&RawValue>>(array.get())
                    .map_err(|error| at(text, rest, error))?;
                found.extend(elements.into_iter().map(RawValue::get));
            }
            Some(value) => found.push(value.get()),
            None => break,
        }
    }
    match found.iter().find(|value| !value.starts_with('{')) {
        Some(other) => Err(at(text, other, "a record must be a JSON object")),
        None => Ok(found),
    }
}

/// Names the line on which a part of `text` begins.
fn at(text: &str, part: &str, reason: impl std::fmt::Display) -> String {
    let before = &text.as_bytes()[..part.as_ptr().addr() - text.as_ptr().addr()];
    format!("line {}: {reason}", memchr::memchr_iter(b'\n', before).count() + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(body: impl AsRef<[u8]>) -> String {
        decode(&Bytes::copy_from_slice(body.as_ref()), None).map_or_else(
            |error| error,
            |decoded| {
                let replayed = index_lines(str::from_utf8(&decoded.text).unwrap()).unwrap();
                assert_eq!(format!("{replayed:?}"), format!("{:?}", decoded.records));
                let mut json = Vec::new();
                decoded.records.iter().for_each(|record| record.write_json(&mut json));
                String::from_utf8(json).unwrap()
            },
        )
    }

    #[test]
    fn every_way_of_sending_two_records_gives_the_same() {
        let utf_16 = "\u{feff}{\"a\":1}\r\n{\"a\":[2]}".encode_utf16().flat_map(u16::to_le_bytes);
        let bodies = [
            "{\"a\":1}\n{\"a\":[2]}\n".into(),
            "\u{feff}{\"a\":1}\r\n\r\n{\"a\":[2]}".into(),
            "{\"a\":1}{\"a\":[2]}".into(),
            "[{\"a\":1},{\"a\":[2]}]".into(),
            "[\r\n  {\r\n    \"a\":1\r\n  },\n  {\"a\":[\n2\n]}\n]\n".into(),
            Vec::from_iter(utf_16),
        ];
        for body in bodies {
            assert_eq!(outcome(body), "{\"a\":1}{\"a\":[2]}");
        }
        assert_eq!(outcome("") + &outcome(" []\n"), "");
    }

    #[test]
    fn a_bad_body_names_its_line() {
        let deep = format!("{{}}\n{{\"a\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000));
        for (body, want) in [
            (
                &b"{}\n\n{\"a\":1\n{}"[..],
                "line 3: what begins here is not valid JSON: expected `,` or `}` at line 4",
            ),
            (
                b"[{},\n{\"a\"}]",
                "line 1: what begins here is not valid JSON: expected `:` at line 2",
            ),
            (b"[{},\n7]", "line 2: a record must be a JSON object"),
            (b"a=1&b=2", "line 1: what begins here is not valid JSON"),
            (b"{}\n{\"a\":\"\xe9\"}", "line 2: not valid UTF-8"),
            (deep.as_bytes(), "line 2: the JSON is nested more than 200 deep"),
        ] {
            assert!(outcome(body).starts_with(want), "{}", outcome(body));
        }
    }
}
