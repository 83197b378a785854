//! The log of requests: a thread that syncs whatever has gathered, and the way back through what it holds.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use brisa_runtime::{Cue, Time};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::desk::Desk;
use super::journal::Journal;
use super::keys::Claim;

/// The requests that the generator took at one time.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub cue: Cue,
    pub is_answered: bool,
    pub requests: Vec<Logged>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Logged {
    pub claim: Option<Claim>,
    /// JSON Lines.
    pub text: Bytes,
    /// They are kept, so that a change of the time options cannot refuse what was taken.
    pub times: Vec<Time>,
}

pub(super) struct Log {
    pub journal: Journal,
    entries: mpsc::Sender<Entry>,
}

impl Log {
    /// Tells the desk how many entries are durable, now and after each sync. There are at least `least`.
    pub fn open(folder: PathBuf, least: u64, desk: Arc<Desk>) -> io::Result<Self> {
        let (journal, (entries, gathered)) =
            (Journal { folder, extension: "requests" }, mpsc::channel());
        if least > 0 && journal.files()?.is_empty() {
            tracing::warn!(
                "the log of requests is gone from the state folder, with any that came after the checkpoint"
            );
        }
        let mut writer = journal.writer(least)?;
        desk.begin_at(writer.next);
        std::thread::Builder::new().name("brisa-log".into()).spawn(move || {
            while let Ok(first) = gathered.recv() {
                match writer.append(&Vec::from_iter([first].into_iter().chain(gathered.try_iter())))
                {
                    Ok(()) => desk.made_durable(writer.next),
                    Err(error) => return desk.fail(format!("cannot log requests: {error}")),
                }
            }
        })?;
        Ok(Self { journal, entries })
    }

    /// If the thread has gone, it has told the desk why.
    pub fn append(&self, entry: Entry) {
        let _ = self.entries.send(entry);
    }
}

/// The entries of a range, read a file at a time.
pub(super) struct Replay {
    journal: Journal,
    numbers: std::ops::Range<u64>,
    read: VecDeque<Entry>,
}

impl Replay {
    pub fn new(journal: Journal, numbers: std::ops::Range<u64>) -> Self {
        Self { journal, numbers, read: VecDeque::new() }
    }

    pub async fn next(&mut self) -> io::Result<Option<Entry>> {
        let (journal, number) = (self.journal.clone(), self.numbers.start);
        if self.numbers.is_empty() {
            return Ok(None);
        } else if self.read.is_empty() {
            let read = tokio::task::spawn_blocking(move || {
                let first = journal
                    .files()?
                    .into_iter()
                    .rfind(|first| *first <= number)
                    .ok_or_else(|| journal.damage(number))?;
                let entries = VecDeque::from_iter(
                    journal.read(first)?.into_iter().skip((number - first) as usize),
                );
                if entries.is_empty() { Err(journal.damage(first)) } else { Ok(entries) }
            });
            self.read = read.await??;
        }
        self.numbers.start += 1;
        Ok(self.read.pop_front())
    }
}
