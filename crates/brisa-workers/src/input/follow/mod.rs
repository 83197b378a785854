//! Follows files as they grow, are rotated, and appear.
//!
//! It works in **passes**. Each looks at all files, and then reads those that have changed, oldest first, up to the
//! lengths that they had. So a renamed file is finished before its successor, and none starves another.

mod look;
mod rotation;
mod tracked;
mod unsynced;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use brisa_input::{Identity, Span};
use brisa_runtime::{Place, Time};
use serde::{Deserialize, Serialize};
use tracked::Tracked;
pub(crate) use unsynced::Unsynced;

use super::{Bookmark, Input, Job, Jobs, cannot_read};

/// The pause between passes doubles from the first to the second while nothing changes.
const PAUSES: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(100));
/// Looking at very many files takes no more than this share of the time.
const PAUSES_PER_LOOK: u32 = 20;
/// Beyond so many, a file is closed after each pass.
const MOST_OPEN: usize = 64;

/// What a checkpoint holds of a followed file.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Followed {
    /// The one that it was found under.
    pub name: String,
    pub identity: Identity,
    /// Rotations of its name that were last written by then hold nothing of it, nor anything newer.
    pub since: Time,
    /// Set if it holds what has been read from another, which began as this span's input does.
    pub copy_of: Option<Span>,
    pub bookmark: Option<Bookmark>,
}

/// Files by number, in the order that they were found.
pub(crate) type Roster = BTreeMap<u64, Followed>;

pub(crate) enum Step {
    Chunk(Job),
    News(News),
}

pub(crate) enum News {
    /// Files that are new or have a new identity, or with `None` are done with.
    Files(Vec<(u64, Option<Followed>)>),
    /// Whether several files have a backlog.
    Backlogs(bool),
    CaughtUp,
}

pub(crate) struct Follower {
    input: Arc<Input>,
    place: Place,
    unsynced: Option<Arc<Unsynced>>,
    /// It lives as long as somebody wants the jobs.
    wanted: Weak<()>,
    files: BTreeMap<u64, Tracked>,
    next_number: u64,
    /// What the files hold at the first pass is passed over.
    begins_at_end: bool,
    is_first_pass: bool,
    /// Those that this pass has yet to finish.
    due: VecDeque<u64>,
    changes: Vec<(u64, Option<Followed>)>,
    news: VecDeque<News>,
    has_backlogs: bool,
    /// `None` until it has caught up.
    pause: Option<Duration>,
}

impl Follower {
    pub fn new(
        input: Arc<Input>,
        place: Place,
        wanted: Weak<()>,
        roster: Roster,
        begins_at_end: bool,
    ) -> Self {
        Self {
            input,
            unsynced: place.run_has_checkpoints().then(|| Unsynced::of(&place)),
            place,
            wanted,
            next_number: roster.last_key_value().map_or(0, |(number, _)| number + 1),
            files: roster
                .into_iter()
                .map(|(number, saved)| (number, Tracked::new(number, saved)))
                .collect(),
            begins_at_end,
            is_first_pass: true,
            due: VecDeque::new(),
            changes: Vec::new(),
            news: VecDeque::new(),
            // A checkpoint may have caught it so.
            has_backlogs: true,
            pause: None,
        }
    }

    fn remove(&mut self, number: u64) {
        self.files.remove(&number);
        self.due.retain(|due| *due != number);
        self.changes.push((number, None));
    }

    /// The next job of the pass.
    fn read(&mut self) -> Result<Option<Job>, String> {
        while let Some(&number) = self.due.front() {
            let file = self.files.get_mut(&number).expect("it is tracked");
            let job = file.next_job(&self.input, &self.place);
            if let Some(job) = job.map_err(|error| cannot_read(file.saved.name.as_ref(), error))? {
                if let Some((unsynced, handle)) = self.unsynced.as_ref().zip(file.handle()) {
                    unsynced.add(file.saved.identity, handle);
                }
                return Ok(Some(job));
            }
            self.due.pop_front();
            if file.is_lost {
                // What it was rotated into comes before the files that are newer.
                self.due.clear();
            } else if file.is_over {
                self.remove(number);
            } else if self.due.len() >= MOST_OPEN || self.open_files() > 2 * MOST_OPEN {
                self.files.entry(number).and_modify(Tracked::close);
            }
        }
        Ok(None)
    }

    fn open_files(&self) -> usize {
        self.files.values().filter(|file| file.is_open()).count()
    }

    fn pass_over_what_is_there(&mut self) -> Result<(), String> {
        let mut bookmarks = BTreeMap::new();
        while let Some(job) = self.read()? {
            let bookmark = job.pass_over().map_err(|error| cannot_read(&self.input.path, error))?;
            bookmarks.insert(bookmark.file.number, bookmark);
        }
        for (number, saved) in &mut self.changes {
            saved.iter_mut().for_each(|saved| saved.bookmark = bookmarks.remove(number));
        }
        Ok(())
    }

    fn begin_pass(&mut self) -> Result<(), String> {
        let began = Instant::now();
        self.look().map_err(|error| cannot_read(&self.input.path, error))?;
        if std::mem::take(&mut self.begins_at_end) {
            self.pass_over_what_is_there()?;
        }
        if std::mem::take(&mut self.is_first_pass) || !self.changes.is_empty() {
            self.news.push_back(News::Files(std::mem::take(&mut self.changes)));
        }
        if self.due.len() > 1 {
            self.has_backlogs = true;
            self.news.push_back(News::Backlogs(true));
        }
        self.pause = match self.pause {
            _ if !self.due.is_empty() => None,
            None => {
                self.news.push_back(News::CaughtUp);
                Some(PAUSES.0)
            }
            Some(pause) => Some((pause * 2).min(PAUSES.1).max(began.elapsed() * PAUSES_PER_LOOK)),
        };
        Ok(())
    }
}

impl Jobs for Follower {
    type Job = Step;

    fn next_job(&mut self) -> Result<Option<Step>, String> {
        while self.wanted.strong_count() > 0 {
            if let Some(news) = self.news.pop_front() {
                return Ok(Some(Step::News(news)));
            } else if let Some(job) = self.read()? {
                return Ok(Some(Step::Chunk(job)));
            }
            let is_whole = !self.is_first_pass && self.files.values().all(|file| !file.is_lost);
            if is_whole && std::mem::take(&mut self.has_backlogs) {
                return Ok(Some(Step::News(News::Backlogs(false))));
            }
            std::thread::sleep(self.pause.unwrap_or_default());
            self.begin_pass()?;
        }
        Ok(None)
    }
}
