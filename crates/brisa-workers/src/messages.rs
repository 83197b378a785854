//! Makes a record of each of a broker's messages, a batch at a time.

use std::ops::Range;
use std::sync::Arc;

use brisa_record::{JsonShapes, Record, Rows, Shape};
use brisa_runtime::{Emitter, Origin, Time};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::format::LINE;
use crate::time_options::TimeField;

/// A batch ends with the message that takes it past this.
const BATCH_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum MessageFormat {
    #[default]
    #[serde(alias = "jsonl")]
    Json,
    Text,
}

/// `T` is what a broker keeps with each message until that is a record.
pub(crate) struct Messages<T = ()> {
    /// Set for text.
    shape: Option<Arc<Shape>>,
    json_shapes: JsonShapes,
    time: Option<TimeField>,
    text: String,
    /// Each one's part of the text, its origin, and when the broker stored it.
    gathered: Vec<(Range<usize>, Origin, Time, T)>,
}

impl<T> Messages<T> {
    pub fn new(format: MessageFormat, time: Option<TimeField>) -> Self {
        let shape = matches!(format, MessageFormat::Text).then(|| Shape::of_text([LINE]));
        Self {
            shape,
            json_shapes: JsonShapes::default(),
            time,
            text: String::new(),
            gathered: Vec::new(),
        }
    }

    pub fn has_room(&self, out: &Emitter<Record>) -> bool {
        self.gathered.len() < out.room() && self.text.len() < BATCH_BYTES
    }

    pub fn add(
        &mut self,
        payload: &[u8],
        origin: Origin,
        stored_at: Time,
        tag: T,
        out: &mut Emitter<Record>,
    ) {
        let Ok(text) = str::from_utf8(payload) else {
            return out.reject(
                &payload.escape_ascii().to_string(),
                Some(origin),
                "the message is not valid UTF-8",
            );
        };
        let (start, text) = (self.text.len(), text.trim_start_matches('\u{feff}'));
        let spans_lines = self.shape.is_none() && memchr::memchr2(b'\n', b'\r', payload).is_some();
        // A record is written as it was read, and must then be one line.
        if spans_lines && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok() {
            self.text.extend(text.split(['\n', '\r']).map(str::trim_ascii));
        } else {
            self.text.push_str(text);
        }
        self.gathered.push((start..self.text.len(), origin, stored_at, tag));
    }

    /// `finish` sees each record that is emitted, with its time.
    pub fn emit(
        &mut self,
        out: &mut Emitter<Record>,
        mut finish: impl FnMut(&mut Record, Time, T),
    ) {
        let mut rows = Rows::new(self.text.as_str().into());
        rows.reserve(self.gathered.len());
        self.gathered.retain(|(range, origin, ..)| match &self.shape {
            Some(shape) => {
                rows.add_spans(shape, range.clone(), [range.clone()]);
                true
            }
            None => rows
                .add_json(range.clone(), &mut self.json_shapes)
                .map_err(|error| out.reject(&self.text[range.clone()], Some(*origin), error))
                .is_ok(),
        });
        for (mut record, (_, origin, stored_at, tag)) in
            rows.finish().into_iter().zip(self.gathered.drain(..))
        {
            match self.time.as_ref().map_or(Ok(stored_at), |time| time.read(&record)) {
                Ok(time) => {
                    finish(&mut record, time, tag);
                    out.emit_from(origin, time, record);
                }
                Err(reason) => out.reject_item(&record, Some(origin), reason),
            }
        }
        self.text.clear();
    }
}
