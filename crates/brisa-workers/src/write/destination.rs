//! Where `write` puts its bytes, and when they take the old file's place.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use brisa_input::is_standard_stream;
use brisa_runtime::Outcome;

pub(super) enum Destination {
    Stdout,
    /// A pipe or a device.
    Stream(File),
    /// An endless run's file, and how long it was before.
    Appended(File, u64),
    Replacement(Replacement),
}

/// A file that takes another's name if it is committed, and is removed if not.
pub(super) struct Replacement {
    file: File,
    /// `None` once committed.
    partial: Option<PathBuf>,
    target: PathBuf,
}

/// One fixed name, so that what a killed run leaves is reused and does not pile up.
pub(super) fn partial_path(path: &Path) -> PathBuf {
    path.with_added_extension("partial")
}

impl Destination {
    pub fn open(path: &Path, finite: bool) -> io::Result<Self> {
        if is_standard_stream(path) {
            Ok(Self::Stdout)
        } else if is_a_stream(path) {
            File::options().append(true).open(path).map(Self::Stream)
        } else if finite {
            Replacement::begin(path).map(Self::Replacement)
        } else {
            let file = File::options().create(true).append(true).read(true).open(path)?;
            let length = file.metadata()?.len();
            Ok(Self::Appended(file, length))
        }
    }

    pub fn continues_a_file(&self) -> bool {
        matches!(self, Self::Appended(_, 1..))
    }

    /// Otherwise the first new row would run into the last old one.
    pub fn end_last_line(&mut self) -> io::Result<()> {
        let Self::Appended(file, 1..) = self else { return Ok(()) };
        let mut last = [0];
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last)?;
        if last == *b"\n" { Ok(()) } else { file.write_all(b"\n") }
    }

    pub fn check_whole_rows(&self, row_bytes: usize) -> io::Result<()> {
        match self {
            Self::Appended(_, length) if length % row_bytes as u64 != 0 => {
                Err(io::Error::other("an endless run adds to it, and its last row is partial"))
            }
            _ => Ok(()),
        }
    }

    pub fn write(&mut self, rows: &[u8]) -> io::Result<()> {
        match self {
            Self::Stdout => io::stdout().write_all(rows).and_then(|()| io::stdout().flush()),
            Self::Stream(file)
            | Self::Appended(file, _)
            | Self::Replacement(Replacement { file, .. }) => file.write_all(rows),
        }
    }

    pub fn close(self, outcome: Outcome) -> io::Result<()> {
        match self {
            Self::Replacement(replacement) if outcome == Outcome::Completed => replacement.commit(),
            Self::Replacement(replacement) => {
                let path = replacement.target.display();
                tracing::warn!("{path} is left as it was, since the run did not complete");
                Ok(())
            }
            Self::Stdout | Self::Stream(_) | Self::Appended(..) => Ok(()),
        }
    }
}

/// A pipe or a device, or a name for an open descriptor, whose file is the shell's to manage.
fn is_a_stream(path: &Path) -> bool {
    let descriptors = ["/dev/stdout", "/dev/stderr", "/dev/fd"];
    (path.exists() && !path.is_file()) || descriptors.iter().any(|name| path.starts_with(name))
}

impl Replacement {
    fn begin(path: &Path) -> io::Result<Self> {
        // Through a symbolic link, it is the file behind it that is replaced.
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let partial = partial_path(&target);
        let file = File::options().create(true).append(true).open(&partial)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(io::Error::other("another run is writing it"));
        }
        let replacement = Self { file, partial: Some(partial), target };
        replacement.file.set_len(0)?;
        if let Ok(old) = fs::metadata(&replacement.target) {
            replacement.file.set_permissions(old.permissions())?;
        }
        Ok(replacement)
    }

    fn commit(mut self) -> io::Result<()> {
        // A power cut must not trade the old output for an empty file.
        if self.target.exists() {
            self.file.sync_data()?;
        }
        fs::rename(self.partial.as_ref().expect("it commits once"), &self.target)?;
        self.partial = None;
        Ok(())
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        if let Some(partial) = &self.partial {
            let _ = fs::remove_file(partial);
        }
    }
}
