//! The rows of a CSV file as `fromSV` and `inferT` take them, on all cores.

use std::io;
use std::path::Path;
use std::sync::Arc;

use brisa_input::{Chunk, Chunks, CsvOptions, Header, InOrder, Invalid, Source};
use brisa_record::Value;
use brisa_record::csv::{Dialect, Fault, Scanner};

use super::{MOST_TOLD, Remarks, threads};
use crate::error::at;

/// An open file, past its header.
pub(super) struct Table<'a> {
    path: &'a Path,
    chunks: Chunks,
    pub header: Header,
}

/// One chunk's rows.
pub(super) struct Cells {
    text: String,
    invalid: Invalid,
    dialect: Dialect,
    width: usize,
}

/// What was wrong in one chunk, by its own lines.
#[derive(Default)]
pub(super) struct Faults {
    line: u32,
    told: Vec<(u32, String)>,
    count: usize,
}

impl Faults {
    /// In the row in hand.
    #[cold]
    pub fn add(&mut self, message: impl FnOnce() -> String) {
        self.count += 1;
        if self.count <= MOST_TOLD {
            self.told.push((self.line, message()));
        }
    }
}

impl<'a> Table<'a> {
    /// `None` if the file is empty.
    pub fn open(path: &'a Path, options: &CsvOptions) -> io::Result<Option<Self>> {
        let mut chunks =
            Source::open(path).and_then(|source| Chunks::new(source, None)).map_err(at(path))?;
        let header = chunks.read_header(options).map_err(at(path))?;
        Ok(header.map(|header| Self { path, chunks, header }))
    }

    /// Runs `work` on each chunk of rows with `width` cells, and `each` on its results in order.
    pub fn for_each<T: Send + 'static>(
        self,
        width: usize,
        work: impl Fn(&Cells, &mut Faults) -> T + Send + Sync + 'static,
        mut each: impl FnMut(T) -> io::Result<()>,
        remarks: &mut Remarks,
    ) -> io::Result<()> {
        let Self { path, mut chunks, header: Header { dialect, lines, .. } } = self;
        let (work, mut lines) = (Arc::new(work), u64::from(lines));
        let jobs = std::iter::from_fn(move || chunks.next_chunk().transpose());
        let mut results = InOrder::spawn(threads(), jobs, move |chunk: io::Result<Chunk>| {
            let ((text, invalid), mut faults) = (chunk?.into_text(), Faults::default());
            io::Result::Ok((work(&Cells { text, invalid, dialect, width }, &mut faults), faults))
        })?;
        while let Some(outcome) = results.wait()? {
            let (result, faults) =
                outcome.map_err(at(format!("{}:{}", path.display(), lines + 1)))?;
            let untold = faults.count - faults.told.len();
            for (line, message) in faults.told {
                remarks.fault(|| {
                    format!("{}:{}: {message}", path.display(), lines + u64::from(line) + 1)
                });
            }
            remarks.faults += untold;
            lines += u64::from(faults.line);
            each(result)?;
        }
        Ok(())
    }
}

impl Cells {
    /// Lends each cell of each sound row, with its column. It leaves `faults` at the last line.
    #[inline(always)]
    pub fn for_each<'a>(
        &'a self,
        faults: &mut Faults,
        mut each: impl FnMut(usize, Value<'a>, &mut Faults),
    ) {
        let (mut scanner, mut marks) =
            (Scanner::new(self.text.as_bytes(), self.dialect), Vec::new());
        while let Some(row) = scanner.next_row(&mut marks) {
            faults.line = row.line;
            let fault =
                row.fault.or_else(|| self.invalid.within(&row.range).then_some(Fault::Encoding));
            match fault.map_or_else(|| self.dialect.fit(&self.text, &marks, self.width), Err) {
                Ok(()) => {
                    let values = self.dialect.values(&self.text, &marks[..=self.width]);
                    values.enumerate().for_each(|(column, value)| each(column, value, faults));
                }
                Err(_) if self.dialect.is_blank(&self.text, &marks) => {}
                // These tools have neither option that the usual messages name.
                Err(Fault::Encoding) => {
                    faults.add(|| "it is not UTF-8, so the row is left out".to_owned())
                }
                Err(Fault::Quote) => {
                    faults.add(|| "a quote is not closed, so the row is left out".to_owned())
                }
                Err(fault) => faults.add(|| format!("{fault}, so the row is left out")),
            }
            marks.clear();
        }
        faults.line = scanner.lines();
    }
}
