//! `nio fromSV`: from separated values to a file for each column.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ahash::AHashMap;
use brisa_input::CsvOptions;
use brisa_record::{Number, Value};

use super::Remarks;
use super::cells::{Cells, Faults, Table};
use super::schema::{Reading, Schema, SchemaColumn};
use crate::code::Scalar;
use crate::error::{at, damage};
use crate::records::scalar;
use crate::repository::{Interner, lock_for_appending};

/// Appends each input's rows to the schema's files, or with `--zip` writes them to `out`. If it
/// fails, those files are left as they were.
pub fn from_sv(schema: &Path, inputs: &[PathBuf], out: &mut impl Write) -> io::Result<Remarks> {
    let schema = Arc::new(Schema::load(schema)?);
    let mut remarks = Remarks::default();
    if schema.has_preprocessor {
        remarks.messages.push("`--preproc` is never run; the input is read as it is".to_owned());
    }
    let mut store = Store::open(&schema)?;
    let options = CsvOptions {
        // With a preprocessor, `--delim` describes that program's output, not this input.
        delimiter: schema.delimiter.filter(|_| !schema.has_preprocessor),
        header_line: schema.header_lines,
        columns: (schema.header_lines == Some(0)).then(Vec::new),
        ..CsvOptions::default()
    };
    let mut first_names = None;
    for input in inputs {
        let Some(table) = Table::open(input, &options)? else { continue };
        if *first_names.get_or_insert_with(|| table.header.names.clone()) != table.header.names {
            let reason = "its header differs from the first file's, and a schema goes by position";
            return Err(at(input)(damage(reason)));
        }
        let (known, width) = (schema.columns.len(), table.header.names.len());
        if width > known {
            remarks.messages.push(format!(
                "{}: the schema has {known} of its {width} columns",
                input.display()
            ));
        }
        let shared = schema.clone();
        let work = move |cells: &Cells, faults: &mut Faults| Parsed::of(&shared, cells, faults);
        table.for_each(
            width.max(known),
            work,
            |parsed| store.add(&schema, parsed, out),
            &mut remarks,
        )?;
    }
    if store.clipped > 0 {
        remarks.messages.push(format!("texts cut to their column's width: {}", store.clipped));
    }
    store.files.iter_mut().for_each(|file| file.old_length = None);
    Ok(remarks)
}

/// One chunk's numbers.
#[derive(Default)]
struct Parsed {
    /// For each column of the input. With `--zip`, the first has them all.
    bytes: Vec<Vec<u8>>,
    /// The strings for repositories, each with its column, in the order that they first came.
    strings: Vec<(usize, Box<[u8]>)>,
    /// Where in its column's bytes a pointer is wanted, and to which of `strings`.
    pointers: Vec<(u32, u32)>,
    clipped: usize,
}

impl Parsed {
    fn of(schema: &Schema, cells: &Cells, faults: &mut Faults) -> Self {
        let mut parsed = Self { bytes: vec![Vec::new(); schema.columns.len()], ..Self::default() };
        let mut seen: AHashMap<(usize, Cow<str>), u32> = AHashMap::new();
        cells.for_each(faults, |index, value, faults| {
            let Some(Some(column)) = schema.columns.get(index) else { return };
            let (out, code) = (&mut parsed.bytes[if schema.zip { 0 } else { index }], column.format.code);
            // Nearly every cell of a column of numbers is a plain one that fits.
            if let Reading::Integer(10) | Reading::Float = column.reading && code.write_plainly(value, out) {
                return;
            }
            let mut complain = |reason: &str| faults.add(|| format!("column `{}`: {reason}", column.name));
            match &column.reading {
                Reading::Integer(_) | Reading::Float => match number(value, &column.reading) {
                    Ok(number) if code.write(number, out) => {}
                    Ok(_) => complain(&format!("{} is out of the range of `{}`, so it is the nearest within", value.brief(), code.letter())),
                    Err(reason) => {
                        code.write(Scalar::Missing, out);
                        complain(&format!("{reason}, so it is NA"));
                    }
                },
                Reading::Text => {
                    let (text, width) = (value.as_str().unwrap_or_default(), column.format.width());
                    let (text, end) = (text.trim_ascii().as_bytes(), out.len() + width);
                    parsed.clipped += usize::from(text.len() > width);
                    out.extend_from_slice(text);
                    if text.is_empty() && width == 1 {
                        code.write(Scalar::Missing, out);
                    }
                    out.resize(end, 0);
                }
                Reading::Pointer(path, framing) => {
                    let whole = value.as_str().unwrap_or_default();
                    let text = whole.trim_ascii().as_bytes();
                    match framing.fit(text) {
                        Some([]) => {}
                        Some(fitting) => {
                            parsed.clipped += usize::from(fitting.len() < text.len());
                            let string = *seen.entry((index, whole.clone())).or_insert_with(|| {
                                parsed.strings.push((index, fitting.into()));
                                parsed.strings.len() as u32 - 1
                            });
                            parsed.pointers.push((out.len() as u32, string));
                        }
                        None => complain(&format!("{} holds the delimiter of {}, so it is NA; a .LS repository can hold it", value.brief(), path.display())),
                    }
                    code.write(Scalar::Missing, out);
                }
            }
        });
        parsed
    }
}

#[inline]
fn number(value: Value, reading: &Reading) -> Result<Scalar, String> {
    let not_an_integer = || format!("{} is not an integer", value.brief());
    match (reading, scalar(value)) {
        (_, Ok(Scalar::Missing)) => Ok(Scalar::Missing),
        (Reading::Integer(10), Ok(Scalar::Float(float))) => {
            let is_huge = float.abs() >= 2_f64.powi(63);
            Number::Float(float)
                .to_integer()
                .or(is_huge.then_some(float as i128))
                .map(Scalar::Integer)
                .ok_or_else(not_an_integer)
        }
        // As a float, `-0` keeps its sign.
        (Reading::Float, Ok(Scalar::Integer(0))) if value.to_text().contains('-') => {
            Ok(Scalar::Float(-0.0))
        }
        (&Reading::Integer(base @ (2 | 8 | 16)), _) => {
            let prefix = match base {
                2 => "0b",
                8 => "0o",
                _ => "0x",
            };
            let text = value.as_str().unwrap_or_default().trim_ascii().to_ascii_lowercase();
            let digits = text.strip_prefix(prefix).unwrap_or(&text);
            i128::from_str_radix(digits, base)
                .map(Scalar::Integer)
                .map_err(|_| format!("{} in base {base}", not_an_integer()))
        }
        (_, number) => number,
    }
}

/// A column's file, which is put back as it was unless the whole command succeeds.
struct ColumnFile {
    column: usize,
    path: PathBuf,
    file: File,
    old_length: Option<u64>,
    is_new: bool,
}

impl Drop for ColumnFile {
    fn drop(&mut self) {
        let _ = match self.old_length {
            Some(_) if self.is_new => std::fs::remove_file(&self.path),
            Some(length) => self.file.set_len(length),
            None => Ok(()),
        };
    }
}

struct Store {
    files: Vec<ColumnFile>,
    interners: Vec<Interner>,
    /// For each column of the input that has one.
    interner_of: AHashMap<usize, usize>,
    clipped: usize,
}

impl Store {
    fn open(schema: &Schema) -> io::Result<Self> {
        let mut store = Self {
            files: Vec::new(),
            interners: Vec::new(),
            interner_of: AHashMap::new(),
            clipped: 0,
        };
        let mut old_rows = None;
        for (index, column) in schema.columns.iter().enumerate() {
            let Some(SchemaColumn { path, format, reading, .. }) = column else { continue };
            if let Reading::Pointer(repository, _) = reading {
                store
                    .interner_of
                    .insert(index, Interner::find_or_open(&mut store.interners, repository)?);
            }
            if schema.zip {
                continue;
            }
            let (is_new, file) = (!path.exists(), lock_for_appending(path)?);
            let (length, width) = (file.metadata()?.len(), format.bytes.len() as u64);
            store.files.push(ColumnFile {
                column: index,
                path: path.clone(),
                file,
                old_length: Some(length),
                is_new,
            });
            let (rows, first) = *old_rows.get_or_insert((length / width, path));
            if length != rows * width {
                return Err(at(path)(damage(format_args!(
                    "it does not hold {rows} whole rows, as {} does, so new ones would not line up",
                    first.display()
                ))));
            }
        }
        Ok(store)
    }

    fn add(&mut self, schema: &Schema, mut parsed: Parsed, out: &mut impl Write) -> io::Result<()> {
        let (mut pointers, mut places) = (Vec::new(), Vec::new());
        for (column, text) in &parsed.strings {
            let code = schema.columns[*column].as_ref().expect("it was parsed").format.code;
            self.interners[self.interner_of[column]].intern(text, code, &mut pointers)?;
            places.push((
                if schema.zip { 0 } else { *column },
                pointers.len() - code.bytes()..pointers.len(),
            ));
        }
        for (offset, string) in parsed.pointers {
            let (column, pointer) = places[string as usize].clone();
            parsed.bytes[column][offset as usize..][..pointer.len()]
                .copy_from_slice(&pointers[pointer]);
        }
        self.clipped += parsed.clipped;
        self.interners.iter_mut().try_for_each(Interner::flush)?;
        if schema.zip {
            return out.write_all(&parsed.bytes[0]);
        }
        self.files.iter_mut().try_for_each(|ColumnFile { column, path, file, .. }| {
            file.write_all(&parsed.bytes[*column]).map_err(at(path))
        })
    }
}
