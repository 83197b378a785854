//! From a path that may be a glob to its files.

use std::io;
use std::path::{Path, PathBuf};

use glob::MatchOptions;

/// As in a shell, `*` stops at a `/` and passes over hidden files.
const OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// Whether the path is `-`, which stands for standard input or output.
pub fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// A file that is really called `sales [1].csv` is no glob.
fn as_glob(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| text.contains(['*', '?', '[']) && !path.exists())
}

/// The files that a glob matches, in natural order (`day2` before `day10`). Any other path is its
/// own only file, whether or not that exists.
pub fn expand(path: &Path) -> io::Result<Vec<PathBuf>> {
    let Some(pattern) = as_glob(path) else { return Ok(vec![path.to_owned()]) };
    let found = glob::glob_with(pattern, OPTIONS).map_err(|error| {
        io::Error::new(io::ErrorKind::InvalidInput, format!("not a valid glob: {}", error.msg))
    })?;
    let mut files = found.collect::<Result<Vec<_>, _>>().map_err(io::Error::other)?;
    files.retain(|file| !file.is_dir());
    alphanumeric_sort::sort_path_slice(&mut files);
    Ok(files)
}

/// Whether [`expand`] would find `file` for this glob, once that exists.
pub fn matches(glob: &Path, file: &Path) -> bool {
    let pattern = as_glob(glob).and_then(|_| {
        let here = glob::Pattern::escape(std::env::current_dir().ok()?.to_str()?);
        glob::Pattern::new(std::path::absolute(Path::new(&here).join(glob)).ok()?.to_str()?).ok()
    });
    let both = pattern.zip(std::path::absolute(file).ok());
    both.is_some_and(|(pattern, file)| pattern.matches_path_with(&file, OPTIONS))
}

/// Whether the path is standard input, or something else that can be read only once.
pub fn is_pipe(path: &Path) -> bool {
    is_standard_stream(path)
        || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// The name that a rotated log had: `app.log` for `app.log.2.gz` or `app.log-20240301`.
pub fn rotation_stem(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    let unpacked = name.strip_suffix(".gz").unwrap_or(name);
    let words = unpacked.trim_end_matches(|c: char| c.is_ascii_digit() || ".-_".contains(c)).len();
    let end = words + unpacked[words..].find(['.', '-', '_'])?;
    (end > 0).then(|| path.with_file_name(&unpacked[..end]))
}
