//! Reads a pipe through its spool, one writer's stream after the other.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use brisa_input::Spool;
use brisa_runtime::{Commit, Place};
use parking_lot::Mutex;

use super::cutter::{Bookmark, Cutter, FileNote, Job};
use super::files::has_changed;
use super::{Input, Jobs, cannot_read};

/// A stage's pipe. It outlasts a reload and a panic, neither of which may lose a byte of it.
#[derive(Default)]
pub(crate) struct OpenPipe {
    spool: Mutex<Option<Arc<Spool>>>,
    /// Where the last checkpoint was.
    committed: Mutex<(u64, u64)>,
}

fn spot(bookmark: &Bookmark) -> (u64, u64) {
    (bookmark.file.number, bookmark.span.start())
}

impl OpenPipe {
    pub fn of(place: &Place) -> Arc<Self> {
        place.lasting(Self::default)
    }

    /// A log in memory need hold only what has not been delivered.
    pub fn delivered(&self, bookmark: &Bookmark) {
        let spool = self.spool.lock();
        spool
            .iter()
            .filter(|spool| spool.last_file().is_none())
            .for_each(|spool| spool.release(spot(bookmark)));
    }

    /// One on disk must hold what follows this checkpoint, and the one before it.
    pub fn checkpoint(self: Arc<Self>, bookmark: &Bookmark, commit: &mut Commit) {
        let Some(spool) = self.spool.lock().clone() else { return };
        let Some(file) = spool.last_file() else { return };
        commit.before(move || {
            std::fs::File::options().append(true).open(&file)?.sync_data()?;
            brisa_runtime::sync_name(&file)
        });
        let spot = spot(bookmark);
        commit.after(move || spool.release(std::mem::replace(&mut self.committed.lock(), spot)));
    }
}

pub(crate) struct Pipe {
    input: Arc<Input>,
    place: Place,
    spool: Arc<Spool>,
    bookmark: Option<Bookmark>,
    next_stream: u64,
    current: Option<Cutter>,
}

impl Pipe {
    /// A pipe that is followed is logged on disk. A finite one is expected to bring the same again after a
    /// restart, as it does when the same command is run.
    pub fn open(
        input: Arc<Input>,
        follows: bool,
        place: Place,
        bookmark: Option<Bookmark>,
    ) -> io::Result<Self> {
        let open = OpenPipe::of(&place);
        let spool = match &mut *open.spool.lock() {
            Some(spool) if spool.path() == input.stored_at(&input.path) => spool.clone(),
            none => {
                let (own, folder) = (input.clone(), if follows { place.folder()? } else { None });
                let first = bookmark
                    .as_ref()
                    .filter(|_| follows)
                    .map_or(0, |bookmark| bookmark.file.number + 1);
                let is_logged = |folder: &PathBuf| {
                    folder.read_dir().is_ok_and(|mut files| files.next().is_some())
                };
                if first > 0 && folder.as_ref().is_some_and(|folder| !is_logged(folder)) {
                    tracing::warn!(
                        "the log of {} is gone from the state folder, with any rows that were not yet read",
                        input.path.display()
                    );
                }
                let decode = move |source| own.decode(source, &own.path);
                none.insert(Spool::open(
                    &input.stored_at(&input.path),
                    folder,
                    first,
                    follows,
                    decode,
                )?)
                .clone()
            }
        };
        let first = spool.first();
        let bookmark = bookmark.filter(|bookmark| bookmark.file.number >= first.0);
        let next_stream = bookmark.as_ref().map_or(first.0, |bookmark| bookmark.file.number);
        Ok(Self { input, place, spool, bookmark, next_stream, current: None })
    }

    /// The outer `None` is the end, and the inner a stream of CSV that has not even a header.
    fn open_stream(&mut self) -> io::Result<Option<Option<Cutter>>> {
        let (number, bookmark, path) = (self.next_stream, self.bookmark.take(), &self.input.path);
        self.next_stream += 1;
        // What comes before the bookmark is read only if it has yet to come.
        let skipped = bookmark
            .as_ref()
            .filter(|bookmark| self.spool.end() > spot(bookmark))
            .map(|bookmark| &bookmark.span);
        let Some(source) = self.spool.source((number, skipped.map_or(0, |span| span.start())))?
        else {
            return Ok(None);
        };
        let header = bookmark.as_ref().and_then(|bookmark| bookmark.file.header.clone());
        let Some(mut begun) = self.input.begin(source, path, header)? else {
            return Ok(Some(None));
        };
        skipped.inspect(|span| begun.chunks.begin_at(span));
        let resumed = bookmark.as_ref().map(|bookmark| {
            OpenPipe::of(&self.place).delivered(bookmark);
            let chunk = begun.chunks.resume(&bookmark.span, None)?;
            chunk.map(|chunk| (bookmark, chunk)).ok_or_else(|| match self.spool.last_file() {
                Some(log) => has_changed(&format!("its log, beside {}, has", log.display())),
                None => has_changed("what it brings has"),
            })
        });
        let resumed = resumed.transpose()?;
        let note = FileNote {
            number,
            name: path.display().to_string(),
            stamps: None,
            header: begun.header.clone(),
        };
        Ok(Some(Some(Cutter::new(begun, note, resumed, &self.place))))
    }
}

impl Jobs for Pipe {
    type Job = Job;

    fn next_job(&mut self) -> Result<Option<Job>, String> {
        loop {
            if let Some(job) = self.current.as_mut().and_then(Cutter::next_job) {
                return Ok(Some(Job { is_cut: self.spool.was_cut(job.file.note.number), ..job }));
            }
            match self.open_stream().map_err(|error| cannot_read(&self.input.path, error))? {
                Some(cutter) => self.current = cutter,
                None => return Ok(None),
            }
        }
    }
}
