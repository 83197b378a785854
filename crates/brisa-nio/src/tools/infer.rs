//! `nio inferT`: a schema for `fromSV`, with types wide enough to lose nothing.

use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};

use ahash::AHashSet;
use brisa_input::{CsvOptions, Header};
use brisa_record::Value;

use super::Remarks;
use super::cells::{Cells, Faults, Table};
use super::schema::parse_delimiter;
use crate::code::{Code, Scalar};
use crate::error::{at, damage, refusal};
use crate::records::scalar;

/// Writes `FILE.sc` for each CSV file. Its delimiter and header are found, unless they are given.
pub fn infer(
    paths: &[PathBuf],
    delimiter: Option<&str>,
    header_lines: Option<u32>,
) -> io::Result<Remarks> {
    let options = CsvOptions {
        delimiter: delimiter.map(parse_delimiter).transpose()?,
        header_line: header_lines,
        ..CsvOptions::default()
    };
    let mut remarks = Remarks::default();
    paths.iter().try_for_each(|path| infer_one(path, &options, &mut remarks))?;
    Ok(remarks)
}

fn infer_one(path: &Path, options: &CsvOptions, remarks: &mut Remarks) -> io::Result<()> {
    if !path.is_file() && (path.exists() || brisa_input::is_standard_stream(path)) {
        return Err(at(path)(refusal("it is no plain file, and the schema is written beside it")));
    }
    let table = Table::open(path, options)?.ok_or_else(|| at(path)(damage("it is empty")))?;
    let mut header = table.header.clone();
    let width = header.names.len();
    if options.header_line == Some(0) {
        header.names = Vec::from_iter((1..=width).map(|column| format!("column_{column}")));
    }
    let mut columns = vec![Seen::default(); width];
    let work = move |cells: &Cells, faults: &mut Faults| {
        let mut columns = vec![Seen::default(); width];
        cells.for_each(faults, |index, value, _| columns[index].merge(Seen::of(value)));
        columns
    };
    let merge = |parts: Vec<Seen>| {
        columns.iter_mut().zip(parts).for_each(|(column, part)| column.merge(part));
        Ok(())
    };
    table.for_each(width, work, merge, remarks)?;
    let doubts = header.doubts.iter().map(|(doubt, _)| format!("{}: {doubt}", path.display()));
    remarks.messages.extend(doubts);
    let schema = path.with_added_extension("sc");
    std::fs::write(&schema, render(&header, &columns)).map_err(at(&schema))
}

/// What a column's cells have been.
#[derive(Clone, Copy, Default)]
struct Seen {
    /// The least and the greatest.
    integers: Option<(i128, i128)>,
    has_float: bool,
    has_text: bool,
    has_line_break: bool,
    bytes: u64,
}

impl Seen {
    fn of(value: Value) -> Self {
        let text = value.as_str().unwrap_or_default();
        let digits = text.trim_ascii().trim_start_matches(['-', '+']);
        let is_whole = digits.bytes().all(|byte| byte.is_ascii_digit());
        let mut seen = Self {
            has_line_break: text.contains('\n'),
            bytes: text.len() as u64 + 4,
            ..Self::default()
        };
        match scalar(value) {
            Ok(Scalar::Missing) => {}
            // As numbers, `007` would lose its zeros, and a long id its last digits.
            Ok(Scalar::Integer(integer)) if !(digits.len() > 1 && digits.starts_with('0')) => {
                seen.integers = Some((integer, integer))
            }
            Ok(Scalar::Float(_)) if !is_whole => seen.has_float = true,
            _ => seen.has_text = true,
        }
        seen
    }

    fn merge(&mut self, other: Self) {
        let both = self.integers.zip(other.integers).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
        self.integers = both.or(self.integers).or(other.integers);
        self.has_float |= other.has_float;
        self.has_text |= other.has_text;
        self.has_line_break |= other.has_line_break;
        self.bytes += other.bytes;
    }

    /// The NIO code and the input kind.
    fn describe(&self, name: &str) -> String {
        let holds = |range: std::ops::RangeInclusive<i128>| {
            self.integers
                .is_none_or(|(least, greatest)| range.contains(&least) && range.contains(&greatest))
        };
        let integer = [Code::I32, Code::I64, Code::U64]
            .into_iter()
            .find(|code| code.integers().is_some_and(holds));
        match integer.filter(|_| self.integers.is_some() && !self.has_float) {
            Some(code) if !self.has_text => format!("{}\td", code.letter()),
            _ if !self.has_text && holds(-(1 << 53)..=1 << 53) => "d\tf".to_owned(),
            _ => {
                let pointer = if self.bytes < 1 << 30 { 'i' } else { 'l' };
                format!("{pointer}\tx\t@{name}.{}", if self.has_line_break { "LI" } else { "Dn" })
            }
        }
    }
}

fn render(header: &Header, columns: &[Seen]) -> String {
    let delimiter = match header.dialect.delimiter {
        b'\t' => "\\t".to_owned(),
        byte if byte.is_ascii_graphic() && byte != b'#' => char::from(byte).to_string(),
        byte => format!("\\x{byte:02x}"),
    };
    let mut schema = format!(
        "--delim={delimiter}\n--nHeader={}\n# name, NIO code, input kind, repository\n",
        header.first_line
    );
    let mut taken = AHashSet::new();
    for ((name, column), number) in header.names.iter().zip(columns).zip(1..) {
        // A name becomes a file's, so it must neither lead elsewhere nor read as an option or a format.
        let plain = String::from_iter(
            name.chars().take(50).map(|c| if c.is_alphanumeric() { c } else { '_' }),
        );
        let mut name = if plain == "_" { format!("column_{number}") } else { plain };
        while !taken.insert(name.to_lowercase()) {
            name = format!("{name}_{number}");
        }
        let _ = writeln!(schema, "{name}\t{}", column.describe(&name));
    }
    schema
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::from_sv;

    /// The rows that `fromSV` makes with the inferred schema.
    fn converted(csv: &str) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        let (inputs, schema) = ([folder.path().join("in")], folder.path().join("in.sc"));
        std::fs::write(&inputs[0], csv).unwrap();
        infer(&inputs, None, None).unwrap();
        std::fs::write(&schema, std::fs::read_to_string(&schema).unwrap() + "--zip").unwrap();
        let mut rows = Vec::new();
        assert_eq!(from_sv(&schema, &inputs, &mut rows).unwrap().faults, 0, "{csv:?}");
        rows
    }

    #[test]
    fn a_header_may_take_several_lines() {
        for csv in ["\"a\nb,c\",d\n1,2\n", "a,\"b\n\"\n1,\"2\"\n"] {
            assert_eq!(converted(csv), [1, 2].map(i32::to_ne_bytes).concat(), "{csv:?}");
        }
    }
}
