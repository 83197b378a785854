//! Goes through finite files in turn.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use brisa_input::Source;
use brisa_runtime::Place;

use super::cutter::{Bookmark, Cutter, FileNote, Job};
use super::{Input, Jobs, cannot_read};

pub(crate) struct Files {
    input: Arc<Input>,
    place: Place,
    files: Vec<PathBuf>,
    /// How many have been opened or passed over, their bytes, and their stamp.
    passed: usize,
    bytes_done: u64,
    stamp: u32,
    current: Option<Cutter>,
    bookmark: Option<Bookmark>,
}

pub(super) fn has_changed(what: &str) -> io::Error {
    io::Error::other(format!(
        "{what} changed since the checkpoint, which has read part of it; put that back, or start over with `--fresh`"
    ))
}

impl Files {
    pub fn new(input: Arc<Input>, place: Place, bookmark: Option<Bookmark>) -> Self {
        Self {
            input,
            place,
            files: Vec::new(),
            passed: 0,
            bytes_done: 0,
            stamp: 0,
            current: None,
            bookmark,
        }
    }

    /// Moves on to the next file, and gives its length.
    fn pass(&mut self) -> Option<(PathBuf, u64)> {
        let path = self.files.get(self.passed)?.clone();
        let found = self.input.stored_at(&path).metadata().ok();
        let length = found.as_ref().map_or(0, |found| found.len());
        let changed =
            found.and_then(|found| found.modified().ok()?.duration_since(UNIX_EPOCH).ok());
        let mut hasher = crc32fast::Hasher::new_with_initial(self.stamp);
        hasher.update(path.as_os_str().as_encoded_bytes());
        hasher.update(&length.to_le_bytes());
        hasher.update(&changed.unwrap_or_default().as_nanos().to_le_bytes());
        (self.passed, self.stamp) = (self.passed + 1, hasher.finalize());
        Some((path, length))
    }

    fn list(&mut self) -> io::Result<()> {
        self.files = self.input.files()?;
        if self.files.is_empty() {
            return Err(io::Error::other("no file matches it"));
        }
        let Some(file) = self.bookmark.as_ref().map(|bookmark| bookmark.file.clone()) else {
            return Ok(());
        };
        for _ in 0..file.number {
            self.bytes_done += self.pass().map_or(0, |(_, length)| length);
        }
        match file.stamps.is_some_and(|(before, _)| before == self.stamp)
            && self.passed < self.files.len()
        {
            true => Ok(()),
            false => Err(has_changed(&format!("its files up to {} have", file.name))),
        }
    }

    /// `None` for CSV that has not even a header.
    fn open(&mut self, path: &Path, before: u32) -> io::Result<Option<Cutter>> {
        let (input, stored) = (&self.input, self.input.stored_at(path));
        let mut begun = input.begin(input.decode(Source::open(&stored)?, path)?, path, None)?;
        let (bookmark, stamps) = (self.bookmark.take(), Some((before, self.stamp)));
        let resumed = bookmark.as_ref().map(|bookmark| {
            // A file that has been touched may still be the same, which takes reading it to tell.
            let reopen: &dyn Fn(u64) -> _ = &|offset| Source::open_at(&stored, offset);
            let reopen = (bookmark.file.stamps == stamps && stored.is_file()).then_some(reopen);
            let chunk = begun
                .as_mut()
                .map(|begun| begun.chunks.resume(&bookmark.span, reopen))
                .transpose()?;
            chunk.flatten().map(|chunk| (bookmark, chunk)).ok_or_else(|| has_changed("it has"))
        });
        let (resumed, name) = (resumed.transpose()?, stored.display().to_string());
        let note = FileNote { number: self.passed as u64 - 1, name, stamps, header: None };
        Ok(begun.map(|begun| Cutter::new(begun, note, resumed, &self.place)))
    }
}

impl Jobs for Files {
    type Job = Job;

    fn next_job(&mut self) -> Result<Option<Job>, String> {
        if self.files.is_empty() {
            self.list().map_err(|error| cannot_read(&self.input.path, error))?;
        }
        loop {
            if let Some(cutter) = &mut self.current {
                cutter.chunks.set_large(self.place.wants_large_parcels());
                if let Some(mut job) = cutter.next_job() {
                    job.bytes_done += self.bytes_done;
                    return Ok(Some(job));
                }
                self.bytes_done += cutter.chunks.source().consumed();
            }
            let before = self.stamp;
            let Some((path, _)) = self.pass() else { return Ok(None) };
            self.current = self.open(&path, before).map_err(|error| cannot_read(&path, error))?;
        }
    }
}
