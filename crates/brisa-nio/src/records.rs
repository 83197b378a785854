//! Between rows and records. NA is null, inline text and repositories' strings are strings, and a
//! column of several numbers is a list.

use std::io;
use std::sync::Arc;

use brisa_record::{Number, OwnedValue, Record, RowBuilder, Type, Value};

use crate::code::{Code, Scalar};
use crate::error::damage;
use crate::layout::Column;
use crate::name::Name;
use crate::repository::{Interner, Repository, unpadded};

/// `6C` is text, and a lone `C` is a number.
fn is_inline_text(column: &Column) -> bool {
    column.code == Code::U8 && column.dimensions.len() == 1
}

/// Makes records of one file's rows.
#[derive(Clone)]
pub struct RecordDecoder {
    rows: RowBuilder,
    columns: Arc<[(Column, Option<Repository>)]>,
    values: Vec<OwnedValue>,
}

impl RecordDecoder {
    /// `fields` has a name for each column.
    pub fn new(name: &Name, fields: &[String]) -> io::Result<Self> {
        name.check_fields(fields.len())?;
        let columns = name.layout.columns().iter().enumerate().map(|(index, column)| {
            let path = name.specs.get(index).and_then(|spec| spec.repository.as_ref());
            Ok((column.clone(), path.map(Repository::open).transpose()?))
        });
        Ok(Self {
            rows: RowBuilder::new(fields),
            columns: columns.collect::<io::Result<_>>()?,
            values: Vec::new(),
        })
    }

    /// The most text that one row can take from repositories. It reads them through.
    pub fn most_string_bytes(&self) -> usize {
        let most = |(column, repository): &(Column, Option<Repository>)| {
            repository.as_ref().map_or(0, Repository::longest).saturating_mul(column.width())
        };
        self.columns.iter().map(most).fold(0, usize::saturating_add)
    }

    /// Adds the record of one row.
    pub fn decode(&mut self, row: &[u8]) -> io::Result<()> {
        self.values.clear();
        for ((column, repository), name) in self.columns.iter().zip(self.rows.names()) {
            let bytes = &row[column.bytes.clone()];
            let value = match is_inline_text(column) && repository.is_none() {
                true => text(unpadded(bytes)),
                false => decode(column.code, &column.dimensions, repository.as_ref(), bytes),
            };
            self.values
                .push(value.map_err(|error| damage(format_args!("field `{name}`: {error}")))?);
        }
        self.rows.add(self.values.iter().map(OwnedValue::borrow));
        Ok(())
    }

    /// The records that were added since the last call.
    pub fn take(&mut self) -> Vec<Record> {
        self.rows.take()
    }
}

fn text(bytes: &[u8]) -> io::Result<OwnedValue> {
    let text = str::from_utf8(bytes)
        .map_err(|_| damage(format_args!("\"{}\" is not UTF-8", bytes.escape_ascii())))?;
    Ok(Some(text).filter(|text| !text.is_empty()).into())
}

fn decode(
    code: Code,
    dimensions: &[usize],
    repository: Option<&Repository>,
    bytes: &[u8],
) -> io::Result<OwnedValue> {
    if let [count, inner @ ..] = dimensions {
        let elements = bytes
            .chunks_exact(bytes.len() / count)
            .map(|part| decode(code, inner, repository, part));
        return elements.collect::<io::Result<Vec<_>>>().map(OwnedValue::list);
    }
    Ok(match (code.read(bytes), repository) {
        (Scalar::Missing, _) => Value::NULL.into(),
        (Scalar::Integer(pointer), Some(repository)) => text(repository.get_unpadded(pointer)?)?,
        (Scalar::Integer(integer), None) => Number::Integer(integer).into(),
        // JSON has no number for these.
        (Scalar::Float(f64::INFINITY), _) => "inf".into(),
        (Scalar::Float(f64::NEG_INFINITY), _) => "-inf".into(),
        (Scalar::Float(float), _) if code == Code::F32 => (float as f32).into(),
        (Scalar::Float(float), _) => float.into(),
    })
}

/// A value where a number is needed, which may be an infinity here.
#[inline]
pub(crate) fn scalar(value: Value) -> Result<Scalar, String> {
    match value.number() {
        Ok(None) => Ok(Scalar::Missing),
        Ok(Some(Number::Integer(integer))) => Ok(Scalar::Integer(integer)),
        Ok(Some(Number::Float(float))) => Ok(Scalar::Float(float)),
        Err(error) => {
            let text = value.to_text();
            let spells_infinity = |float: &f64| float.is_infinite() && text.contains(['i', 'I']);
            text.trim()
                .parse()
                .ok()
                .filter(spells_infinity)
                .map(Scalar::Float)
                .ok_or_else(|| error.to_string())
        }
    }
}

/// Makes rows of records' values. One that a column cannot hold as it is gets refused.
pub struct RecordEncoder {
    /// With an index into `interners`.
    columns: Vec<(Column, Option<usize>)>,
    interners: Vec<Interner>,
}

impl RecordEncoder {
    /// Opens the name's repositories, to add to them.
    pub fn new(name: &Name) -> io::Result<Self> {
        let mut encoder = Self { columns: Vec::new(), interners: Vec::new() };
        for (index, column) in name.layout.columns().iter().enumerate() {
            let path = name.specs.get(index).and_then(|spec| spec.repository.as_ref());
            let interner = path
                .map(|path| Interner::find_or_open(&mut encoder.interners, path))
                .transpose()?;
            encoder.columns.push((column.clone(), interner));
        }
        Ok(encoder)
    }

    /// Appends a row of these values, one for each column. If one does not fit, it appends nothing
    /// and gives that one's index and the reason.
    pub fn encode<'a>(
        &mut self,
        values: impl IntoIterator<Item = Value<'a>>,
        out: &mut Vec<u8>,
    ) -> Result<(), (usize, String)> {
        let start = out.len();
        for (index, ((column, interner), value)) in self.columns.iter().zip(values).enumerate() {
            let mut interner = interner.map(|interner| &mut self.interners[interner]);
            let outcome = match is_inline_text(column) && interner.is_none() {
                true => encode_text(value, column.width(), out),
                false => encode(column.code, &column.dimensions, &mut interner, value, out),
            };
            if let Err(reason) = outcome {
                out.truncate(start);
                return Err((index, reason));
            }
        }
        Ok(())
    }

    /// Writes the repositories' new strings. That must come before the rows are written.
    pub fn flush(&mut self) -> io::Result<()> {
        self.interners.iter_mut().try_for_each(Interner::flush)
    }
}

fn encode_text(value: Value, width: usize, out: &mut Vec<u8>) -> Result<(), String> {
    let text = if value.is_null() { "".into() } else { value.to_text() };
    if text.len() > width {
        return Err(format!("{} is longer than {width} bytes", value.brief()));
    }
    out.extend_from_slice(text.as_bytes());
    out.resize(out.len() + width - text.len(), 0);
    Ok(())
}

fn encode(
    code: Code,
    dimensions: &[usize],
    interner: &mut Option<&mut Interner>,
    value: Value,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let misfit = |what: &str| Err(format!("{} {what}", value.brief()));
    if let [count, inner @ ..] = dimensions {
        if value.is_null() {
            return (0..*count).try_for_each(|_| encode(code, inner, interner, value, out));
        } else if value.type_of() != Type::List || value.elements().count() != *count {
            return misfit(&format!("is not a list of {count}"));
        }
        return value
            .elements()
            .try_for_each(|element| encode(code, inner, interner, element, out));
    }
    let text =
        interner.as_mut().filter(|_| !value.is_null()).map(|interner| (interner, value.to_text()));
    let number = match text {
        Some((interner, text)) if !text.is_empty() => {
            return match interner.framing.fit(text.as_bytes()) == Some(text.as_bytes()) {
                true => {
                    interner.intern(text.as_bytes(), code, out).map_err(|error| error.to_string())
                }
                false => misfit(&format!("does not fit in {}", interner.path.display())),
            };
        }
        _ => scalar(value)?,
    };
    let loses_digits =
        matches!(number, Scalar::Float(float) if Number::Float(float).to_integer().is_none());
    if loses_digits && code.integers().is_some() {
        return misfit(&format!("is not an integer of type `{}`", code.letter()));
    } else if !code.write(number, out) {
        return misfit(&format!("is out of the range of type `{}`", code.letter()));
    }
    Ok(())
}
