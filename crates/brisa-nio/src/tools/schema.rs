//! The schema that tells `fromSV` how to read each column.

use std::io;
use std::path::{Path, PathBuf};

use crate::error::{at, refusal};
use crate::layout::{Column, Layout};
use crate::name::uncommented_lines;
use crate::repository::Framing;

#[derive(Default)]
pub(super) struct Schema {
    pub delimiter: Option<u8>,
    pub header_lines: Option<u32>,
    /// Whole rows go to standard output, in place of a file for each column.
    pub zip: bool,
    /// One for each column of the input. `None` skips it.
    pub columns: Vec<Option<SchemaColumn>>,
    pub has_preprocessor: bool,
}

pub(super) struct SchemaColumn {
    pub name: String,
    pub path: PathBuf,
    pub format: Column,
    pub reading: Reading,
}

/// What a cell is read as.
pub(super) enum Reading {
    /// An integer in this base.
    Integer(u32),
    Float,
    Text,
    Pointer(PathBuf, Framing),
}

impl Schema {
    pub fn load(path: &Path) -> io::Result<Self> {
        let (mut schema, mut shared) = (Self::default(), "strings".to_owned());
        for (line, number) in uncommented_lines(path).map_err(at(path))?.iter().zip(1..) {
            let outcome = match line.strip_prefix("--") {
                _ if line.is_empty() => Ok(()),
                Some(option) => schema.set(option, &mut shared),
                None => column(line, &shared).map(|column| schema.columns.push(column)),
            };
            outcome.map_err(at(format!("{}:{number}", path.display())))?;
        }
        match schema.columns.iter().any(Option::is_some) {
            true => Ok(schema),
            false => {
                Err(at(path)(refusal("it names no column; `inferT` writes a schema to start from")))
            }
        }
    }

    fn set(&mut self, option: &str, shared: &mut String) -> io::Result<()> {
        let (name, value) = option.split_once(['=', ':']).unwrap_or((option, ""));
        match (name.trim(), value.trim()) {
            ("delim", value) => self.delimiter = Some(parse_delimiter(value)?),
            ("nHeader", value) => {
                self.header_lines =
                    Some(value.parse().map_err(|_| refusal("`--nHeader` is a number of lines"))?)
            }
            ("zip", _) => self.zip = true,
            ("shared", value) => value.clone_into(shared),
            ("preproc", _) => self.has_preprocessor = true,
            ("maxLog", _) => {}
            _ => {
                return Err(refusal(format_args!(
                    "unknown option `--{name}`; choose from --delim, --nHeader, --zip and --shared"
                )));
            }
        }
        Ok(())
    }
}

/// One ASCII character, `\t`, `\0` or `\xNN`.
pub(super) fn parse_delimiter(text: &str) -> io::Result<u8> {
    let byte = match text.as_bytes() {
        [byte] => Some(*byte),
        br"\t" => Some(b'\t'),
        br"\0" => Some(0),
        _ => text.strip_prefix("\\x").and_then(|digits| u8::from_str_radix(digits, 16).ok()),
    };
    let byte = byte.filter(|byte| byte.is_ascii() && !b"\"\r\n".contains(byte));
    byte.ok_or_else(|| refusal(r"a delimiter is one ASCII character, \t, \0 or such as \x20"))
}

fn column(line: &str, shared: &str) -> io::Result<Option<SchemaColumn>> {
    let words = Vec::from_iter(line.split_whitespace());
    let [name, format, kind, rest @ ..] = &words[..] else {
        return if words[0] == "_" {
            Ok(None)
        } else {
            Err(refusal("a column is a name, an NIO code and an input kind, as in `price d f`"))
        };
    };
    if *name == "_" {
        return Ok(None);
    }
    let layout: Layout = format.parse()?;
    let column = &layout.columns()[0];
    let reading = match (*kind, rest) {
        ("b", []) => Reading::Integer(2),
        ("o", []) => Reading::Integer(8),
        ("d", []) => Reading::Integer(10),
        ("h", []) => Reading::Integer(16),
        ("f", []) => Reading::Float,
        ("c", []) => Reading::Text,
        ("x", [repository]) if repository.len() > 1 && repository.starts_with('@') => {
            let path = PathBuf::from(if *repository == "@@" { shared } else { &repository[1..] });
            Framing::of(&path).map(|framing| Reading::Pointer(path, framing))?
        }
        _ => {
            return Err(refusal(
                "the input kind is d, b, o, h, f, c, or x followed by @REPOSITORY",
            ));
        }
    };
    let fits = match reading {
        Reading::Text => column.code.bytes() == 1,
        Reading::Pointer(..) => column.width() == 1 && column.code.integers().is_some(),
        Reading::Integer(_) | Reading::Float => column.width() == 1,
    };
    if !fits || layout.columns().len() > 1 {
        return Err(refusal(format_args!(
            "the input kind `{kind}` cannot be stored as `{format}`"
        )));
    }
    Ok(Some(SchemaColumn {
        name: (*name).to_owned(),
        path: format!("{name}.N{format}").into(),
        format: column.clone(),
        reading,
    }))
}
