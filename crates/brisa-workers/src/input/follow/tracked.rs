//! One followed file: how far it has been cut, and when it is finished.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use brisa_input::{Chunk, Growing, Identity, Span};
use brisa_runtime::Place;

use super::Followed;
use crate::format::Format;
use crate::input::cutter::{Begun, Cutter, FileNote};
use crate::input::{Bookmark, Input, Job};

/// A file that has lost its name and been still for this long has its last line read, ended or not.
const FINISHED_AFTER: Duration = Duration::from_secs(5);
/// It is watched for this long, since its writer may be slow to move on.
pub(super) const DROPPED_AFTER: Duration = Duration::from_secs(30);

/// A cell that has more lines than this is more likely a stray quote.
const MANY_LINES: usize = 50;

/// Only reading a file again tells a rewrite from an append for certain. For that, the followed files share the
/// first number of bytes, and the second for each second that one has been still, up to the third.
const REREAD: (f64, f64, Duration) = (524_288.0, 33_554_432.0, Duration::from_secs(8));

/// A length, and when the file was last written.
type Stamp = (u64, Option<SystemTime>);

fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.len(), metadata.modified().ok())
}

pub(super) enum Progress {
    /// If that `is_final`, a last line without its end counts too.
    Read {
        is_final: bool,
    },
    Rest,
    Done,
}

/// What it takes to go on in a file that has been closed.
#[derive(Clone)]
pub(super) struct LastChunk {
    pub span: Span,
    pub file: Arc<FileNote>,
}

pub(super) struct Tracked {
    number: u64,
    /// Its bookmark is the checkpoint's, until the cutter has been made from that.
    pub saved: Followed,
    /// Where it was last seen.
    pub path: Option<PathBuf>,
    handle: Option<Growing>,
    cutter: Option<Cutter>,
    /// Whether the cutter reads from the handle.
    is_attached: bool,
    pub last: Option<LastChunk>,
    /// What this pass reads up to, and whether that is final.
    goal: (Stamp, bool),
    /// The same for the last pass that read it, and when that saw it change.
    done: Option<(Stamp, bool)>,
    changed_at: Instant,
    was_replaced: bool,
    is_stalled: bool,
    /// The next attaching checks all that has been read of it.
    checks_all: bool,
    /// At the last look: whether the path missed it, and whether another file had its name.
    pub standing: (bool, bool),
    /// When it was first found to be nowhere, if it is remembered in case it comes back.
    pub missed_since: Option<Instant>,
    /// It does not hold the last chunk any more.
    pub is_lost: bool,
    /// This pass is its last.
    pub is_over: bool,
}

/// Opens a file at its top, or just after the `last` chunk with that. `None` means that it has no header, or does not
/// hold that chunk, or with `checks_all` all before it.
pub(super) fn attach(
    input: &Input,
    handle: &Growing,
    name: &Path,
    last: Option<&LastChunk>,
    checks_all: bool,
) -> io::Result<Option<(Begun, Option<Chunk>)>> {
    if input.format_of(name) != Ok(Format::Nio) {
        handle.pass_over_hole()?;
    }
    let header = last.and_then(|last| last.file.header.clone());
    let Some(mut begun) = input.begin(input.decode(handle.source_at(0), name)?, name, header)?
    else {
        return Ok(None);
    };
    let Some(LastChunk { span, .. }) = last else { return Ok(Some((begun, None))) };
    let reopen: &dyn Fn(u64) -> _ = &|offset| Ok(handle.source_at(offset));
    let chunk = begun.chunks.resume(span, (!checks_all).then_some(reopen))?;
    Ok(chunk.map(|chunk| (begun, Some(chunk))))
}

impl Tracked {
    pub fn new(number: u64, saved: Followed) -> Self {
        Self {
            number,
            last: saved
                .bookmark
                .clone()
                .map(|Bookmark { span, file, .. }| LastChunk { span, file }),
            saved,
            path: None,
            handle: None,
            cutter: None,
            is_attached: false,
            goal: ((0, None), false),
            done: None,
            changed_at: Instant::now(),
            was_replaced: false,
            is_stalled: false,
            checks_all: false,
            standing: (false, false),
            missed_since: None,
            is_lost: false,
            is_over: false,
        }
    }

    pub fn is_open(&self) -> bool {
        self.handle.is_some()
    }

    pub fn handle(&self) -> Option<&Growing> {
        self.handle.as_ref()
    }

    /// Whether this process has read any of it.
    pub fn was_read(&self) -> bool {
        self.cutter.is_some()
    }

    pub fn open_metadata(&self) -> io::Result<Option<Metadata>> {
        self.handle.as_ref().map(Growing::metadata).transpose()
    }

    pub fn is_rewritten(&self) -> io::Result<bool> {
        self.handle.as_ref().map_or(Ok(false), Growing::is_rewritten)
    }

    pub fn has_changed(&self, metadata: &Metadata) -> bool {
        self.done.is_none_or(|(done, _)| done != stamp(metadata))
    }

    /// Gives its metadata, if it is still where it was last seen.
    pub fn hold_open(&mut self) -> io::Result<Option<Metadata>> {
        if let (None, Some(path)) = (&self.handle, &self.path) {
            match Growing::open(path) {
                Ok(handle) if Identity::of(&handle.metadata()?) == self.saved.identity => {
                    self.handle = Some(handle)
                }
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        self.open_metadata()
    }

    pub fn close(&mut self) {
        self.detach();
        self.handle = None;
    }

    fn detach(&mut self) {
        self.is_attached = false;
        self.cutter.iter_mut().for_each(Cutter::close);
    }

    /// Goes on in another file, which holds all that this one did.
    pub fn move_to(&mut self, path: PathBuf, metadata: &Metadata) {
        self.close();
        let has_left = path != Path::new(&self.saved.name);
        (self.path, self.saved.identity) = (Some(path), Identity::of(metadata));
        (self.done, self.is_lost) = (None, false);
        self.plan(metadata, has_left);
    }

    /// Makes this pass its last, which gives only the half-written line that is in hand.
    pub fn give_up(&mut self) {
        (self.goal, self.is_over, self.is_lost) = (((0, None), true), true, false);
    }

    pub fn next_move(
        &mut self,
        metadata: &Metadata,
        is_matched: bool,
        is_replaced: bool,
    ) -> Progress {
        let (has_changed, still_for) = (self.has_changed(metadata), self.changed_at.elapsed());
        let is_finished = self.done.is_some_and(|(_, is_final)| is_final);
        if is_replaced && !self.was_replaced {
            Progress::Read { is_final: true }
        } else if has_changed {
            Progress::Read { is_final: false }
        } else if !is_finished && (is_replaced || !is_matched) && still_for >= FINISHED_AFTER {
            Progress::Read { is_final: true }
        } else if !is_matched && still_for >= DROPPED_AFTER {
            Progress::Done
        } else {
            if is_replaced && still_for >= DROPPED_AFTER {
                self.close();
            }
            Progress::Rest
        }
    }

    /// Has a file that has changed checked whole before it is read on, if it can afford that as one of so many.
    pub fn check_if_cheap(&mut self, metadata: &Metadata, files: usize) {
        let (least, rate, longest) = REREAD;
        let still_for = self.done.map_or(longest, |_| self.changed_at.elapsed().min(longest));
        let is_cheap =
            metadata.len() as f64 <= (least + rate * still_for.as_secs_f64()) / files as f64;
        if is_cheap && self.last.is_some() && self.has_changed(metadata) {
            self.checks_all = true;
            self.detach();
        }
    }

    pub fn plan(&mut self, metadata: &Metadata, is_final: bool) {
        if self.has_changed(metadata) {
            self.changed_at = Instant::now();
        }
        self.goal = (stamp(metadata), is_final);
    }

    /// `None` once this pass is done with it.
    pub fn next_job(&mut self, input: &Input, place: &Place) -> io::Result<Option<Job>> {
        let ((length, _), is_final) = self.goal;
        if !self.is_attached && (self.is_over || self.hold_open()?.is_none()) {
            return Ok(None);
        }
        self.handle.iter().for_each(|handle| handle.allow(length, is_final));
        let is_attached = self.is_attached || self.attach(input, place)?;
        if let Some(job) = self.cutter.as_mut().filter(|_| is_attached).and_then(Cutter::next_job) {
            self.last =
                job.place().map(|(span, file)| LastChunk { span, file }).or(self.last.take());
            self.saved.bookmark = None;
            return Ok(Some(job));
        }
        let is_stalled =
            self.cutter.as_ref().is_some_and(|cutter| cutter.chunks.held_lines() > MANY_LINES);
        if !std::mem::replace(&mut self.is_stalled, is_stalled) && is_stalled {
            tracing::warn!(
                "{}: a quote is still open after {MANY_LINES} lines, which wait for its end; if quotes mean nothing there, set `quotes = false`",
                self.saved.name
            );
        }
        if self.last.is_none() {
            // The decoders of gzip and UTF-16 cannot wait for their first bytes.
            self.cutter = None;
        }
        if is_final || self.last.is_none() {
            self.detach();
        }
        (self.done, self.was_replaced) = (Some(self.goal), self.was_replaced || is_final);
        Ok(None)
    }

    /// Gives whether it could. If not, the file is lost, or holds too little yet.
    fn attach(&mut self, input: &Input, place: &Place) -> io::Result<bool> {
        let (handle, name) =
            (self.handle.as_ref().expect("it is open"), Path::new(&self.saved.name));
        let checks_all = std::mem::take(&mut self.checks_all);
        let try_attach = || attach(input, handle, name, self.last.as_ref(), checks_all);
        let (begun, chunk) = match try_attach() {
            Ok(Some(attached)) => attached,
            Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
            outcome => {
                handle.allow(self.goal.0.0, true);
                let is_only_short = || matches!(try_attach(), Ok(Some(_)));
                self.is_lost = self.last.is_some() && !(outcome.is_err() && is_only_short());
                return Ok(false);
            }
        };
        match &mut self.cutter {
            Some(cutter) => cutter.reopen(begun),
            None => {
                let name = input.stored_at(name).display().to_string();
                let note = FileNote {
                    number: self.number,
                    name,
                    stamps: None,
                    header: begun.header.clone(),
                };
                let cutter =
                    Cutter::new(begun, note, self.saved.bookmark.as_ref().zip(chunk), place);
                self.cutter.insert(cutter).can_wait = true;
            }
        }
        self.is_attached = true;
        Ok(true)
    }
}
