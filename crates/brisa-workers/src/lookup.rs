use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ahash::AHashMap;
use brisa_input::{CsvOptions, is_standard_stream};
use brisa_record::{Field, Record, RecordKey, Value};
use brisa_runtime::{Context, Declaration, Error, NoKey, Place, Result, Worker};
use brisa_topology::list_fields;
use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::format::{DecimalMark, Delimiter, EncodingName, Format};
use crate::input::{Decoded, Decoder, FieldType, Files, Input, Jobs, check_named};

/// Reading more than this would hold up the other stages.
const LARGE_FILE: u64 = 8 << 20;

/// Adds fields from a table in a file.
///
/// Emits each record plus the `fields` of its row there, which are missing if it has none. Values
/// match by their text, as keys do, and a missing one matches nothing. The file is read once, at the
/// start. A bad row in it fails the run, and so do two rows that differ under one key.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Lookup {
    /// The file, or a glob.
    path: PathBuf,
    /// Each field of the record, and the file's column that it must match: { status = "code" }.
    #[schemars(with = "BTreeMap<String, String>")]
    on: IndexMap<String, String>,
    /// The columns to add. By default all others, and then none may be a field of the record's already.
    #[schemars(with = "Option<Vec<String>>")]
    fields: Option<IndexSet<String>>,
    /// As for `read`.
    format: Option<Format>,
    /// As for `read`.
    encoding: Option<EncodingName>,
    /// As for `read`.
    delimiter: Option<Delimiter>,
    /// As for `read`.
    decimal: Option<DecimalMark>,
    /// As for `read`.
    columns: Option<Vec<String>>,
    /// As for `read`.
    header: Option<u32>,
    /// As for `read`.
    quotes: Option<bool>,
    /// As for `read`.
    #[serde(default)]
    missing: Vec<String>,
    /// As for `read`.
    #[serde(default)]
    types: BTreeMap<String, FieldType>,
    #[serde(skip)]
    key: Vec<Field>,
    #[serde(skip)]
    table: Arc<Table>,
}

#[derive(Default)]
struct Table {
    fields: Vec<Field>,
    rows: AHashMap<RecordKey, Record>,
    has_matched: AtomicBool,
    has_missed: AtomicBool,
}

impl Lookup {
    fn input(&self) -> Input {
        let csv = CsvOptions {
            delimiter: self.delimiter.map(|delimiter| delimiter.0),
            decimal: self.decimal.map(Into::into),
            columns: self.columns.clone(),
            header_line: self.header,
            plain_quotes: self.quotes == Some(false),
        };
        let encoding = self.encoding.map(|name| name.0);
        Input {
            path: self.path.clone(),
            format: self.format,
            encoding,
            csv,
            types: self.types.clone(),
            missing: self.missing.clone(),
            ..Input::default()
        }
    }

    fn others<'a>(&self, columns: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let is_other = |name: &&str| !self.on.values().any(|column| column == name);
        match &self.fields {
            Some(fields) => fields.iter().cloned().collect(),
            None => columns.into_iter().filter(is_other).map(String::from).collect(),
        }
    }

    fn load(&self, place: &Place) -> std::result::Result<Table, String> {
        let input = Arc::new(self.input());
        let (mut decoder, mut rows) = (Decoder::new(input.clone()), Vec::new());
        for job in Files::new(input, place.clone(), None).all() {
            let Decoded { file, lines, good, bad, .. } = decoder.decode(job?)?;
            let at = |line: u32| (file.clone(), lines.start + u64::from(line));
            if let Some(bad) = bad.first() {
                return Err(format!("{}:{}: {}", file.note.name, at(bad.line).1, bad.reason));
            }
            rows.extend(good.lines.into_iter().map(at).zip(good.records));
        }
        let records = || rows.iter().map(|(_, record)| record);
        let mut shape = None;
        let reshaped = records().filter(|record| {
            std::mem::replace(&mut shape, record.shape_id()).is_none_or(|last| Some(last) != shape)
        });
        let columns = IndexSet::<&str>::from_iter(
            reshaped.flat_map(|record| record.fields().map(|(name, _)| name)),
        );
        let to_fields = |names: &mut dyn Iterator<Item = &String>| {
            Vec::from_iter(names.map(|name| Field::new(name)))
        };
        let (key, fields) = (
            to_fields(&mut self.on.values()),
            to_fields(&mut self.others(columns.iter().copied()).iter()),
        );
        let is_absent = |field: &&Field| {
            !rows.is_empty() && records().all(|record| field.get(record).is_none())
        };
        if let Some(field) = key.iter().chain(&fields).find(is_absent) {
            return Err(format!(
                "{} has no column `{}`; it has {}",
                self.path.display(),
                field.name(),
                list_fields(columns)
            ));
        }

        let mut table =
            Table { rows: AHashMap::with_capacity(rows.len()), fields, ..Table::default() };
        for ((file, line), record) in rows {
            let (own_key, values) =
                (RecordKey::of(&record, &key), |row| RecordKey::of(row, &table.fields));
            if own_key.values().any(Value::is_null) {
                continue;
            } else if table
                .rows
                .get(&own_key)
                .is_some_and(|earlier| values(earlier) != values(&record))
            {
                return Err(format!(
                    "{}:{line}: an earlier row has the key {own_key:?} too, with other values",
                    file.note.name
                ));
            }
            table.rows.entry(own_key).or_insert(record);
        }
        Ok(table)
    }
}

impl Worker for Lookup {
    type In = Record;
    type Key = NoKey;
    type State = ();
    type Out = Record;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.pure();
        self.on.keys().for_each(|field| stage.needs_field("on", field));
        if self.on.is_empty() {
            stage.refuse("on", "it names no field; write { field = \"column\" }");
        }
        if is_standard_stream(&self.path) {
            stage.refuse("path", "a table is read from a file");
        }
        let input = self.input();
        let columns = input.declare(stage);
        if let Some(columns) = &columns {
            let named = self.on.values().map(|name| ("on", name.as_str()));
            let added = self.fields.iter().flatten().map(|name| ("fields", name.as_str()));
            if let Err((option, reason)) = check_named(&self.path, columns, named.chain(added)) {
                stage.refuse(option, reason);
            }
        }
        if input.total_bytes().is_none_or(|bytes| bytes > LARGE_FILE) {
            stage.blocking();
        }
        if columns.is_some() || self.fields.is_some() {
            stage.adds_fields(self.others(columns.iter().flatten().map(String::as_str)));
        } else {
            // Without `fields`, it overwrites none.
            stage.changes_only([""; 0]);
        }
    }

    fn start(&mut self, place: &Place) -> Result {
        self.key = self.on.keys().map(|name| Field::new(name)).collect();
        self.table = place.shared(|| self.load(place).map_err(Error::fatal))?;
        Ok(())
    }

    fn process(&mut self, record: &Record, (): &mut (), context: &mut Context<Self>) -> Result {
        let mut fields = self.table.fields.iter().filter(|_| self.fields.is_none());
        if let Some(name) =
            fields.find_map(|field| record.exactly(field.name()).map(|_| field.name()))
        {
            return Err(Error::reject(format_args!(
                "the table's column `{name}` would replace the record's own; list the ones to add in `fields`"
            )));
        }
        let (row, mut joined) =
            (self.table.rows.get(&RecordKey::of(record, &self.key)), record.share());
        let outcome = if row.is_some() { &self.table.has_matched } else { &self.table.has_missed };
        if !outcome.load(Relaxed) {
            outcome.store(true, Relaxed);
        }
        let fields = self.table.fields.iter();
        joined.set_each(
            fields.map(|field| (field.name(), row.and_then(|row| field.get(row)).into())),
        );
        context.emit(joined);
        Ok(())
    }

    fn finish(&mut self, (): &mut (), context: &mut Context<Self>) -> Result {
        let is_futile =
            self.table.has_missed.load(Relaxed) && !self.table.has_matched.load(Relaxed);
        if is_futile && context.place().index() == 0 {
            tracing::warn!(
                "no record has matched a row of {}; see that `on` names the right column",
                self.path.display()
            );
        }
        Ok(())
    }
}
