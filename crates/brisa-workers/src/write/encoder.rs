//! Turns records into the bytes of each format.

use std::io;

use brisa_nio::{Name, RecordEncoder};
use brisa_record::csv::CellWriter;
use brisa_record::{Record, Value};

use super::columns::Columns;
use crate::format::LINE;

pub(super) struct Encoder {
    pub rows: RowEncoder,
    /// For CSV and NIO, the first record's unless they are known before.
    pub columns: Option<Columns>,
    pub needs_header: bool,
}

pub(super) enum RowEncoder {
    Text,
    Jsonl,
    Csv(CellWriter),
    Nio(RecordEncoder, Name),
}

impl Encoder {
    /// Appends the header, if one is due and the columns are known.
    pub fn begin(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        match (&mut self.rows, &self.columns) {
            (RowEncoder::Csv(writer), Some(columns)) if self.needs_header => {
                writer.guarded_row(columns.names().map(Value::text), out);
            }
            (RowEncoder::Nio(_, name), Some(columns)) => {
                name.check_fields(columns.names().len())?
            }
            _ => {}
        }
        Ok(())
    }

    /// `refuse` gets the index of each record that the format cannot hold, and the reason.
    pub fn encode(
        &mut self,
        records: &[Record],
        out: &mut Vec<u8>,
        refuse: impl Fn(usize, String),
    ) -> io::Result<()> {
        let mut values = Vec::new();
        for (index, record) in records.iter().enumerate() {
            if self.columns.is_none()
                && matches!(self.rows, RowEncoder::Csv(_) | RowEncoder::Nio(..))
            {
                let names = Vec::from_iter(record.fields().map(|(name, _)| name.to_owned()));
                self.columns = (!names.is_empty()).then(|| Columns::found(&names));
                self.begin(out)?;
            }
            self.encode_one(record, &mut values, out)
                .unwrap_or_else(|reason| refuse(index, reason));
        }
        Ok(())
    }

    #[inline]
    fn encode_one<'a>(
        &mut self,
        record: &'a Record,
        values: &mut Vec<Value<'a>>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        if let Some(columns) = &mut self.columns {
            columns.pick(record, values)?;
        }
        match (&mut self.rows, &self.columns) {
            (RowEncoder::Text, None) => write_line(
                record.get(LINE).or_else(|| only(record.fields().map(|(_, value)| value))),
                out,
            )?,
            (RowEncoder::Text, Some(_)) => write_line(only(values.iter().copied()), out)?,
            (RowEncoder::Jsonl, None) => {
                record.write_json(out);
                out.push(b'\n');
            }
            (RowEncoder::Jsonl, Some(columns)) => {
                Record::from_fields(columns.names().zip(values.iter().map(|&value| value.into())))
                    .write_json(out);
                out.push(b'\n');
            }
            (_, None) => return Err("the record has no field to make a column of".to_owned()),
            (RowEncoder::Csv(writer), _) if values.len() == 1 => {
                writer.guarded_row(values.iter().copied(), out)
            }
            (RowEncoder::Csv(writer), _) => writer.row(values.iter().copied(), out),
            (RowEncoder::Nio(encoder, _), Some(columns)) => {
                encoder.encode(values.iter().copied(), out).map_err(|(index, reason)| {
                    format!("field `{}`: {reason}", columns.names().nth(index).unwrap_or_default())
                })?
            }
        }
        Ok(())
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

fn write_line(value: Option<Value>, out: &mut Vec<u8>) -> Result<(), &'static str> {
    let value =
        value.ok_or("text needs a `line` field, or only one field; JSON Lines takes any")?;
    let text = if value.is_null() { "".into() } else { value.to_text() };
    if memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some() {
        return Err("the text holds a line break, so it would read back as several records");
    }
    out.extend_from_slice(text.as_bytes());
    out.push(b'\n');
    Ok(())
}
