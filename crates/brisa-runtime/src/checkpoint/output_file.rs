//! A file that is added to, and cut back to its checkpointed length after a crash.
//!
//! It must never be cut where someone else has added to it. So before each write a **note** beside the
//! checkpoints says which stretch at its end will be ours.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::folder::{make_folder, sync_name};
use crate::api::{Commit, Place};

/// So many bytes before a mark tell whether it is still the same file.
const CHECKED_BYTES: u64 = 4096;
/// The system writes a file's changes out within this time, synced or not.
const WRITEBACK: Duration = Duration::from_secs(60);

/// How long a file was at a checkpoint. The default is of no file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileMark {
    path: String,
    length: u64,
    checksum: u32,
}

impl FileMark {
    /// The mark of the file's present end. One that does not exist is empty.
    pub fn of(path: &Path) -> io::Result<Self> {
        match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Self { path: path.to_string_lossy().into(), ..Self::default() })
            }
            file => Self::of_open(&file?, path),
        }
    }

    fn of_open(file: &File, path: &Path) -> io::Result<Self> {
        let length = file.metadata()?.len();
        Ok(Self { path: path.to_string_lossy().into(), length, checksum: checksum(file, length)? })
    }

    /// The file's length.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Whether this file still holds what the marked one did, as far as its last bytes tell.
    pub fn is_within(&self, file: &File) -> io::Result<bool> {
        Ok(file.metadata()?.len() >= self.length && checksum(file, self.length)? == self.checksum)
    }

    /// Takes back what was written after the mark, unless someone else has changed the file. Without a
    /// `note`, only a change before the mark can be told.
    pub(crate) fn roll_back(&self, note: Option<&Path>) -> io::Result<()> {
        let file = match File::options().read(true).write(true).open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            file => file?,
        };
        let (length, is_intact) = (file.metadata()?.len(), self.is_within(&file)?);
        let Some(path) = note else {
            return if is_intact { file.set_len(self.length) } else { Ok(()) };
        };
        let Some(note) = Note::read(path)? else { return Ok(()) };
        let is_ours = note.own.start <= self.length
            && (length <= note.own.end || (!note.is_closed && lost_power(&file, path)?));
        let own = if is_intact && is_ours {
            file.set_len(self.length)?;
            file.sync_data()?;
            note.own.start..self.length
        } else {
            if note.own.end > self.length {
                tracing::warn!(
                    "{} was changed by something else, so it is not cut back; rows since the last checkpoint may come twice",
                    self.path
                );
            }
            length..length
        };
        Note { own, is_closed: true }.write(&File::options().write(true).open(path)?)
    }
}

fn checksum(mut file: &File, end: u64) -> io::Result<u32> {
    let (start, mut bytes) = (end.saturating_sub(CHECKED_BYTES), Vec::new());
    file.seek(SeekFrom::Start(start))?;
    file.take(end - start).read_to_end(&mut bytes)?;
    Ok(crc32fast::hash(&bytes))
}

/// A note is not synced for each write, so a power cut can leave it a little behind its file.
fn lost_power(file: &File, note: &Path) -> io::Result<bool> {
    let uptime = fs::read_to_string("/proc/uptime")
        .ok()
        .and_then(|text| text.split(' ').next()?.parse().ok());
    let boot =
        uptime.and_then(|seconds| SystemTime::now().checked_sub(Duration::from_secs_f64(seconds)));
    let changed = file.metadata()?.modified()?;
    Ok(boot.is_some_and(|boot| changed < boot)
        && changed <= note.metadata()?.modified()? + WRITEBACK)
}

struct Note {
    own: Range<u64>,
    /// No write of ours can be missing from it.
    is_closed: bool,
}

impl Note {
    fn read(path: &Path) -> io::Result<Option<Self>> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let ([start, end, is_closed], []) = bytes.as_chunks() else { return Ok(None) };
        let own = u64::from_le_bytes(*start)..u64::from_le_bytes(*end);
        Ok(Some(Self { own, is_closed: u64::from_le_bytes(*is_closed) != 0 }))
    }

    fn write(&self, mut file: &File) -> io::Result<()> {
        file.rewind()?;
        file.write_all(
            [self.own.start, self.own.end, self.is_closed.into()]
                .map(u64::to_le_bytes)
                .as_flattened(),
        )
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
    own: Range<u64>,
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

    pub(crate) fn append_to(path: &Path, note: Option<&Path>) -> io::Result<Self> {
        let file = File::options().create(true).append(true).read(true).open(path)?;
        let length = file.metadata()?.len();
        let mut output = Self {
            file: file.into(),
            path: path.to_owned(),
            note: None,
            own: length..length,
            is_synced: false,
        };
        if let Some(path) = note {
            output.own = Note::read(path)?
                .map(|note| note.own)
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
        Note { own: self.own.clone(), is_closed }.write(file)?;
        file.sync_data()
    }

    /// The file, to read.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Adds to its end.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if let Some(note) = &self.note {
            let length = self.file.metadata()?.len();
            let start = if length == self.own.end { self.own.start } else { length };
            self.own = start..length + bytes.len() as u64;
            Note { own: self.own.clone(), is_closed: false }.write(note)?;
        }
        self.is_synced = false;
        (&*self.file).write_all(bytes)
    }

    /// Gives the mark to save, and has the checkpoint wait until the file is synced up to there.
    pub fn checkpoint(&mut self, commit: &mut Commit) -> io::Result<FileMark> {
        if !std::mem::replace(&mut self.is_synced, true) {
            commit.sync(self.file.clone(), &self.path);
        }
        FileMark::of_open(&self.file, &self.path)
    }

    /// Notes that whatever the file gains from now on is someone else's.
    pub fn close(self) -> io::Result<()> {
        self.sync_note(true)
    }
}
