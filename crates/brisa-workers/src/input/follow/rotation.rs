//! Finds what has become of a followed file, among the files beside it.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ahash::AHashMap;
use brisa_input::{Growing, Identity, Span, rotation_stem};
use brisa_runtime::Time;

use super::look::{Found, written_at};
use super::tracked::{LastChunk, Tracked, attach};
use super::{Followed, Follower};

/// A file that was written within this time may still be in the making.
const YOUNG: Duration = Duration::from_secs(2);

/// The folders that one look has had to list.
#[derive(Default)]
pub(super) struct Folders(AHashMap<PathBuf, AHashMap<Identity, Found>>);

impl Folders {
    fn beside(&mut self, name: &Path) -> &AHashMap<Identity, Found> {
        let folder =
            name.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
        self.0.entry(folder.to_owned()).or_insert_with(|| {
            let paths = fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| name.with_file_name(entry.file_name()));
            let files = paths.filter_map(|path| {
                Some(Found { metadata: path.metadata().ok().filter(Metadata::is_file)?, path })
            });
            files.map(|found| (found.identity(), found)).collect()
        })
    }

    pub fn renamed(&mut self, name: &Path, identity: Identity) -> Option<Found> {
        self.beside(name).get(&identity).cloned()
    }

    /// Oldest first.
    pub fn rotations_after(&mut self, name: &str, since: Time) -> Vec<Found> {
        let all = self.beside(name.as_ref()).values();
        let later = all.filter(|found| {
            written_at(&found.metadata) > since && is_rotation_of(&found.path, name)
        });
        let mut later = Vec::from_iter(later.cloned());
        later.sort_by_key(|found| written_at(&found.metadata));
        later
    }
}

/// `app.log.2` is one of `app.log`. Of `app.log.1` only a compressed one can be, since logs that are named by
/// their dates look just so.
fn is_rotation_of(path: &Path, name: &str) -> bool {
    let (name, is_packed) =
        (Path::new(name), path.extension().is_some_and(|extension| extension == "gz"));
    rotation_stem(path)
        .is_some_and(|stem| stem == name || (is_packed && Some(stem) == rotation_stem(name)))
}

pub(super) enum Verdict {
    New,
    /// A rotation has made it of the file that held this span.
    CopyOf(Span),
    TooEarly,
}

impl Follower {
    /// For a file that is gone or rewritten: goes on in a copy of it, or else gives it up. Gives the rotations
    /// that came after it.
    pub(super) fn recover(
        &mut self,
        number: u64,
        has_namesake: bool,
        folders: &mut Folders,
    ) -> Vec<Found> {
        let file = &self.files[&number];
        let Followed { name, since, .. } = file.saved.clone();
        if let Some(copy) = file.last.as_ref().and_then(|last| self.find_copy(file, last, folders))
        {
            let marked =
                self.files.iter().find(|(_, other)| other.saved.identity == copy.identity());
            marked.map(|(marked, _)| *marked).into_iter().for_each(|marked| self.remove(marked));
            let file = self.files.get_mut(&number).expect("it is tracked");
            file.move_to(copy.path, &copy.metadata);
            self.changes.push((number, Some(Followed { bookmark: None, ..file.saved.clone() })));
            self.due.push_back(number);
            return folders.rotations_after(&name, written_at(&copy.metadata));
        }
        let (span, was_read) = (file.last.as_ref().map(|last| last.span), file.was_read());
        let mut later = if was_read { Vec::new() } else { folders.rotations_after(&name, since) };
        later.retain(|found| {
            span.is_none_or(|span| !self.has_head(found, &span, true).unwrap_or(false))
        });
        if !was_read && span.is_some() {
            tracing::warn!(
                "{name} was removed or rewritten since the checkpoint, so what it gained before that is not read"
            );
        }
        let file = self.files.get_mut(&number).expect("it is tracked");
        if file.is_open() && !file.is_lost {
            file.give_up();
            self.due.push_back(number);
        } else if was_read || file.is_lost || has_namesake || !later.is_empty() {
            self.remove(number);
        } else {
            file.missed_since = Some(Instant::now());
        }
        later
    }

    fn whole(&self, found: &Found, is_final: bool) -> io::Result<Growing> {
        Growing::open(&self.input.stored_at(&found.path))
            .inspect(|handle| handle.allow(found.metadata.len(), is_final))
    }

    fn find_copy(&self, file: &Tracked, last: &LastChunk, folders: &mut Folders) -> Option<Found> {
        let Followed { name, since, .. } = &file.saved;
        let is_read = |identity| {
            self.files
                .values()
                .any(|other| other.saved.identity == identity && other.saved.copy_of.is_none())
        };
        let is_copy = |found: &&Found| {
            // A short beginning may be that of an older file too. A copy may have its time rounded down.
            let is_recent = !last.span.is_short()
                || written_at(&found.metadata) + Duration::from_secs(1) > *since;
            // A folder that was moved or restored while the run was down has new files under the old names.
            let may_be_itself =
                found.path == Path::new(name) && !file.was_read() && !last.span.is_short();
            ((is_recent && is_rotation_of(&found.path, name)) || may_be_itself)
                && !is_read(found.identity())
                && (self.whole(found, true).and_then(|handle| {
                    attach(&self.input, &handle, name.as_ref(), Some(last), false)
                }))
                .is_ok_and(|attached| attached.is_some())
        };
        folders
            .beside(name.as_ref())
            .values()
            .filter(is_copy)
            .max_by_key(|found| written_at(&found.metadata))
            .cloned()
    }

    fn has_head(&self, found: &Found, span: &Span, is_final: bool) -> io::Result<bool> {
        let begun = attach(&self.input, &self.whole(found, is_final)?, &found.path, None, false)?;
        begun.map_or(Ok(false), |(mut begun, _)| begun.chunks.has_head_of(span))
    }

    /// What to make of a file that has not been seen before.
    pub(super) fn judge(&self, found: &Found) -> Verdict {
        if rotation_stem(&found.path).is_none() {
            return Verdict::New;
        }
        let is_young = Time::now().since(written_at(&found.metadata)) < YOUNG;
        let originals =
            self.files.values().filter(|file| is_rotation_of(&found.path, &file.saved.name));
        let mut verdict = Verdict::New;
        for span in originals
            .filter_map(|file| file.last.as_ref().map(|last| last.span).or(file.saved.copy_of))
        {
            match self.has_head(found, &span, !is_young) {
                Ok(true) => return Verdict::CopyOf(span),
                Err(_) if is_young => verdict = Verdict::TooEarly,
                _ => {}
            }
        }
        verdict
    }
}
