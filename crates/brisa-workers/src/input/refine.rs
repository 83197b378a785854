//! Applies `missing`, `types` and `time` to decoded records, whatever their format.

use std::sync::Arc;

use brisa_record::{Decimal, Field, OwnedValue, Record, Type, Value};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Bad, Good, Input, Original};
use crate::time_options::TimeField;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FieldType {
    #[serde(alias = "string")]
    Text,
    Number,
    #[serde(alias = "bool")]
    Boolean,
}

impl FieldType {
    /// `None` if the value can stay as it is.
    fn convert(self, value: Value) -> Result<Option<OwnedValue>, String> {
        let text = value.as_str();
        let cell = match (&text, value.type_of()) {
            (Some(text), Type::Text) => Value::cell(text, Decimal::NoComma),
            _ => value,
        };
        Ok(match (self, value.type_of()) {
            (Self::Text, Type::Text)
            | (Self::Number, Type::Number)
            | (Self::Boolean, Type::Boolean) => None,
            _ if cell.is_null() => Some(Value::NULL.into()),
            (Self::Text, _) => Some(text.clone().unwrap_or_else(|| value.to_text()).into()),
            (Self::Number, _) => {
                let number = cell.number().map_err(|error| error.to_string())?;
                // One that JSON can spell keeps its digits, however many they are.
                let spelled =
                    Some(cell.settle()).filter(|own| own.borrow().type_of() == Type::Number);
                Some(spelled.unwrap_or_else(|| number.into()))
            }
            (Self::Boolean, _) => {
                let digit = cell.as_u64().filter(|&digit| digit <= 1).map(|digit| digit == 1);
                Some(
                    cell.as_bool()
                        .or(digit)
                        .ok_or_else(|| format!("{} is not true or false", value.brief()))?
                        .into(),
                )
            }
        })
    }
}

#[derive(Clone)]
pub(super) struct Refiner {
    input: Arc<Input>,
    types: Vec<(Field, FieldType)>,
    /// Each thread has its own, since each has its own shapes for JSON.
    time: Option<TimeField>,
}

impl Refiner {
    pub fn new(input: Arc<Input>) -> Self {
        let types = input.types.iter().map(|(name, kind)| (Field::new(name), *kind)).collect();
        Self { types, time: input.time.clone(), input }
    }

    /// Moves the rows that cannot be refined to `bad`.
    pub fn refine(&self, good: &mut Good, bad: &mut Vec<Bad>) {
        let changes = !(self.types.is_empty() && self.input.missing.is_empty());
        if !changes && self.time.is_none() {
            return;
        }
        self.input.first_time.get_or_init(|| self.doubt_time(good.records.first()));
        let (Good { records, lines, times }, mut kept) = (good, 0);
        times.reserve(records.len());
        if let (false, Some(time)) = (changes, &self.time) {
            time.read_run(records, times);
            kept = times.len();
        }
        for index in times.len()..records.len() {
            let (record, line) = (&mut records[index], lines[index]);
            let as_read = changes.then(|| record.share());
            let changed = as_read.as_ref().map_or(Ok(()), |read| self.change(read, record));
            match changed
                .and_then(|()| self.time.as_ref().map(|time| time.read(record)).transpose())
            {
                Ok(time) => {
                    times.extend(time);
                    if kept < index {
                        records.swap(kept, index);
                        lines[kept] = line;
                    }
                    kept += 1;
                }
                Err(reason) => {
                    let original = Original::Record(as_read.unwrap_or_else(|| record.share()));
                    bad.push(Bad { line, original, reason });
                }
            }
        }
        records.truncate(kept);
        lines.truncate(kept);
        bad.sort_by_key(|bad| bad.line);
    }

    fn doubt_time(&self, first: Option<&Record>) {
        if let Some(TimeField { field, format }) = &self.time
            && let Some(value) = first.and_then(|record| field.get(record))
            && format.may_misread(value)
        {
            tracing::warn!(
                "field `{}`: {value} is read as seconds since 1970; set `time_format` to \"serial\" if it is a spreadsheet's date, or else to \"s\"",
                field.name()
            );
        }
    }

    fn change(&self, read: &Record, record: &mut Record) -> Result<(), String> {
        if !self.input.missing.is_empty() {
            for (name, value) in read.fields() {
                let text = value.as_str().unwrap_or_else(|| value.to_text());
                if self.input.missing.iter().any(|spelling| spelling == text.trim_ascii()) {
                    record.set(name, Value::NULL);
                }
            }
        }
        for (field, kind) in &self.types {
            let converted = field.get(record).map(|value| kind.convert(value)).transpose();
            if let Some(value) =
                converted.map_err(|reason| format!("field `{}`: {reason}", field.name()))?.flatten()
            {
                record.replace(field.name(), value);
            }
        }
        Ok(())
    }
}
