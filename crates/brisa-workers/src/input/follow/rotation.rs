//! Finds what has become of a followed file, among the files beside it.

use std::fs::{self, Metadata};
use std::io;
use std::path::Path;
use std::time::Duration;

use brisa_input::{Growing, Identity, rotation_stem};

use super::tracked::{LastChunk, Tracked, attach};
use super::{Followed, Follower, Match};
use crate::input::Input;

/// A file that was written within this time may still be in the making.
const YOUNG: Duration = Duration::from_secs(2);

fn beside(name: &Path) -> Vec<Match> {
    let folder = name.parent().filter(|folder| !folder.as_os_str().is_empty());
    let entries = fs::read_dir(folder.unwrap_or(".".as_ref())).into_iter().flatten().flatten();
    let found = entries.filter_map(|entry| {
        let path = name.with_file_name(entry.file_name());
        Some(Match { metadata: path.metadata().ok().filter(Metadata::is_file)?, path })
    });
    found.collect()
}

fn is_rotation_of(path: &Path, name: &str) -> bool {
    let name = Path::new(name);
    rotation_stem(path).is_some_and(|stem| stem == name || Some(stem) == rotation_stem(name))
}

/// Opens a file that the path no longer matches, if it is still in its folder.
pub(super) fn find_renamed(input: &Input, file: &mut Tracked) -> io::Result<Option<Metadata>> {
    let mut all = beside(&input.stored_at(file.saved.name.as_ref())).into_iter();
    file.path = all
        .find(|found| Identity::of(&found.metadata) == file.saved.identity)
        .map(|found| found.path);
    file.hold_open()
}

/// The rotations of `name` that were written after this file, oldest first.
pub(super) fn successors(name: &str, file: &Metadata) -> Vec<Match> {
    let mut later = beside(name.as_ref());
    later.retain(|found| {
        is_rotation_of(&found.path, name) && found.metadata.modified().ok() > file.modified().ok()
    });
    later.sort_by_key(|found| found.metadata.modified().ok());
    later
}

fn whole(input: &Input, found: &Match) -> io::Result<Growing> {
    Growing::open(&input.stored_at(&found.path))
        .inspect(|handle| handle.allow(found.metadata.len(), true))
}

impl Follower {
    /// For a file that is gone or rewritten: goes on in a copy of it, or else gives it up.
    pub(super) fn recover(&mut self, number: u64) -> io::Result<Vec<Match>> {
        let file = &self.files[&number];
        let name = file.saved.name.clone();
        let Some(Match { path, metadata }) =
            file.last.as_ref().and_then(|last| self.find_copy(file, last))
        else {
            if !file.was_read() && file.last.is_some() {
                tracing::warn!(
                    "{name} was removed or rewritten since the checkpoint, so what it gained before that is not read"
                );
            }
            match self.files.get_mut(&number).filter(|file| file.is_open() && !file.is_lost) {
                Some(file) => {
                    file.give_up();
                    self.due.push_back(number);
                }
                None => self.remove(number),
            }
            return Ok(Vec::new());
        };
        let identity = Identity::of(&metadata);
        if let Some((&marked, _)) =
            self.files.iter().find(|(_, other)| other.saved.identity == identity)
        {
            self.remove(marked);
        }
        let file = self.files.get_mut(&number).expect("it is tracked");
        file.move_to(path, &metadata);
        self.changes.push((number, Some(Followed { bookmark: None, ..file.saved.clone() })));
        self.due.push_back(number);
        Ok(successors(&name, &metadata))
    }

    fn find_copy(&self, file: &Tracked, last: &LastChunk) -> Option<Match> {
        let name = &file.saved.name;
        let is_read = |identity| {
            self.files
                .values()
                .any(|other| other.saved.identity == identity && !other.saved.is_copy)
        };
        // A folder that was moved or restored while the run was down has new files under the old names.
        let may_be_itself =
            |path: &Path| path == Path::new(name) && !file.was_read() && !last.span.is_short();
        beside(name.as_ref()).into_iter().find(|found| {
            (is_rotation_of(&found.path, name) || may_be_itself(&found.path))
                && !is_read(Identity::of(&found.metadata))
                && whole(&self.input, found)
                    .and_then(|handle| attach(&self.input, &handle, name.as_ref(), Some(last)))
                    .is_ok_and(|attached| attached.is_some())
        })
    }

    /// Whether a new file is a rotation's copy of one that is followed. `None` if it is too early to tell.
    pub(super) fn is_copy(&self, found: &Match) -> Option<bool> {
        if rotation_stem(&found.path).is_none() {
            return Some(false);
        }
        let originals =
            self.files.values().filter(|file| is_rotation_of(&found.path, &file.saved.name));
        let mut spans = originals.filter_map(|file| Some(file.last.as_ref()?.span)).peekable();
        let is_young = spans.peek().is_some()
            && found.metadata.modified().is_ok_and(|at| at.elapsed().is_ok_and(|age| age < YOUNG));
        let mut is_short = false;
        for span in spans {
            let has_head = || -> io::Result<bool> {
                let handle = whole(&self.input, found)?;
                handle.allow(found.metadata.len(), !is_young);
                let begun = attach(&self.input, &handle, &found.path, None)?;
                begun.map_or(Ok(false), |(mut begun, _)| begun.chunks.has_head_of(&span))
            };
            match has_head() {
                Ok(true) => return Some(true),
                outcome => is_short |= outcome.is_err(),
            }
        }
        (!(is_short && is_young)).then_some(false)
    }
}
