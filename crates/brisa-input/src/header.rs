//! Finds a CSV file's dialect and column names.

use std::io;

use ahash::AHashMap;
use brisa_record::Decimal;
use brisa_record::csv::{DELIMITERS, Dialect, Fault, LONGEST_ROW, Scanner};
use serde::{Deserialize, Serialize};

use crate::chunks::{Chunks, invalid, too_long};
use crate::sample::{LONGEST_TITLE, Row, SAMPLE_ROWS, Sample};
use crate::text::Invalid;

/// No CSV file may have more columns.
const MOST_COLUMNS: usize = 100_000;
/// Beyond this, the sample makes do with the few rows that it needs.
const SAMPLE_BYTES: usize = 256 << 10;

/// What is known of a CSV file beforehand. The rest is found from its first rows.
#[derive(Clone, Debug, Default)]
pub struct CsvOptions {
    /// An ASCII character.
    pub delimiter: Option<u8>,
    /// Quotes are characters like any other.
    pub plain_quotes: bool,
    /// The decimal mark.
    pub decimal: Option<Decimal>,
    /// The line that the header is on, or 0 if there is none.
    pub header_line: Option<u32>,
    /// Names in place of a header's. Unless `header_line` says so, the file then has none.
    pub columns: Option<Vec<String>>,
}

/// The top of a CSV file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    /// The columns. One without a name is `column_N`, and a name used again gains `_2`, `_3` and so on.
    pub names: Vec<String>,
    /// How the rows are written.
    pub dialect: Dialect,
    /// How many lines come before the first row of data.
    pub lines: u32,
    /// How many of those hold a title.
    pub title_lines: usize,
    /// The line that it begins on, or 0 if there is none. A quoted name may take it over several.
    #[serde(skip)]
    pub first_line: u32,
    /// What the first rows leave open, each with the option of `read` that would settle it.
    #[serde(skip)]
    pub doubts: Vec<(String, &'static str)>,
}

impl Header {
    /// With what the options say in place of what was found.
    #[must_use]
    pub fn overridden(mut self, options: &CsvOptions) -> Self {
        let Dialect { delimiter, decimal, padded, .. } = self.dialect;
        let (delimiter, decimal) =
            (options.delimiter.unwrap_or(delimiter), options.decimal.unwrap_or(decimal));
        self.dialect = Dialect { delimiter, decimal, padded, quotes: !options.plain_quotes };
        Self { names: options.columns.clone().unwrap_or(self.names), ..self }
    }
}

impl Chunks {
    /// Reads past the header, after which the chunks hold rows of CSV. `None` means that the input
    /// holds nothing at all.
    pub fn read_header(&mut self, options: &CsvOptions) -> io::Result<Option<Header>> {
        let above = options.header_line.map_or(0, |line| line.saturating_sub(1));
        self.skip_lines(above)?;
        // A pipe may take long over its next row.
        let has_header = options.header_line.map_or(options.columns.is_none(), |line| line > 0);
        let needed = match self.source().is_live() {
            true if has_header && options.header_line.is_none() => 2,
            true => 1,
            false => SAMPLE_ROWS,
        };
        let mut wanted_bytes = 1;
        loop {
            while self.pending.len() < wanted_bytes && !self.has_ended {
                self.read_more()?;
            }
            let length = match self.source().is_live() {
                true => self.pending.len(),
                false => self.pending.len().min(wanted_bytes),
            };
            let is_all = self.has_ended && length == self.pending.len();
            let (text, invalid) = self.copy(length).into_text();
            let sample = best_sample(&text, is_all, options);
            let is_large = length >= SAMPLE_BYTES;
            let is_enough = sample.rows.len() >= if is_large { needed.min(4) } else { needed };
            let may_be_title =
                needed == 2 && sample.rows.len() < LONGEST_TITLE && !sample.has_settled();
            if is_all || (is_enough && !may_be_title) {
                let Some((header, rows)) =
                    describe(&text, &invalid, is_all, sample, options, above)?
                else {
                    return Ok(None);
                };
                let mut scanner = Scanner::new(&self.pending, header.dialect);
                (0..rows).for_each(|_| _ = scanner.skip_whole_row(self.has_ended));
                self.take(scanner.position());
                self.begin_rows(&header);
                return Ok(Some(header));
            }
            if length > 5 * LONGEST_ROW {
                return Err(too_long());
            }
            wanted_bytes = match self.source().is_live() && !is_large {
                true => length + 1,
                false => (length * 2).max(32 << 10),
            };
        }
    }

    fn skip_lines(&mut self, mut count: u32) -> io::Result<()> {
        let lines = Dialect { quotes: false, ..Dialect::new(b',') };
        while count > 0 && !(self.has_ended && self.pending.is_empty()) {
            let mut scanner = Scanner::new(&self.pending, lines);
            while count > 0 && scanner.skip_whole_row(self.has_ended) {
                count -= 1;
            }
            match scanner.position() {
                0 => self.read_more()?,
                end => _ = self.take(end),
            }
        }
        Ok(())
    }
}

fn best_sample<'a>(text: &'a str, is_all: bool, options: &CsvOptions) -> Sample<'a> {
    let sample = |delimiter| {
        let dialect = Dialect { quotes: !options.plain_quotes, ..Dialect::new(delimiter) };
        Sample::new(text, is_all, dialect, SAMPLE_ROWS)
    };
    if let Some(delimiter) = options.delimiter {
        return sample(delimiter);
    }
    let candidates = DELIMITERS.into_iter().rev().filter(|&byte| text.as_bytes().contains(&byte));
    let fitting = candidates.map(sample).filter_map(|sample| Some((sample.fit()?, sample)));
    fitting.max_by_key(|(fit, _)| *fit).map_or_else(|| sample(b','), |(_, sample)| sample)
}

/// The header, and how many rows it ends after.
fn describe<'a>(
    text: &'a str,
    bad_bytes: &Invalid,
    is_all: bool,
    mut sample: Sample<'a>,
    options: &CsvOptions,
    above: u32,
) -> io::Result<Option<(Header, usize)>> {
    let is_sought = options.header_line.is_none() && options.columns.is_none();
    let index = if is_sought { sample.header() } else { 0 };
    let Some(row) = sample.rows.get(index) else { return Ok(None) };
    if row.cells() > MOST_COLUMNS {
        return Err(invalid(format!(
            "line {}: it has more than {MOST_COLUMNS} columns",
            above + row.line
        )));
    }
    if sample.is_padded(row) {
        sample = Sample::new(text, is_all, Dialect { padded: true, ..sample.dialect }, SAMPLE_ROWS);
    }
    let Some(row) = sample.rows.get(index) else { return Ok(None) };
    let refuse =
        |reason: &dyn std::fmt::Display| invalid(format!("line {}: {reason}", above + row.line));
    let own_names = names(&sample, row);
    let is_header = match (options.header_line, &options.columns) {
        (Some(1..), None) if row.line > 1 => {
            return Err(invalid(format!("line {}: it is blank, and so no header", above + 1)));
        }
        (Some(line), _) => line > 0 && row.line == 1,
        (None, None) if sample.holds_only_numbers(row) => {
            return Err(refuse(
                &"it holds only numbers, where a header should be; name the columns with `columns`, or say that it is one with `header`",
            ));
        }
        (None, Some(columns))
            if *columns != own_names && columns.iter().all(|name| own_names.contains(name)) =>
        {
            return Err(refuse(
                &"it is a header, and `columns` is for a file without one; a `map` stage can `keep` some columns",
            ));
        }
        (None, columns) => columns.as_ref().is_none_or(|columns| *columns == own_names),
    };
    if is_header && row.is_spoiled {
        return Err(refuse(&Fault::Quote));
    } else if is_header && options.columns.is_none() && bad_bytes.within(&row.bytes) {
        return Err(refuse(&Fault::Encoding));
    }

    let data =
        || sample.rows[index + usize::from(is_header)..].iter().flat_map(|row| sample.values(row));
    let cells = Vec::from_iter(data().filter_map(|value| value.as_str()));
    let decimal = options.decimal.unwrap_or_else(|| match sample.dialect.decimal {
        Decimal::Either => Decimal::infer(cells.iter().map(|cell| &**cell)),
        known => known,
    });
    let is_ambiguous = |cell: &str| {
        brisa_record::Value::cell(cell, decimal).number().is_err_and(|other| other.is_ambiguous())
    };
    let mut doubts = Vec::new();
    if index > 0 && !row.follows_blank && !sample.heads_numbers(index) {
        let title = String::from_iter(text[sample.rows[0].bytes.clone()].chars().take(60));
        let line = above + row.line;
        let doubt =
            format!("line {line} is taken for the header, and {title:?} above it for a title");
        doubts.push((doubt, "if that is wrong, set `header` to the header's line"));
    }
    let may_have_decimal_commas = sample.dialect.delimiter != b',';
    if let Some(cell) = cells.iter().find(|cell| may_have_decimal_commas && is_ambiguous(cell)) {
        let doubt = format!("{cell:?} is ambiguous as a number, so it is read as text");
        doubts.push((doubt, "set `decimal` to \",\" or \".\""));
    }
    let header = Header {
        names: options.columns.clone().unwrap_or(own_names),
        dialect: Dialect { decimal, ..sample.dialect },
        lines: above + if is_header { row.last_line } else { 0 },
        title_lines: index,
        first_line: if is_header { above + row.line } else { 0 },
        doubts,
    };
    Ok(Some((header, if is_header { row.ordinal } else { 0 })))
}

fn names(sample: &Sample, header: &Row) -> Vec<String> {
    // An unnamed last column counts only if it holds something.
    let cells = sample.values(header).take(header.used.max(sample.width())).zip(1..);
    let written = Vec::from_iter(cells.map(|(value, column): (_, usize)| {
        match value.as_str().unwrap_or_default().trim() {
            "" => format!("column_{column}"),
            name => name.to_owned(),
        }
    }));
    let mut uses: AHashMap<_, _> = written.iter().map(|name| (name.clone(), 0)).collect();
    let unique = |name: String| loop {
        let count = uses.get_mut(&name).map_or(1, |count| {
            *count += 1;
            *count
        });
        let numbered = format!("{name}_{count}");
        if count == 1 {
            break name;
        } else if !uses.contains_key(&numbered) {
            uses.insert(numbered.clone(), 1);
            break numbered;
        }
    };
    written.into_iter().map(unique).collect()
}
