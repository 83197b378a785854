//! Which bytes at the end of an output file are ours, and the note beside the checkpoints that says so.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// The system writes a file's changes out within this time, synced or not.
const WRITEBACK: Duration = Duration::from_secs(60);

/// A part of a file, with its CRC-32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stretch {
    pub start: u64,
    pub end: u64,
    checksum: u32,
}

impl Stretch {
    pub fn empty_at(offset: u64) -> Self {
        Self { start: offset, end: offset, checksum: 0 }
    }

    pub fn followed_by(self, bytes: &[u8]) -> Self {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.checksum);
        hasher.update(bytes);
        Self { end: self.end + bytes.len() as u64, checksum: hasher.finalize(), ..self }
    }

    /// With what the file holds from its end up to `end`.
    pub fn read_on(mut self, mut file: &File, end: u64) -> io::Result<Self> {
        file.seek(SeekFrom::Start(self.end))?;
        let mut rest = BufReader::with_capacity(256 << 10, file.take(end.saturating_sub(self.end)));
        while let bytes @ [_, ..] = rest.fill_buf()? {
            let count = bytes.len();
            self = self.followed_by(bytes);
            rest.consume(count);
        }
        Ok(self)
    }

    pub fn is_in(self, file: &File) -> io::Result<bool> {
        Ok(Self::empty_at(self.start).read_on(file, self.end)? == self)
    }
}

/// It is written before each write to its file, which a kill may then cut short.
pub(super) struct Note {
    pub before: Stretch,
    pub after: Stretch,
    /// No write of ours can be missing from it.
    pub is_closed: bool,
}

impl Note {
    pub fn at_rest(own: Stretch, is_closed: bool) -> Self {
        Self { before: own, after: own, is_closed }
    }

    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        let bytes = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let Ok(numbers) = <[_; 6]>::try_from(bytes.as_chunks().0) else { return Ok(None) };
        let [start, end, checksum, next_end, next_checksum, is_closed] =
            numbers.map(u64::from_le_bytes);
        Ok(Some(Self {
            before: Stretch { start, end, checksum: checksum as u32 },
            after: Stretch { start, end: next_end, checksum: next_checksum as u32 },
            is_closed: is_closed != 0,
        }))
    }

    pub fn write(&self, mut file: &File) -> io::Result<()> {
        let Self { before, after, is_closed } = *self;
        let numbers = [
            before.start,
            before.end,
            before.checksum.into(),
            after.end,
            after.checksum.into(),
            is_closed.into(),
        ];
        file.rewind()?;
        file.write_all(numbers.map(u64::to_le_bytes).as_flattened())
    }

    /// Whether all that the file holds after `kept` is as we wrote it.
    pub fn covers(&self, file: &File, kept: Stretch) -> io::Result<bool> {
        let length = file.metadata()?.len();
        let written = if length < self.after.end { self.before } else { self.after };
        Ok(length <= self.after.end && kept.read_on(file, written.end)? == written)
    }

    /// A note is not synced for each write, so after a power cut it and its file may each lack the last ones.
    pub fn has_lost_power(&self, path: &Path, file: &File) -> io::Result<bool> {
        let uptime = fs::read_to_string("/proc/uptime")
            .ok()
            .and_then(|text| text.split(' ').next()?.parse().ok());
        let boot = uptime
            .and_then(|seconds| SystemTime::now().checked_sub(Duration::from_secs_f64(seconds)));
        let changed = file.metadata()?.modified()?;
        Ok(!self.is_closed
            && boot.is_some_and(|boot| changed < boot)
            && changed <= path.metadata()?.modified()? + WRITEBACK)
    }
}
