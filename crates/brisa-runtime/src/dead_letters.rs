//! The JSON Lines file of items that could not be handled.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::api::{Commit, Origin, Place, Time, Whole};
use crate::checkpoint::{FileMark, OutputFile, stage_folder};

/// How many are logged too.
const SHOWN: u64 = 5;
const MOST_HELD_BYTES: usize = 4 << 20;
/// How many are kept in memory, and how many bytes of each one's record.
const RECENT: (usize, usize) = (100, 2048);

/// The last lines of the file, the newest first, each with when it was written. A long record is cut short, as text.
pub(crate) type RecentLetters = Mutex<VecDeque<(Time, Vec<u8>)>>;

pub(crate) struct Letter {
    /// JSON.
    pub record: Vec<u8>,
    pub origin: Option<Origin>,
    pub reason: String,
}

impl Letter {
    pub fn of_text(text: &str, origin: Option<Origin>, reason: String) -> Self {
        Self { record: serde_json::Value::from(text).to_string().into(), origin, reason }
    }
}

#[derive(Serialize)]
struct Line<'a> {
    stage: &'a str,
    reason: &'a str,
    record: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
}

fn remember(recent: &RecentLetters, line: &Line) -> io::Result<()> {
    let (most, longest) = RECENT;
    let brief = |text: &str| format!("{}…", &text[..text.floor_char_boundary(longest)]);
    let cut = (line.record.get().len() > longest)
        .then(|| to_raw_value(&brief(line.record.get())))
        .transpose()?;
    let reason = &line.reason[..line.reason.floor_char_boundary(longest)];
    let json = serde_json::to_vec(&Line {
        record: cut.as_deref().unwrap_or(line.record),
        reason,
        ..*line
    })?;
    let mut recent = recent.lock();
    recent.truncate(most - 1);
    recent.push_front((crate::world::now(), json));
    Ok(())
}

pub(crate) struct DeadLetters {
    path: PathBuf,
    /// Whether this run's letters replace an earlier run's, as a finite run's output does.
    replace: bool,
    /// Where its [`OutputFile`] keeps its note.
    note: Option<PathBuf>,
    /// That of the checkpoint which the run starts from, if letters after it are to be taken back.
    mark: Option<FileMark>,
    /// The file, made for the first letter, and how many letters there have been.
    written: Mutex<(Option<Output>, u64)>,
}

enum Output {
    File(OutputFile),
    Stream(File),
    /// In a partition they wait for the next checkpoint, with their bytes.
    Held(Vec<Bytes>, usize),
}

impl DeadLetters {
    pub fn new(path: PathBuf, replace: bool, mark: Option<FileMark>, whole: &Whole) -> Self {
        // The name of no stage's folder has a dot.
        let note =
            whole.folder.as_ref().map(|folder| stage_folder(folder, "").join("dead.letters"));
        Self { path, replace, note, mark, written: Mutex::default() }
    }

    /// Those of a partition, whose `destination` is no file.
    pub fn held(destination: PathBuf) -> Self {
        Self {
            path: destination,
            replace: false,
            note: None,
            mark: None,
            written: (Some(Output::Held(Vec::new(), 0)), 0).into(),
        }
    }

    pub fn take_held(&self) -> Option<Vec<Bytes>> {
        let Some(Output::Held(letters, bytes)) = &mut self.written.lock().0 else { return None };
        (std::mem::take(bytes) > 0).then(|| std::mem::take(letters))
    }

    /// Whether it holds so many that the generators should wait for a checkpoint.
    pub fn is_full(&self) -> bool {
        matches!(self.written.lock().0, Some(Output::Held(_, MOST_HELD_BYTES..)))
    }

    /// Takes back the letters since the checkpoint, which will come again.
    pub fn roll_back(&self) -> Result<(), String> {
        let mark = self.mark.as_ref().filter(|_| !self.replace);
        mark.map_or(Ok(()), |mark| mark.roll_back(self.note.as_deref()))
            .map_err(|error| self.failure(error))
    }

    pub fn checkpoint(&self, commit: &mut Commit) -> Result<FileMark, String> {
        let mark = match &mut self.written.lock().0 {
            Some(Output::File(file)) => file.checkpoint(commit),
            Some(Output::Held(..)) => Ok(FileMark::default()),
            _ if self.is_stream() => Ok(FileMark::default()),
            _ => FileMark::of(&self.path),
        };
        mark.map_err(|error| self.failure(error))
    }

    pub fn close(&self) -> Result<(), String> {
        match self.written.lock().0.take() {
            Some(Output::File(file)) => file.close().map_err(|error| self.failure(error)),
            _ => Ok(()),
        }
    }

    pub fn failure(&self, error: io::Error) -> String {
        format!("cannot write dead letters to {}: {error}", self.path.display())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes on the caller's thread, so a flood of bad items slows its stage and fills no queue.
    pub fn write(&self, place: &Place, letter: &Letter) -> io::Result<()> {
        let file = letter.origin.and_then(|origin| place.source_name(origin.source));
        let line = Line {
            stage: place.stage(),
            reason: &place.whole.secrets.mask(&letter.reason),
            record: serde_json::from_slice(&letter.record)?,
            file: file.as_deref(),
            line: letter.origin.filter(|_| file.is_some()).map(|origin| origin.position),
        };
        let mut json = serde_json::to_vec(&line)?;
        json.push(b'\n');
        remember(&place.whole.recent_letters, &line)?;

        let (output, count) = &mut *self.written.lock();
        *count += 1;
        if *count <= SHOWN {
            let at = line.file.zip(line.line).map(|(file, line)| format!("{file}:{line}: "));
            let (at, record) = (at.unwrap_or_default(), line.record.get());
            tracing::warn!("dead letter: {at}{:.300}: {record:.200}", line.reason);
        } else if *count == SHOWN + 1 {
            tracing::warn!("further dead letters go only to {}", self.path.display());
        }
        let output = match output {
            Some(output) => output,
            None => output.insert(self.open(*count == 1)?),
        };
        match output {
            Output::File(file) => file.append(&json),
            Output::Stream(stream) => stream.write_all(&json),
            Output::Held(letters, bytes) => {
                *bytes += json.len();
                letters.push(Bytes::copy_from_slice(json.trim_ascii_end()));
                Ok(())
            }
        }
    }

    fn open(&self, is_first: bool) -> io::Result<Output> {
        if self.is_stream() {
            return File::options().append(true).open(&self.path).map(Output::Stream);
        } else if is_first && self.replaces_a_file() {
            File::create(&self.path)?;
        }
        OutputFile::append_to(&self.path, self.note.as_deref()).map(Output::File)
    }

    fn is_stream(&self) -> bool {
        OutputFile::is_stream(&self.path)
    }

    /// A link, such as `/dev/stderr`, is only ever added to.
    fn replaces_a_file(&self) -> bool {
        self.replace && fs::symlink_metadata(&self.path).is_ok_and(|file| file.is_file())
    }

    /// The run has completed, so an earlier run's letters would now mislead.
    pub fn remove_if_stale(&self) {
        if self.written.lock().1 == 0
            && self.replaces_a_file()
            && let Err(error) = fs::remove_file(&self.path)
        {
            tracing::warn!("cannot remove the old {}: {error}", self.path.display());
        }
    }
}
