//! What one checkpoint holds, and its file.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{FileMark, Log, Pledge, codec};
use crate::api::{SourceNames, Time, View};
use crate::tasks::{SavedBatch, SavedTimes};

/// The format that this release writes.
const VERSION: u32 = 1;
const MAGIC: &[u8] = b"brisa checkpoint\n";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub taken_at: Time,
    pub is_finite: bool,
    /// Its run was stopped or had ended, so no sink has written anything after it.
    pub is_last: bool,
    /// A finite run has completed, and its output is in place.
    pub is_completed: bool,
    /// Set if answers may have been given after it.
    pub pledge: Option<Pledge>,
    pub source_names: SourceNames,
    pub dead_letters: FileMark,
    pub stages: Vec<SavedStage>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SavedStage {
    pub name: String,
    pub layout: Layout,
    pub handled: u64,
    pub emitted: u64,
    pub dead_letters: u64,
    pub workers: Vec<SavedWorker>,
    /// How many keys hold something.
    pub keys: u64,
    pub state: Log,
    /// How many items wait for the watermark.
    pub held_items: u64,
    pub held: Log,
}

/// What a stage's saved state is read by.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub worker: String,
    /// For a companion, the stage that it is discarded with.
    pub host: Option<String>,
    pub is_generator: bool,
    pub key: Vec<String>,
    /// The options that the worker says it depends on.
    pub binding: BTreeMap<String, String>,
    pub notes: BTreeMap<String, String>,
    pub is_endless: bool,
    pub can_be_late: bool,
    pub takes_windows: bool,
}

impl Layout {
    pub fn view(&self, watermark: Time) -> View {
        View::new(watermark, self.binding.clone().into_iter().chain(self.notes.clone()).collect())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SavedWorker {
    /// A generator's input has ended, or a worker has run `finish`.
    pub has_ended: bool,
    pub times: SavedTimes,
    /// A generator's or a sink's, unless it is `()`.
    pub position: Option<Bytes>,
    /// How many items a generator has numbered.
    pub delivered: u64,
    pub outbox: Vec<SavedBatch>,
}

impl Default for SavedWorker {
    fn default() -> Self {
        let times = SavedTimes::at(Time::MIN);
        Self { has_ended: false, times, position: None, delivered: 0, outbox: Vec::new() }
    }
}

impl SavedWorker {
    pub fn encode_position<P: Serialize>(position: &P) -> Result<Option<Bytes>, String> {
        (size_of::<P>() > 0).then(|| codec::encode(position).map(Bytes::from)).transpose()
    }

    pub fn position<P: crate::api::State>(&self) -> Result<P, String> {
        let read = self.position.as_deref().map_or(Ok(P::default()), codec::decode_or_complete);
        read.map_err(|error| format!("its position does not read: {error}"))
    }
}

impl SavedStage {
    pub fn watermark(&self) -> Time {
        self.workers.iter().map(|worker| worker.times.watermark).min().unwrap_or(Time::MIN)
    }

    pub fn outbox_items(&self) -> usize {
        self.workers.iter().flat_map(|worker| &worker.outbox).map(SavedBatch::len).sum()
    }
}

pub(super) enum Unreadable {
    Damaged(String),
    Newer(u32),
}

impl Manifest {
    pub fn stage(&self, name: &str) -> Option<&SavedStage> {
        self.stages.iter().find(|stage| stage.name == name)
    }

    /// Drops these stages, and their companions.
    pub fn discard(&mut self, names: &[String]) {
        let is_named = |name: Option<&String>| name.is_some_and(|name| names.contains(name));
        self.stages
            .retain(|stage| !is_named(Some(&stage.name)) && !is_named(stage.layout.host.as_ref()));
    }

    pub(super) fn logs(&mut self) -> impl Iterator<Item = &mut Log> {
        self.stages.iter_mut().flat_map(|stage| [&mut stage.state, &mut stage.held])
    }

    /// The magic, the version, the body and a CRC-32 of those. Every version keeps this frame.
    pub(super) fn to_file(&self) -> Result<Vec<u8>, String> {
        let mut file = [MAGIC, &VERSION.to_le_bytes()].concat();
        codec::encode_to(&mut file, self)?;
        file.extend(crc32fast::hash(&file).to_le_bytes());
        Ok(file)
    }

    pub(super) fn from_file(file: &[u8]) -> Result<Self, Unreadable> {
        let checked = file
            .split_last_chunk()
            .filter(|(rest, sum)| crc32fast::hash(rest).to_le_bytes() == **sum);
        let (version, body) = checked
            .and_then(|(rest, _)| rest.strip_prefix(MAGIC)?.split_first_chunk())
            .ok_or_else(|| Unreadable::Damaged("is damaged or cut short".to_owned()))?;
        match u32::from_le_bytes(*version) {
            VERSION => codec::decode(body)
                .map_err(|error| Unreadable::Damaged(format!("is malformed: {error}"))),
            newer => Err(Unreadable::Newer(newer)),
        }
    }
}

impl Unreadable {
    pub fn newer(version: u32) -> String {
        format!(
            "is in format {version}, and this release reads only format {VERSION}; use the release that wrote it"
        )
    }
}
