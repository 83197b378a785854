//! Where `write` puts its bytes, and when they take the old file's place.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use brisa_input::is_standard_stream;
use brisa_runtime::{Commit, FileMark, Outcome, OutputFile, Place, sync_name};

pub(super) enum Destination {
    Stdout,
    /// A pipe or a device.
    Stream(File),
    /// An endless run's file, and how long it was before.
    Appended(OutputFile, u64),
    Replacement(Replacement),
}

/// A file that takes another's name if it is committed.
pub(super) struct Replacement {
    output: OutputFile,
    partial: PathBuf,
    target: PathBuf,
    /// A later run may go on with it.
    is_durable: bool,
    /// If not, it is removed when this is dropped.
    is_kept: bool,
}

/// One fixed name, so that what a killed run leaves is reused and does not pile up.
pub(super) fn partial_path(path: &Path) -> PathBuf {
    path.with_added_extension("partial")
}

impl Destination {
    /// What was written after `mark` is taken back.
    pub fn open(path: &Path, mark: &FileMark, place: &Place) -> io::Result<Self> {
        if is_standard_stream(path) {
            Ok(Self::Stdout)
        } else if OutputFile::is_stream(path) {
            File::options().append(true).open(path).map(Self::Stream)
        } else if place.run_is_finite() {
            Replacement::begin(path, mark, place.run_has_checkpoints()).map(Self::Replacement)
        } else {
            let output = OutputFile::open(path, mark, place)?;
            let length = output.file().metadata()?.len();
            Ok(Self::Appended(output, length))
        }
    }

    pub fn is_a_stream(&self) -> bool {
        matches!(self, Self::Stdout | Self::Stream(_))
    }

    /// Whether it is the marked file, with what that held.
    pub fn goes_on_from(&self, mark: &FileMark) -> io::Result<bool> {
        Ok(mark.length() > 0
            && match self {
                Self::Appended(output, _) => mark.is_within(output.file())?,
                other => !other.is_a_stream(),
            })
    }

    pub fn continues_a_file(&self) -> bool {
        matches!(self, Self::Appended(_, 1..))
    }

    /// Otherwise the first new row would run into the last old one.
    pub fn end_last_line(&mut self) -> io::Result<()> {
        let Self::Appended(output, 1..) = self else { return Ok(()) };
        let (mut file, mut last) = (output.file(), [0]);
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last)?;
        if last == *b"\n" { Ok(()) } else { output.append(b"\n") }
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
            Self::Stream(file) => file.write_all(rows),
            Self::Appended(output, _) => output.append(rows),
            Self::Replacement(replacement) => replacement.output.append(rows),
        }
    }

    pub fn checkpoint(&mut self, commit: &mut Commit) -> io::Result<FileMark> {
        match self {
            Self::Stdout | Self::Stream(_) => Ok(FileMark::default()),
            Self::Appended(output, _) => output.checkpoint(commit),
            Self::Replacement(replacement) => replacement.output.checkpoint(commit),
        }
    }

    pub fn close(self, outcome: Outcome) -> io::Result<()> {
        match (self, outcome) {
            (Self::Replacement(replacement), Outcome::Completed) => return replacement.commit(),
            (Self::Replacement(mut replacement), Outcome::Reloaded) => replacement.is_kept = true,
            (Self::Replacement(mut replacement), _) => {
                replacement.is_kept = replacement.is_durable;
                let path = replacement.target.display();
                tracing::warn!("{path} is left as it was, since the run did not complete");
            }
            (Self::Appended(output, _), _) => return output.close(),
            (Self::Stdout | Self::Stream(_), _) => {}
        }
        Ok(())
    }
}

impl Replacement {
    fn begin(path: &Path, mark: &FileMark, is_durable: bool) -> io::Result<Self> {
        // Through a symbolic link, it is the file behind it that is replaced.
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let (partial, old) = (partial_path(&target), fs::metadata(&target).ok());
        // The run was killed just after it had put its output in place.
        if mark.length() > 0
            && !partial.exists()
            && old.as_ref().is_some_and(|old| old.len() == mark.length())
        {
            fs::copy(&target, &partial)?;
        }
        let lost = || {
            let partial = partial.display();
            io::Error::other(format!(
                "{partial} does not hold the rows up to the checkpoint; put it back, or start over with `--fresh`"
            ))
        };
        if mark.length() > 0 && !partial.exists() {
            return Err(lost());
        }
        let file = File::options().create(true).append(true).read(true).open(&partial)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(io::Error::other("another run is writing it"));
        }
        let output = OutputFile::resume(file, &partial, mark)?.ok_or_else(lost)?;
        // If a reload fails from here on, the old topology goes on with it.
        let is_kept = is_durable || mark.length() > 0;
        let replacement = Self { output, partial, target, is_durable, is_kept };
        if let Some(old) = old {
            replacement.output.file().set_permissions(old.permissions())?;
        }
        Ok(replacement)
    }

    fn commit(mut self) -> io::Result<()> {
        // A power cut must not trade the old output for an empty file.
        if self.is_durable || self.target.exists() {
            self.output.file().sync_data()?;
        }
        fs::rename(&self.partial, &self.target)?;
        self.is_kept = true;
        if self.is_durable { sync_name(&self.target) } else { Ok(()) }
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        if !self.is_kept {
            let _ = fs::remove_file(&self.partial);
        }
    }
}
