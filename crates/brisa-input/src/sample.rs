//! The first rows of a CSV file, and what they tell of its delimiter and its header.

use std::ops::Range;

use ahash::AHashMap;
use brisa_record::Value;
use brisa_record::csv::{Dialect, Scanner};

/// How many rows are looked at.
pub(crate) const SAMPLE_ROWS: usize = 200;
/// The header is among this many rows.
pub(crate) const LONGEST_TITLE: usize = 30;

pub(crate) struct Sample<'a> {
    text: &'a str,
    pub dialect: Dialect,
    marks: Vec<u32>,
    /// All but the blank ones.
    pub rows: Vec<Row>,
}

pub(crate) struct Row {
    marks: Range<usize>,
    pub bytes: Range<usize>,
    /// Its first line, from 1, and its last.
    pub line: u32,
    pub last_line: u32,
    /// How many rows end with it or before, blank ones included.
    pub ordinal: usize,
    pub is_spoiled: bool,
    /// Its cells up to the last that is not empty.
    pub used: usize,
    filled: usize,
    pub follows_blank: bool,
}

impl Row {
    pub fn cells(&self) -> usize {
        self.marks.len() - 1
    }
}

impl<'a> Sample<'a> {
    /// The first `most` rows that further text cannot change.
    pub fn new(text: &'a str, is_all: bool, dialect: Dialect, most: usize) -> Self {
        let mut sample = Self { text, dialect, marks: Vec::new(), rows: Vec::new() };
        let [mut whole, mut scanner] = [(); 2].map(|()| Scanner::new(text.as_bytes(), dialect));
        let (mut follows_blank, mut ordinal) = (false, 0);
        while sample.rows.len() < most && whole.skip_whole_row(is_all) {
            let first_mark = sample.marks.len();
            let row = scanner.next_row(&mut sample.marks).expect("one has just been skipped");
            let is_filled = |value: Value| !value.to_text().trim_ascii().is_empty();
            let cells = dialect.values(text, &sample.marks[first_mark..]).map(is_filled).zip(1..);
            let (filled, used) =
                cells.filter(|cell| cell.0).fold((0, 0), |(count, _), cell| (count + 1, cell.1));
            ordinal += 1;
            if filled == 0 {
                sample.marks.truncate(first_mark);
                follows_blank = true;
                continue;
            }
            sample.rows.push(Row {
                filled,
                marks: first_mark..sample.marks.len(),
                bytes: row.range,
                line: row.line + 1,
                last_line: scanner.lines(),
                ordinal,
                is_spoiled: row.fault.is_some(),
                used,
                follows_blank: std::mem::take(&mut follows_blank),
            });
        }
        sample
    }

    pub fn values(&self, row: &Row) -> impl Iterator<Item = Value<'a>> {
        self.dialect.values(self.text, &self.marks[row.marks.clone()])
    }

    /// Whether a space follows each delimiter of the row.
    pub fn is_padded(&self, row: &Row) -> bool {
        let starts = &self.marks[row.marks.clone()][1..row.used];
        !starts.is_empty()
            && starts.iter().all(|&start| self.text[start as usize..].starts_with(' '))
    }

    fn numbers(&self, row: &Row) -> usize {
        self.values(row).filter(|value| value.as_f64().is_some()).count()
    }

    pub fn holds_only_numbers(&self, row: &Row) -> bool {
        self.numbers(row) == row.filled
    }

    /// The commonest number of cells above 1, and how many rows have it.
    fn usual_cells(&self) -> Option<(usize, usize)> {
        let mut counts = AHashMap::new();
        for row in self.rows.iter().filter(|row| row.cells() > 1 && !row.is_spoiled) {
            *counts.entry(row.cells()).or_insert(0) += 1;
        }
        counts.into_iter().max_by_key(|&(cells, rows)| (rows, cells))
    }

    /// How many columns the usual rows use.
    pub fn width(&self) -> usize {
        let usual = self.usual_cells().map_or(1, |(cells, _)| cells);
        self.rows.iter().filter(|row| row.cells() == usual).map(|row| row.used).max().unwrap_or(1)
    }

    /// How well the delimiter fits, or `None` if it leaves the header in one piece.
    pub fn fit(&self) -> Option<(bool, usize, usize)> {
        let (cells, rows) = self.usual_cells()?;
        let fits_from_the_top = self.rows.iter().take(2).all(|row| row.cells() == cells);
        let fit = (fits_from_the_top && 2 * rows > self.rows.len(), rows, cells);
        (self.rows[self.header()].cells() > 1).then_some(fit)
    }

    /// How many cells most rows use. A note in the margin does not change it.
    fn usually_used(&self) -> usize {
        let usual = self.usual_cells().map_or(1, |(cells, _)| cells);
        let mut used =
            Vec::from_iter(self.rows.iter().filter(|row| row.cells() == usual).map(|row| row.used));
        used.sort_unstable();
        used.get(used.len() / 2).copied().unwrap_or(1)
    }

    /// Whether the row at `index` has text in a column where most rows below it have numbers.
    pub fn heads_numbers(&self, index: usize) -> bool {
        let (row, below) = (&self.rows[index], &self.rows[index + 1..]);
        let mut numbers = vec![0; row.cells()];
        for row in below {
            let cells = numbers.iter_mut().zip(self.values(row));
            cells.for_each(|(count, value)| *count += usize::from(value.as_f64().is_some()));
        }
        let mut columns = self.values(row).zip(numbers);
        columns.any(|(value, numbers)| value.number().is_err() && 2 * numbers > below.len())
    }

    /// Which row is the header. That is the first, unless those above the first full one look like
    /// a title: taking a row of data for the header would go unnoticed, and the opposite would not.
    pub fn header(&self) -> usize {
        let width = self.usually_used();
        let first_full = self.rows.iter().take(LONGEST_TITLE).position(|row| row.used >= width);
        let Some(mut index @ 1..) = first_full else { return 0 };
        // The header may leave its last columns unnamed.
        let is_wordy = |row: &Row| row.filled > 1 && self.numbers(row) == 0;
        if !self.heads_numbers(index)
            && !self.rows[index].follows_blank
            && is_wordy(&self.rows[index - 1])
            && self.heads_numbers(index - 1)
        {
            index -= 1;
        }
        let (above, [candidate, below @ ..]) = self.rows.split_at(index) else { return 0 };
        let stands_apart = candidate.follows_blank || above.iter().all(|row| row.filled == 1);
        let looks_like_one = match self.numbers(candidate) {
            0 => {
                stands_apart
                    || self.heads_numbers(index)
                    || above.iter().all(|row| 2 * row.filled <= width && row.cells() < width)
            }
            numbers => stands_apart && numbers < candidate.filled,
        };
        let fitting = below.iter().filter(|row| row.cells() >= width).count();
        let heads_a_table =
            2 * fitting > below.len() || (below.is_empty() && candidate.follows_blank);
        if looks_like_one && heads_a_table { index } else { 0 }
    }

    /// Whether two rows in a row have the same number of cells, as a header and its data would. The lines of a
    /// title have one each, so that counts only for the last two.
    pub fn has_settled(&self) -> bool {
        self.rows.last_chunk().is_none_or(|[one, other]| one.cells() == other.cells())
            || self
                .rows
                .array_windows()
                .any(|[one, other]| one.cells() == other.cells() && one.cells() > 1)
    }
}
