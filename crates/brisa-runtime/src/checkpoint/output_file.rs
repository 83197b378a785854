//! A file that is added to, and cut back to its checkpointed length after a crash.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::folder::{make_folder, sync_name};
use super::own_bytes::{Note, Stretch};
use crate::api::{Commit, Place};

/// So many bytes before a mark tell whether it is still the same file.
const TAIL_BYTES: u64 = 4096;

/// How long a file was at a checkpoint. The default is of no file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileMark {
    path: String,
    tail: Stretch,
    /// It ends there too, and holds only our own writes.
    own: Stretch,
}

impl FileMark {
    /// The mark of the file's present end. One that does not exist is empty.
    pub(crate) fn of(path: &Path) -> io::Result<Self> {
        match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Self { path: path.to_string_lossy().into(), ..Self::default() })
            }
            file => Self::of_open(&file?, path, Stretch::default()),
        }
    }

    fn of_open(file: &File, path: &Path, own: Stretch) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let tail = Stretch::empty_at(length.saturating_sub(TAIL_BYTES)).read_on(file, length)?;
        let own = if own.end == tail.end { own } else { Stretch::empty_at(tail.end) };
        Ok(Self { path: path.to_string_lossy().into(), tail, own })
    }

    /// The file's length.
    pub fn length(&self) -> u64 {
        self.tail.end
    }

    /// Whether this file still holds what the marked one did, as far as its last bytes tell.
    pub fn is_within(&self, file: &File) -> io::Result<bool> {
        self.tail.is_in(file)
    }

    /// Takes back what was written after the mark, unless someone else has changed the file. Without a
    /// `note`, only a change before the mark can be told.
    pub(crate) fn roll_back(&self, note: Option<&Path>) -> io::Result<()> {
        let file = match File::options().read(true).write(true).open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            file => file?,
        };
        let is_intact = self.is_within(&file)?;
        let Some(path) = note else {
            return if is_intact { file.set_len(self.length()) } else { Ok(()) };
        };
        let Some(note) = Note::read(path)? else { return Ok(()) };
        let start = note.after.start;
        let kept = match start == self.own.start {
            true => self.own,
            false => Stretch::empty_at(start).read_on(&file, self.length())?,
        };
        let is_ours = is_intact
            && start <= self.length()
            && (note.covers(&file, kept)? || note.has_lost_power(path, &file)?);
        let own = if is_ours {
            file.set_len(self.length())?;
            file.sync_data()?;
            kept
        } else {
            if note.after.end > self.length() {
                tracing::warn!(
                    "{} was changed by something else, so it is not cut back; rows since the last checkpoint may come twice",
                    self.path
                );
            }
            Stretch::empty_at(file.metadata()?.len())
        };
        Note::at_rest(own, true).write(&File::options().write(true).open(path)?)
    }
}

/// A sink's file that only grows, and in which each row counts once across crashes.
///
/// Keep its [`FileMark`] in the sink's position. It is never cut back if something else has changed it.
pub struct OutputFile {
    file: Arc<File>,
    path: PathBuf,
    note: Option<File>,
    /// Its last stretch, which holds only our own writes.
    own: Stretch,
    is_synced: bool,
}

impl OutputFile {
    /// Whether the path is no file to cut back: a pipe or a device, or a name for an open descriptor, whose
    /// file is the shell's to manage.
    pub fn is_stream(path: &Path) -> bool {
        let descriptors = ["/dev/stdout", "/dev/stderr", "/dev/fd"];
        (path.exists() && !path.is_file()) || descriptors.iter().any(|name| path.starts_with(name))
    }

    /// Cuts the marked file back, and opens `path` to add to it. That is usually the same file.
    pub fn open(path: &Path, mark: &FileMark, place: &Place) -> io::Result<Self> {
        let note = place.folder()?.map(|folder| folder.join(format!("output-{}", place.index())));
        if place.whole.cuts_files_back() {
            mark.roll_back(note.as_deref())?;
        }
        Self::append_to(path, note.as_deref())
    }

    /// Goes on from `mark` in a file that holds nothing but our own writes, and is open to read and append. All
    /// of it is checked, and `None` means that it is not as it was.
    pub fn resume(file: File, path: &Path, mark: &FileMark) -> io::Result<Option<Self>> {
        if mark.own.start > 0 || !mark.own.is_in(&file)? {
            return Ok(None);
        }
        file.set_len(mark.length())?;
        Ok(Some(Self::new(file, path, mark.own)))
    }

    fn new(file: File, path: &Path, own: Stretch) -> Self {
        Self { file: file.into(), path: path.to_owned(), note: None, own, is_synced: false }
    }

    pub(crate) fn append_to(path: &Path, note: Option<&Path>) -> io::Result<Self> {
        let file = File::options().create(true).append(true).read(true).open(path)?;
        let length = file.metadata()?.len();
        let mut output = Self::new(file, path, Stretch::empty_at(length));
        if let Some(path) = note {
            output.own = Note::read(path)?
                .map(|note| note.after)
                .filter(|own| own.end == length)
                .unwrap_or(output.own);
            make_folder(path.parent().expect("it is in a folder"))?;
            output.note =
                Some(File::options().create(true).write(true).truncate(false).open(path)?);
            output.sync_note(false)?;
            sync_name(path)?;
        }
        Ok(output)
    }

    fn sync_note(&self, is_closed: bool) -> io::Result<()> {
        let Some(file) = &self.note else { return Ok(()) };
        Note::at_rest(self.own, is_closed).write(file)?;
        file.sync_data()
    }

    /// The file, to read.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Adds to its end.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let length = self.file.metadata()?.len();
        let before = if length == self.own.end { self.own } else { Stretch::empty_at(length) };
        self.own = before.followed_by(bytes);
        if let Some(note) = &self.note {
            Note { before, after: self.own, is_closed: false }.write(note)?;
        }
        self.is_synced = false;
        (&*self.file).write_all(bytes)
    }

    /// Gives the mark to save, and has the checkpoint wait until the file is synced up to there.
    pub fn checkpoint(&mut self, commit: &mut Commit) -> io::Result<FileMark> {
        if !std::mem::replace(&mut self.is_synced, true) {
            commit.sync(self.file.clone(), &self.path);
        }
        FileMark::of_open(&self.file, &self.path, self.own)
    }

    /// Notes that whatever the file gains from now on is someone else's.
    pub fn close(self) -> io::Result<()> {
        self.sync_note(true)
    }
}
