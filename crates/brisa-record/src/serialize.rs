//! From serde's types, and from JSON, to records.

use std::str::FromStr;

use serde::Serialize;

use crate::error::DecodeError;
use crate::json::JsonShapes;
use crate::record::Record;
use crate::rows::Rows;

impl Record {
    /// A record for each struct or map, in order. They share one chunk.
    pub fn serialize_each<T: Serialize>(items: &[T]) -> Vec<Result<Self, DecodeError>> {
        let mut json = Vec::new();
        let written = items.iter().map(|item| {
            let start = json.len();
            serde_json::to_writer(&mut json, item).map_err(|error| explain(item, &error))?;
            Ok(start..json.len())
        });
        let ranges: Vec<Result<_, _>> = written.collect();
        let mut rows = Rows::new(String::from_utf8(json).expect("serde_json writes UTF-8"));
        let mut shapes = JsonShapes::default();
        let added: Vec<_> =
            ranges.into_iter().map(|range| rows.add_json(range?, &mut shapes)).collect();
        let mut records = rows.finish().into_iter();
        let mut next = |()| records.next().expect("each added row is a record");
        added.into_iter().map(|outcome| outcome.map(&mut next)).collect()
    }
}

/// Tracking the path is slow, so it waits for a failure.
fn explain(item: &impl Serialize, error: &serde_json::Error) -> DecodeError {
    let mut discard = serde_json::Serializer::new(std::io::sink());
    DecodeError(match serde_path_to_error::serialize(item, &mut discard) {
        Err(tracked) if tracked.path().iter().len() > 0 => {
            format!("field `{}`: {error}", tracked.path())
        }
        _ => error.to_string(),
    })
}

/// Reads one JSON object.
impl FromStr for Record {
    type Err = DecodeError;

    fn from_str(json: &str) -> Result<Self, DecodeError> {
        // Outside a string a line break is only space, and the record must fit on one line.
        let mut rows = Rows::new(json.replace(['\n', '\r'], " "));
        rows.add_json(0..json.len(), &mut JsonShapes::default())?;
        Ok(rows.finish().pop().expect("a row was added"))
    }
}
