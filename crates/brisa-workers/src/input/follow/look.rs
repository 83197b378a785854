//! The look at all files that begins a pass.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ahash::{AHashMap, AHashSet};
use brisa_input::{Identity, Span};
use brisa_runtime::Time;

use super::rotation::{Folders, Verdict};
use super::tracked::{DROPPED_AFTER, Progress, Tracked};
use super::{Followed, Follower, MOST_OPEN};

/// A file is remembered this long if it is not there at the start, or its folder goes: its disk may be mounted again.
const AWAITED_FOR: Duration = Duration::from_hours(1);

/// A file as it is now.
#[derive(Clone)]
pub(super) struct Found {
    pub path: PathBuf,
    pub metadata: Metadata,
}

impl Found {
    pub fn identity(&self) -> Identity {
        Identity::of(&self.metadata)
    }
}

pub(super) fn written_at(file: &Metadata) -> Time {
    let since_epoch =
        file.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    Time::default() + since_epoch.unwrap_or_default()
}

fn is_folder_away(name: &str) -> bool {
    Path::new(name).parent().is_some_and(|folder| !Path::new(".").join(folder).exists())
}

impl Follower {
    /// Finds what the next pass has to read.
    pub(super) fn look(&mut self) -> io::Result<()> {
        let matches = self.matches()?;
        if self.is_first_pass && matches.is_empty() {
            tracing::warn!(
                "there is no file at {} yet; waiting for one",
                self.input.path.display()
            );
            self.await_file()?;
        }
        let by_identity =
            AHashMap::from_iter(matches.iter().map(|found| (found.identity(), found)));
        let by_name =
            AHashMap::from_iter(matches.iter().map(|found| (found.path.to_string_lossy(), found)));
        let (mut unseen, mut folders) = (Vec::new(), Folders::default());
        for number in Vec::from_iter(self.files.keys().copied()) {
            let Some(Tracked { saved, .. }) = self.files.get(&number) else { continue };
            let (matched, namesake) = (by_identity.get(&saved.identity), by_name.get(&*saved.name));
            unseen.extend(self.look_at(
                number,
                matched.copied(),
                namesake.copied(),
                &mut folders,
            )?);
        }
        let mut known = AHashSet::from_iter(self.files.values().map(|file| file.saved.identity));
        // One that the path does not match will not come up again, so it cannot wait for a verdict.
        let unseen = unseen.into_iter().map(|found| (found, false));
        for (found, can_wait) in unseen.chain(matches.into_iter().map(|found| (found, true))) {
            match known.insert(found.identity()).then(|| self.judge(&found)) {
                Some(Verdict::CopyOf(span)) => self.add(found, Some(span))?,
                Some(Verdict::TooEarly) if can_wait => {}
                Some(Verdict::New | Verdict::TooEarly) => self.add(found, None)?,
                None => {}
            }
        }
        Ok(())
    }

    /// Saves a name that has no file yet, so that one which comes and is rotated while the run is down is found.
    fn await_file(&mut self) -> io::Result<()> {
        if let ([path], true) = (&self.input.files()?[..], self.files.is_empty()) {
            self.track(path, Identity::default(), Time::now(), None);
        }
        Ok(())
    }

    fn track(
        &mut self,
        path: &Path,
        identity: Identity,
        since: Time,
        copy_of: Option<Span>,
    ) -> u64 {
        let (number, name) = (self.next_number, path.to_string_lossy().into_owned());
        self.next_number += 1;
        let saved = Followed { name, identity, since, copy_of, bookmark: None };
        self.changes.push((number, Some(saved.clone())));
        self.files.insert(number, Tracked::new(number, saved));
        number
    }

    fn matches(&self) -> io::Result<Vec<Found>> {
        let mut matches = Vec::new();
        for path in self.input.files()? {
            match self.input.stored_at(&path).metadata() {
                Ok(metadata) if metadata.is_file() => matches.push(Found { path, metadata }),
                Ok(metadata) if metadata.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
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

    fn add(&mut self, found: Found, copy_of: Option<Span>) -> io::Result<()> {
        let number =
            self.track(&found.path, found.identity(), written_at(&found.metadata), copy_of);
        let file = self.files.get_mut(&number).expect("it is tracked");
        file.path = Some(self.input.stored_at(&found.path));
        if copy_of.is_none() {
            file.plan(&found.metadata, false);
            // Its name may be another file's by the time that its turn comes.
            if self.due.len() < MOST_OPEN {
                file.hold_open()?;
            }
            self.due.push_back(number);
        }
        Ok(())
    }

    /// Gives the files that took its name after it, and were rotated away unseen.
    fn look_at(
        &mut self,
        number: u64,
        matched: Option<&Found>,
        namesake: Option<&Found>,
        folders: &mut Folders,
    ) -> io::Result<Vec<Found>> {
        let files = self.files.len();
        let file = self.files.get_mut(&number).expect("it is tracked");
        let is_copy = file.saved.copy_of.is_some();
        if matched.is_some() || (namesake.is_some() && !is_copy) {
            file.missed_since = None;
        } else if is_copy || file.missed_since.is_some() {
            let patience = if is_copy { DROPPED_AFTER } else { AWAITED_FOR };
            if file.missed_since.get_or_insert_with(Instant::now).elapsed() >= patience {
                self.remove(number);
            }
            return Ok(Vec::new());
        }
        if is_copy {
            return Ok(Vec::new());
        }
        let stored =
            matched.map(|found| Found { path: self.input.stored_at(&found.path), ..found.clone() });
        let metadata = match file.open_metadata()? {
            Some(metadata) => Some(metadata),
            None => {
                let name = self.input.stored_at(file.saved.name.as_ref());
                let found = stored.or_else(|| folders.renamed(&name, file.saved.identity));
                file.path = found.as_ref().map(|found| found.path.clone());
                found.map(|found| found.metadata)
            }
        };
        let metadata = match metadata.filter(|_| !file.is_lost) {
            Some(metadata) if !(file.has_changed(&metadata) && file.is_rewritten()?) => metadata,
            _ => return Ok(self.recover(number, namesake.is_some(), folders)),
        };
        let is_replaced = namesake
            .is_some_and(|next| next.metadata.len() > 0 && next.identity() != file.saved.identity);
        let standing = (matched.is_none(), is_replaced);
        let since = match std::mem::replace(&mut file.standing, standing) != standing {
            true => Some(written_at(&metadata)),
            // Nothing had been read of it, so nothing tells whether it has been copied and emptied since.
            false => (self.is_first_pass && file.last.is_none()).then_some(file.saved.since),
        };
        let unseen =
            since.map(|since| folders.rotations_after(&file.saved.name, since)).unwrap_or_default();
        if file.last.is_none() && matched.is_some() && !is_replaced && !unseen.is_empty() {
            // It is found anew, after those that are older.
            self.remove(number);
            return Ok(unseen);
        }
        match file.next_move(&metadata, matched.is_some(), is_replaced) {
            Progress::Read { is_final } => {
                file.check_if_cheap(&metadata, files);
                file.plan(&metadata, is_final);
                self.due.push_back(number);
            }
            Progress::Rest => {}
            Progress::Done if is_folder_away(&file.saved.name) => {
                file.close();
                file.missed_since = Some(Instant::now());
            }
            Progress::Done => self.retire(number, written_at(&metadata)),
        }
        Ok(unseen)
    }

    /// Its successors must not take it for a rotation that came after them.
    fn retire(&mut self, number: u64, written_at: Time) {
        let name = self.files[&number].saved.name.clone();
        self.remove(number);
        for (number, Tracked { saved, .. }) in
            self.files.iter_mut().filter(|(_, other)| other.saved.name == name)
        {
            saved.since = saved.since.max(written_at);
            self.changes.push((*number, Some(Followed { bookmark: None, ..saved.clone() })));
        }
    }
}
