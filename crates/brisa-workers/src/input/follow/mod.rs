//! Follows files as they grow, are rotated, and appear.
//!
//! It works in **passes**. Each looks at all files, and then reads those that have changed, oldest first, up to the
//! lengths that they had. So a renamed file is finished before its successor, and none starves another.

mod rotation;
mod tracked;

use std::collections::{BTreeMap, VecDeque};
use std::fs::Metadata;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use ahash::{AHashMap, AHashSet};
use brisa_input::Identity;
use brisa_runtime::Place;
use serde::{Deserialize, Serialize};
use tracked::{Progress, Tracked};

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
    /// It holds what has been read from another.
    pub is_copy: bool,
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

/// A file that the path or glob matches now.
struct Match {
    path: PathBuf,
    metadata: Metadata,
}

pub(crate) struct Follower {
    input: Arc<Input>,
    place: Place,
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

    fn matches(&self) -> io::Result<Vec<Match>> {
        let mut matches = Vec::new();
        for path in self.input.files()? {
            match self.input.stored_at(&path).metadata() {
                Ok(metadata) if metadata.is_file() => matches.push(Match { path, metadata }),
                Ok(_) => {
                    return Err(io::Error::other(format!(
                        "{} is no plain file; to follow a pipe, make it before the run, and name it alone",
                        path.display()
                    )));
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(matches)
    }

    fn add(&mut self, Match { path, metadata }: Match, is_copy: bool) -> io::Result<()> {
        let (number, name) = (self.next_number, path.to_string_lossy().into_owned());
        self.next_number += 1;
        let saved = Followed { name, identity: Identity::of(&metadata), is_copy, bookmark: None };
        self.changes.push((number, Some(saved.clone())));
        let mut file = Tracked::new(number, saved);
        file.path = Some(self.input.stored_at(&path));
        if !is_copy {
            file.plan(&metadata, false);
            // Its name may be another file's by the time that its turn comes.
            if self.due.len() < MOST_OPEN {
                file.hold_open()?;
            }
            self.due.push_back(number);
        }
        self.files.insert(number, file);
        Ok(())
    }

    fn remove(&mut self, number: u64) {
        self.files.remove(&number);
        self.due.retain(|due| *due != number);
        self.changes.push((number, None));
    }

    /// Finds what the next pass has to read.
    fn look(&mut self) -> io::Result<()> {
        let matches = self.matches()?;
        if self.is_first_pass && matches.is_empty() {
            tracing::warn!(
                "there is no file at {} yet; waiting for one",
                self.input.path.display()
            );
        }
        let by_identity =
            AHashMap::from_iter(matches.iter().map(|found| (Identity::of(&found.metadata), found)));
        let by_name =
            AHashMap::from_iter(matches.iter().map(|found| (found.path.to_string_lossy(), found)));
        let mut between = Vec::new();
        for number in Vec::from_iter(self.files.keys().copied()) {
            let Some(Tracked { saved, .. }) = self.files.get(&number) else { continue };
            let successor = by_name.get(&*saved.name).map(|found| &found.metadata);
            let is_replaced = successor
                .is_some_and(|next| next.len() > 0 && Identity::of(next) != saved.identity);
            between.extend(self.look_at(
                number,
                by_identity.get(&saved.identity).copied(),
                is_replaced,
            )?);
        }
        let mut known = AHashSet::from_iter(self.files.values().map(|file| file.saved.identity));
        // One that the path does not match will not come up again, so it cannot wait for a verdict.
        let unmatched = between.into_iter().map(|found| (found, Some(false)));
        for (found, if_unsure) in unmatched.chain(matches.into_iter().map(|found| (found, None))) {
            if known.insert(Identity::of(&found.metadata))
                && let Some(is_copy) = self.is_copy(&found).or(if_unsure)
            {
                self.add(found, is_copy)?;
            }
        }
        Ok(())
    }

    /// Gives the files that took its name after it, and were rotated away unseen.
    fn look_at(
        &mut self,
        number: u64,
        matched: Option<&Match>,
        is_replaced: bool,
    ) -> io::Result<Vec<Match>> {
        let file = self.files.get_mut(&number).expect("it is tracked");
        if file.saved.is_copy {
            if matched.is_none() {
                self.remove(number);
            }
            return Ok(Vec::new());
        }
        file.path = matched.map(|found| self.input.stored_at(&found.path)).or(file.path.take());
        let metadata = match (file.open_metadata()?, matched) {
            (Some(metadata), _) => Some(metadata),
            (None, Some(found)) => Some(found.metadata.clone()),
            (None, None) => rotation::find_renamed(&self.input, file)?,
        };
        let Some(metadata) = metadata.filter(|_| !file.is_lost) else {
            return self.recover(number);
        };
        if file.has_changed(&metadata) && file.is_rewritten()? {
            return self.recover(number);
        }
        let standing = (matched.is_none(), is_replaced);
        let is_news = std::mem::replace(&mut file.standing, standing) != standing;
        match file.next_move(&metadata, matched.is_some(), is_replaced) {
            Progress::Read { is_final } => {
                file.plan(&metadata, is_final);
                self.due.push_back(number);
            }
            Progress::Rest => {}
            Progress::Done => {
                self.remove(number);
                return Ok(Vec::new());
            }
        }
        Ok(if is_news { rotation::successors(&file.saved.name, &metadata) } else { Vec::new() })
    }

    /// The next job of the pass.
    fn read(&mut self) -> Result<Option<Job>, String> {
        while let Some(&number) = self.due.front() {
            let file = self.files.get_mut(&number).expect("it is tracked");
            let job = file.next_job(&self.input, &self.place);
            if let Some(job) = job.map_err(|error| cannot_read(file.saved.name.as_ref(), error))? {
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
