//! What a file's name, or its dotfile, tells about it.

use std::io;
use std::path::{Path, PathBuf};

use brisa_input::{Chunks, Source};

use crate::error::{at, refusal};
use crate::layout::Layout;
use crate::spec::Spec;

/// An NIO file as a user names it: `px.Nf`, `px.Nf%.2f`, `city.Ni@names.Dn%s`, `.Nff` for standard
/// input or output, or a name whose format is in the dotfile beside it.
#[derive(Clone, Debug)]
pub struct Name {
    /// The file, or `-`.
    pub path: PathBuf,
    /// As it was written.
    pub(crate) given: PathBuf,
    /// The format of its rows.
    pub layout: Layout,
    /// For the first so many columns.
    pub(crate) specs: Vec<Spec>,
}

/// Where the format begins: after the first `.N` of the file's own name. A suffix may hold a path.
fn format_start(name: &str) -> Option<usize> {
    let is_in_last_part = |start: &usize| {
        !name[*start..]
            .split(['%', '@'])
            .next()
            .unwrap_or_default()
            .contains(std::path::is_separator)
    };
    name.match_indices(".N").map(|(at, _)| at + 2).find(is_in_last_part)
}

fn dotfile(path: &Path) -> Option<PathBuf> {
    Some(path.with_file_name(format!(".{}", path.file_name()?.to_str()?)))
        .filter(|dotfile| dotfile.is_file())
}

impl Name {
    /// Whether the name has a `.N`, or a dotfile.
    pub fn is_nio(name: &Path) -> bool {
        format_start(&name.to_string_lossy()).is_some() || dotfile(name).is_some()
    }

    /// Reads the name, and the dotfile if the name has no `.N`.
    pub fn parse(name: impl AsRef<Path>) -> io::Result<Self> {
        Self::parse_bare(name.as_ref()).map_err(at(&name))
    }

    fn parse_bare(name: &Path) -> io::Result<Self> {
        let text = name.to_string_lossy();
        let Some(start) = format_start(&text) else {
            let dotfile = dotfile(name).ok_or_else(|| {
                refusal("its name has no `.N` and format, and no dotfile beside it holds one")
            })?;
            let format = uncommented_lines(&dotfile).map_err(at(&dotfile))?.concat();
            let (layout, suffix) = Layout::split_from(&format).map_err(at(&dotfile))?;
            return Self::new(name, name.to_owned(), layout, suffix);
        };
        let (layout, rest) = Layout::split_from(&text[start..])?;
        let suffix = &rest[rest.find(['%', '@']).unwrap_or(rest.len())..];
        let path = match (start, suffix) {
            (2, _) => "-".into(),
            (_, "") => name.to_owned(),
            _ => text[..text.len() - suffix.len()].into(),
        };
        Self::new(name, path, layout, suffix)
    }

    fn new(given: &Path, path: PathBuf, layout: Layout, suffix: &str) -> io::Result<Self> {
        let specs = Spec::parse_each(suffix)?;
        if specs.len() > layout.columns().len() {
            return Err(refusal(format_args!(
                "`{suffix}` has more print formats than `{layout}` has columns"
            )));
        }
        Ok(Self { path, given: given.to_owned(), layout, specs })
    }

    /// The string repositories that its columns point into.
    pub fn repositories(&self) -> impl Iterator<Item = &Path> {
        self.specs.iter().filter_map(|spec| spec.repository.as_deref())
    }

    /// Checks that so many fields are one for each column.
    pub fn check_fields(&self, fields: usize) -> io::Result<()> {
        match self.layout.columns().len() {
            columns if columns == fields => Ok(()),
            columns => Err(refusal(format_args!(
                "the format `{}` needs {columns} names in `columns`, and there are {fields}",
                self.layout
            ))),
        }
    }

    /// Whether the file is gzipped, which its name tells by ending in `.gz`.
    pub fn is_gzipped(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
    }
}

/// Each line of a small text file, up to any `#` that is not part of a print format.
pub(crate) fn uncommented_lines(path: &Path) -> io::Result<Vec<String>> {
    let (mut chunks, mut text) = (Chunks::new(Source::open(path)?, None)?, String::new());
    while let Some(chunk) = chunks.next_chunk()? {
        text += &chunk.into_text().0.replace("\r\n", "\n").replace('\r', "\n");
        if text.len() > 16 << 20 {
            return Err(refusal("it is longer than 16 MiB"));
        }
    }
    let uncommented = |line: &str| {
        let comment = line.match_indices('#').find(|&(at, _)| !line[..at].ends_with('%'));
        line[..comment.map_or(line.len(), |(at, _)| at)].trim().to_owned()
    };
    Ok(text.lines().map(uncommented).collect())
}
