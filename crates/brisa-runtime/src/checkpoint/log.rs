//! A stage's puts and removals, and their compaction.
//!
//! Compacting reads nothing back. Beside what changed, each checkpoint saves the keys in the next stretch of
//! hashes: the **sweep**. Once the sweep has gone all the way round, what was logged before is dropped. It
//! moves in proportion to the garbage that the changes made, so it costs a multiple of them, and the log
//! settles at about one and a half times the state, or three while a whole copy of that ages.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Block;
use crate::machine::Changes;
use crate::state::Sweep;

/// How many bytes of the log are swept for a byte of garbage.
const PACE: f64 = 3.0;
/// A log with so many entries for each live key is written anew.
const MOST_ENTRIES_PER_KEY: u64 = 3;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Log {
    /// Oldest first.
    pub segments: Vec<Segment>,
    /// How far the sweep has come in this run, whose hashes no other has.
    #[serde(skip)]
    swept: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Segment {
    pub content: Content,
    pub entries: u64,
    /// Where the sweep was once this had been logged.
    #[serde(skip)]
    pub swept: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Content {
    Inline(Bytes),
    File { name: String, bytes: u64, checksum: u32 },
}

impl Segment {
    pub fn bytes(&self) -> u64 {
        match &self.content {
            Content::Inline(bytes) => bytes.len() as u64,
            Content::File { bytes, .. } => *bytes,
        }
    }

    pub fn inline(&self) -> Option<&Bytes> {
        if let Content::Inline(bytes) = &self.content { Some(bytes) } else { None }
    }
}

impl Log {
    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(Segment::bytes).sum()
    }

    pub fn entries(&self) -> u64 {
        self.segments.iter().map(|segment| segment.entries).sum()
    }

    /// The same log, for a run that has yet to sweep.
    pub fn unswept(&self) -> Self {
        let segments = self.segments.iter().map(|segment| Segment { swept: 0, ..segment.clone() });
        Self { segments: segments.collect(), swept: 0 }
    }

    /// Of a log that has been loaded.
    pub fn newest_first(&self) -> Vec<Bytes> {
        let bytes = |segment: &Segment| segment.inline().expect("it has been loaded").clone();
        self.segments.iter().rev().map(bytes).collect()
    }

    pub fn push(&mut self, Block { bytes, entries }: Block) {
        if !bytes.is_empty() {
            let content = Content::Inline(bytes.into_boxed_slice().into());
            self.segments.push(Segment { content, entries, swept: self.swept });
        }
    }

    /// The sweep that these changes call for.
    pub fn next_sweep(&self, changes: &[Changes]) -> Sweep {
        let total = |count: fn(&Changes) -> u64| changes.iter().map(count).sum::<u64>();
        let (entries, bytes) = (self.entries(), self.bytes() as f64);
        let added = total(|changes| changes.puts.entries + changes.removals.entries);
        let length = if entries == 0
            || entries + added > MOST_ENTRIES_PER_KEY * total(|changes| changes.live)
        {
            Sweep::WHOLE
        } else {
            // What an entry replaces is taken to be of its own size, or of the average if that is more.
            let stale = total(|changes| changes.replacing.0 + changes.removals.entries);
            let garbage = (stale as f64 * bytes / entries as f64)
                .max(total(|changes| changes.replacing.1) as f64);
            let share =
                PACE * garbage / (bytes + total(|changes| changes.puts.bytes.len() as u64) as f64);
            (share.min(1.0) * Sweep::WHOLE as f64).ceil() as u64
        };
        Sweep { start: self.swept as u32, length }
    }

    /// Logs one checkpoint, and drops what that makes needless.
    pub fn extend(&mut self, changes: Vec<Changes>, sweep: Sweep, swept: Vec<Block>) {
        self.swept += sweep.length;
        let now = self.swept;
        self.segments.retain(|segment| now < segment.swept + Sweep::WHOLE);
        for Changes { puts, removals, .. } in changes {
            // A key may have been removed and then put, so the put must be the newer.
            if sweep.length < Sweep::WHOLE {
                self.push(removals);
            }
            self.push(puts);
        }
        swept.into_iter().for_each(|block| self.push(block));
    }
}
