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
