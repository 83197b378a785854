//! From files to records, for `read` and `lookup`.
//!
//! [`Files`], a [`Pipe`] or a [`Follower`] cuts the input into jobs, in order. A [`Decoder`] turns each into
//! records, on any thread.

mod cutter;
mod decoder;
mod files;
mod follow;
mod pipe;
mod refine;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ahash::AHashSet;
use brisa_input::{Chunks, CsvOptions, Encoding, Header, Source};
use brisa_nio::Name;
use brisa_runtime::Declaration;
use brisa_topology::list_fields;
pub(crate) use cutter::{Bookmark, FileNote, Job};
pub(crate) use decoder::{Bad, Decoded, Decoder, Good, Original};
pub(crate) use files::Files;
pub(crate) use follow::{Followed, Follower, News, Roster, Step, Unsynced};
pub(crate) use pipe::{OpenPipe, Pipe};
pub(crate) use refine::FieldType;
use regex::Regex;

use crate::format::{Format, LINE};
use crate::time_options::TimeField;

/// Some files, and how to read them.
#[derive(Default)]
pub(crate) struct Input {
    pub path: PathBuf,
    pub format: Option<Format>,
    pub encoding: Option<&'static Encoding>,
    /// Its `columns` name those of NIO too.
    pub csv: CsvOptions,
    pub pattern: Option<Regex>,
    pub types: BTreeMap<String, FieldType>,
    pub missing: Vec<String>,
    pub time: Option<TimeField>,
    /// Completed once the first record's time has been looked at.
    pub first_time: OnceLock<()>,
    /// Whether a bookmark must be able to tell that the input has changed.
    pub is_checked: bool,
}

/// A way through an input.
pub(crate) trait Jobs: Send + Sized + 'static {
    type Job;

    fn next_job(&mut self) -> Result<Option<Self::Job>, String>;

    /// After a failure there are no more.
    fn all(self) -> impl Iterator<Item = Result<Self::Job, String>> + Send {
        let (mut jobs, span) = (Some(self), tracing::Span::current());
        std::iter::from_fn(move || {
            let outcome = span.in_scope(|| jobs.as_mut()?.next_job().transpose())?;
            jobs.take_if(|_| outcome.is_err());
            Some(outcome)
        })
    }
}

fn cannot_read(path: &Path, error: io::Error) -> String {
    format!("cannot read {}: {error}", path.display())
}

impl Input {
    pub fn files(&self) -> io::Result<Vec<PathBuf>> {
        let mut files = brisa_input::expand(&self.path)?;
        files.retain(|file| !is_left_over(file, &self.path));
        Ok(files)
    }

    pub fn is_pipe(&self) -> bool {
        brisa_input::is_pipe(&self.stored_at(&self.path))
    }

    /// Declares that it waits for more files, and more rows.
    pub fn declare_following<W>(&self, stage: &mut Declaration<W>) {
        let glob = self.path.clone();
        stage.watches(move |file| brisa_input::matches(&glob, file) && !is_left_over(file, &glob));
        let is_nio = self.format_of(&self.path) == Ok(Format::Nio);
        if is_nio && Name::parse(&self.path).is_ok_and(|name| name.repositories().next().is_some())
        {
            stage.refuse(
                "follow",
                "NIO with repositories cannot be followed, since those are read once",
            );
        }
    }

    pub fn format_of(&self, file: &Path) -> Result<Format, &'static str> {
        Format::choose(self.format.or(self.pattern.as_ref().map(|_| Format::Text)), file)
    }

    /// The file itself, which for NIO is the name less any suffix.
    fn stored_at(&self, file: &Path) -> PathBuf {
        let name = (self.format_of(file) == Ok(Format::Nio)).then(|| Name::parse(file).ok());
        name.flatten().map_or_else(|| file.to_owned(), |name| name.path)
    }

    /// `None` for a pipe.
    pub fn total_bytes(&self) -> Option<u64> {
        let length = |file: &PathBuf| {
            self.stored_at(file)
                .metadata()
                .ok()
                .filter(|found| found.is_file())
                .map(|found| found.len())
        };
        self.files().ok()?.iter().map(length).sum()
    }

    fn read_header(&self, chunks: &mut Chunks, format: Format) -> io::Result<Option<Header>> {
        let delimiter = self.csv.delimiter.or((format == Format::Tsv).then_some(b'\t'));
        chunks.read_header(&CsvOptions { delimiter, ..self.csv.clone() })
    }

    fn text_fields(&self) -> Vec<&str> {
        self.pattern
            .as_ref()
            .map_or(vec![LINE], |pattern| pattern.capture_names().flatten().collect())
    }

    fn nio_fields(&self, name: &Name) -> Vec<String> {
        let numbered =
            || (1..=name.layout.columns().len()).map(|column| format!("column_{column}")).collect();
        self.csv.columns.clone().unwrap_or_else(numbered)
    }

    fn check_fields(&self, file: &Path, fields: &[String]) -> Result<(), (&'static str, String)> {
        let timed = self.time.iter().map(|time| ("time", time.field.name()));
        check_named(
            file,
            fields,
            timed.chain(self.types.keys().map(|name| ("types", name.as_str()))),
        )
    }

    /// Declares the files, refuses options that do not fit, and gives the fields if it can know them.
    /// For that it looks at the first file's header. A file that is not there yet is no fault.
    pub fn declare<W>(&self, stage: &mut Declaration<W>) -> Option<Vec<String>> {
        let files = self.files().map_err(|error| stage.refuse("path", error)).ok()?;
        files.iter().for_each(|file| stage.reads("path", &self.stored_at(file)));
        let first = files.first().unwrap_or(&self.path);
        if first.is_dir() {
            let glob = first.join("*");
            stage.refuse(
                "path",
                format_args!(
                    "it is a folder; a glob such as \"{}\" names its files",
                    glob.display()
                ),
            );
            return None;
        }
        let format = self.format_of(first).map_err(|reason| stage.refuse("path", reason)).ok()?;
        self.refuse_misfits(format, stage);
        let fields = match format {
            Format::Jsonl => None,
            Format::Text => Some(self.text_fields().into_iter().map(String::from).collect()),
            Format::Nio => {
                let name = Name::parse(first).map_err(|error| stage.refuse("path", error)).ok()?;
                name.repositories().for_each(|repository| stage.reads("path", repository));
                let fields = self.nio_fields(&name);
                name.check_fields(fields.len())
                    .map_err(|error| stage.refuse("columns", error))
                    .ok()?;
                Some(fields)
            }
            Format::Csv | Format::Tsv => self.csv.columns.clone().or_else(|| {
                let mut chunks = first
                    .is_file()
                    .then(|| Chunks::new(Source::open(first)?, self.encoding))?
                    .ok()?;
                Some(self.read_header(&mut chunks, format).ok()??.names)
            }),
        }?;
        self.check_fields(first, &fields)
            .map_err(|(option, reason)| stage.refuse(option, reason))
            .ok()?;
        Some(fields)
    }

    fn refuse_misfits<W>(&self, format: Format, stage: &mut Declaration<W>) {
        let (csv, is_csv) = (&self.csv, format.has_cells());
        let options = [
            ("delimiter", csv.delimiter.is_some(), is_csv, "CSV"),
            ("header", csv.header_line.is_some(), is_csv, "CSV"),
            ("quotes", csv.plain_quotes, is_csv, "CSV"),
            (
                "decimal",
                csv.decimal.is_some(),
                is_csv || self.pattern.is_some(),
                "CSV, or a `pattern`",
            ),
            ("columns", csv.columns.is_some(), is_csv || format == Format::Nio, "CSV or NIO"),
            ("pattern", self.pattern.is_some(), format == Format::Text, "text"),
            ("encoding", self.encoding.is_some(), format != Format::Nio, "a format of text"),
        ];
        for (option, .., formats) in options.iter().filter(|(_, is_set, fits, _)| *is_set && !fits)
        {
            stage.refuse(
                option,
                format_args!("it is for {formats}; if the file is that, set `format`"),
            );
        }
        if csv.header_line == Some(0) && csv.columns.is_none() {
            stage.refuse("header", "a file without a header needs `columns`");
        }
        crate::format::check_columns(csv.columns.as_deref(), stage);
    }
}

/// What Brisa leaves beside its files is no input, unless the glob asks for it.
fn is_left_over(file: &Path, glob: &Path) -> bool {
    let has =
        |path: &Path, ending| path.iter().any(|part| part.to_string_lossy().ends_with(ending));
    [".dead.jsonl", ".partial", ".state"]
        .into_iter()
        .any(|ending| has(file, ending) && !has(glob, ending))
}

/// The error is the option that names a column which the file lacks, and what to say of it.
pub(crate) fn check_named<'a>(
    file: &Path,
    columns: &[String],
    mut named: impl Iterator<Item = (&'static str, &'a str)>,
) -> Result<(), (&'static str, String)> {
    let known = AHashSet::from_iter(columns.iter().map(String::as_str));
    named.find(|(_, name)| !known.contains(name)).map_or(Ok(()), |(option, name)| {
        let columns = list_fields(columns.iter().map(String::as_str));
        Err((option, format!("{} has no column `{name}`; it has {columns}", file.display())))
    })
}
