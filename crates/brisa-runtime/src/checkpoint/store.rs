//! Checkpoints in storage: committing one, finding the last good one, and removing the rest.
//!
//! A checkpoint counts once its manifest is synced, which is after all that it names. The one before it is
//! kept too, in case the newest is damaged later.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use bytes::Bytes;

use super::log::{Content, Segment};
use super::manifest::Unreadable;
use super::{Log, Manifest, Storage};
use crate::api::Commit;
use crate::world;

/// Less of a log than this stays within the manifest, so that a small checkpoint is one file.
const SMALLEST_FILE: u64 = 64 << 10;
/// A larger log has larger files, and so about this many.
const FILES_PER_LOG: u64 = 1024;
/// What a segment takes in a manifest, beside its entries.
const SEGMENT_BYTES: u64 = 32;

fn manifest_name(number: u64) -> String {
    format!("{number:010}.checkpoint")
}

/// The checkpoint that wrote this file, if one did.
pub(super) fn number_of(name: &str) -> Option<u64> {
    let (number, _) = name
        .strip_suffix(".segment")
        .and_then(|rest| rest.split_once('-'))
        .or_else(|| Some((name.strip_suffix(".checkpoint")?, "")))?;
    number.parse().ok()
}

/// A manifest that names anything else could have any file on the machine read.
fn is_segment_name(name: &str) -> bool {
    let numbers = name.strip_suffix(".segment").and_then(|rest| rest.split_once('-'));
    numbers.is_some_and(|(number, log)| number.parse::<u64>().is_ok() && log.parse::<u64>().is_ok())
}

/// A checkpoint that is whole.
pub(crate) struct Found {
    number: u64,
    /// As it is stored.
    pub manifest: Manifest,
    /// With its logs read in.
    pub loaded: Manifest,
}

/// The outcome of a search for the last good checkpoint.
pub(super) struct Search {
    pub found: Option<Found>,
    /// What is wrong with each newer one, the newest first.
    pub faults: Vec<String>,
    pub names: BTreeSet<String>,
}

pub(super) async fn search(storage: &dyn Storage) -> Result<Search, String> {
    let names = storage.list().await.map_err(|error| format!("cannot read {storage}: {error}"))?;
    let names = BTreeSet::from_iter(names.into_iter().filter(|name| number_of(name).is_some()));
    let numbers = names
        .iter()
        .filter_map(|name| number_of(name).filter(|number| *name == manifest_name(*number)));
    let (mut found, mut faults) = (None, Vec::new());
    for number in BTreeSet::from_iter(numbers).into_iter().rev() {
        match load(storage, number).await? {
            Ok(whole) => {
                found = Some(whole);
                break;
            }
            Err(fault) => faults.push(fault),
        }
    }
    Ok(Search { found, faults, names })
}

/// The inner error is damage, for which an earlier checkpoint may make up.
async fn load(storage: &dyn Storage, number: u64) -> Result<Result<Found, String>, String> {
    let read = async |name: &str| match storage.read(name.to_owned()).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => {
            outcome.map(Some).map_err(|error| format!("cannot read {storage}/{name}: {error}"))
        }
    };
    let damage = |name: &str, fault: &str| Ok(Err(format!("{storage}/{name} {fault}")));
    let name = manifest_name(number);
    let manifest = match read(&name).await?.map(|file| Manifest::from_file(&file)) {
        Some(Ok(manifest)) => manifest,
        Some(Err(Unreadable::Newer(version))) => {
            return Err(format!("{storage}/{name} {}", Unreadable::newer(version)));
        }
        Some(Err(Unreadable::Damaged(fault))) => return damage(&name, &fault),
        None => return damage(&name, "is missing"),
    };
    let mut loaded = manifest.clone();
    for segment in Vec::from_iter(loaded.logs().flat_map(|log| &mut log.segments)) {
        if let Content::File { name: part, bytes, checksum } = &segment.content {
            if !is_segment_name(part) {
                return damage(&name, &format!("is malformed: {part:?} is no segment's name"));
            }
            let Some(file) = read(part).await? else { return damage(part, "is missing") };
            if file.len() as u64 != *bytes || crc32fast::hash(&file) != *checksum {
                return damage(part, "is damaged or cut short");
            }
            segment.content = Content::Inline(file);
        }
    }
    Ok(Ok(Found { number, manifest, loaded }))
}

pub(crate) struct Store {
    storage: Arc<dyn Storage>,
    /// That of the newest checkpoint, or 0.
    number: u64,
    /// Every file of ours that storage holds.
    names: BTreeSet<String>,
    /// The newest checkpoint, and its files.
    newest: Option<(Manifest, BTreeSet<String>)>,
    /// The one before it is the same, so one more of the same would change nothing.
    is_settled: bool,
}

fn files_of(number: u64, manifest: &mut Manifest) -> BTreeSet<String> {
    let segments = manifest.logs().flat_map(|log| &log.segments);
    let names = segments.filter_map(|segment| match &segment.content {
        Content::File { name, .. } => Some(name.clone()),
        Content::Inline(_) => None,
    });
    names.chain([manifest_name(number)]).collect()
}

impl Store {
    /// Gives the last good checkpoint too. It changes nothing in storage.
    pub async fn open(storage: Arc<dyn Storage>) -> Result<(Self, Option<Found>), String> {
        let Search { mut found, faults, names } = search(&*storage).await?;
        // The very first is taken before any input, so losing that one loses nothing.
        if found.is_none() && names.iter().any(|name| number_of(name) > Some(1)) {
            let fault = faults
                .into_iter()
                .next()
                .unwrap_or_else(|| format!("{storage} has lost its checkpoint files"));
            return Err(format!(
                "{fault}, and no earlier checkpoint is whole; put back a copy of the folder, or start over with `--fresh`"
            ));
        }
        let number = found.as_ref().map_or(0, |found| found.number);
        if let Some(found) = found.as_mut().filter(|_| !faults.is_empty()) {
            // A run has gone on from it.
            found.loaded.is_last = false;
        }
        for fault in faults {
            match &found {
                Some(found) => tracing::warn!(
                    "{fault}; starting from the last good checkpoint, of {}",
                    found.manifest.taken_at
                ),
                None => tracing::warn!("{fault}; it was the first, so starting from the beginning"),
            }
        }
        if found.is_some() {
            // Its writer may have been killed just before doing so.
            let name = manifest_name(number);
            storage
                .sync(name.clone())
                .await
                .map_err(|error| format!("cannot sync {storage}/{name}: {error}"))?;
        }
        let newest = found
            .as_mut()
            .map(|Found { manifest, .. }| (manifest.clone(), files_of(number, manifest)));
        Ok((Self { storage, number, names, newest, is_settled: false }, found))
    }

    /// With its logs read in.
    pub async fn load_newest(&self) -> Result<Manifest, String> {
        Ok(load(&*self.storage, self.number).await??.loaded)
    }

    pub fn newest(&self) -> Option<&Manifest> {
        self.newest.as_ref().map(|(manifest, _)| manifest)
    }

    /// Makes it the newest checkpoint. After an error the one before still counts, and no other may follow.
    pub async fn commit(
        &mut self,
        manifest: Manifest,
        Commit { before, after }: Commit,
    ) -> Result<(), String> {
        if !before.is_empty() {
            let outcome = world::unblock(|| before.into_iter().try_for_each(|work| work())).await;
            outcome.map_err(|error| error.to_string())?;
        }
        let is_same = self.newest().is_some_and(|newest| {
            let undated = Manifest { taken_at: newest.taken_at, ..manifest.clone() };
            undated.to_file() == newest.to_file()
        });
        if is_same && self.is_settled {
            // The sweep may have moved, over no key.
            self.newest
                .iter_mut()
                .for_each(|(newest, _)| newest.stages.clone_from(&manifest.stages));
        } else {
            // What an unfinished checkpoint left has the names that this one needs.
            let number = self.number;
            self.remove(|name| number_of(name) > Some(number)).await?;
            if let Err(error) = self.write(manifest).await {
                // A file whose sync has failed can look whole until the power goes.
                let _ = self.remove(|name| number_of(name) > Some(number)).await;
                return Err(error);
            }
        }
        self.is_settled = is_same;
        if !after.is_empty() {
            world::unblock(|| after.into_iter().for_each(|work| work())).await;
        }
        Ok(())
    }

    async fn write(&mut self, mut manifest: Manifest) -> Result<(), String> {
        let number = self.number + 1;
        for (index, log) in Vec::from_iter(manifest.logs()).into_iter().enumerate() {
            self.spill(log, format!("{number:010}-{index}.segment")).await?;
        }
        self.create(manifest_name(number), vec![manifest.to_file()?.into()]).await?;
        self.number = number;
        let files = files_of(number, &mut manifest);
        let (_, earlier) = self.newest.replace((manifest, files.clone())).unzip();
        let earlier = earlier.unwrap_or_default();
        if let Err(error) =
            self.remove(|name| !files.contains(name) && !earlier.contains(name)).await
        {
            tracing::warn!("{error}");
        }
        Ok(())
    }

    /// Moves the segments that are within the manifest to a file, if they are enough for one.
    async fn spill(&mut self, log: &mut Log, name: String) -> Result<(), String> {
        let parts = Vec::from_iter(log.segments.iter().rev().map_while(Segment::inline).cloned());
        let bytes: u64 = parts.iter().map(|part| part.len() as u64).sum();
        if bytes + parts.len() as u64 * SEGMENT_BYTES
            < SMALLEST_FILE.max(log.bytes() / FILES_PER_LOG)
        {
            return Ok(());
        }
        let (checksum, parts) = world::unblock(move || {
            let mut hasher = crc32fast::Hasher::new();
            parts.iter().for_each(|part| hasher.update(part));
            (hasher.finalize(), parts)
        })
        .await;
        let spilled = log.segments.split_off(log.segments.len() - parts.len());
        log.segments.push(Segment {
            content: Content::File { name: name.clone(), bytes, checksum },
            entries: spilled.iter().map(|segment| segment.entries).sum(),
            swept: spilled[spilled.len() - 1].swept,
        });
        self.create(name, parts).await
    }

    async fn create(&mut self, name: String, parts: Vec<Bytes>) -> Result<(), String> {
        let storage = &*self.storage;
        let failed = |verb: &str, error| format!("cannot {verb} {storage}/{name}: {error}");
        self.names.insert(name.clone());
        storage.create(name.clone(), parts).await.map_err(|error| failed("write", error))?;
        storage.sync(name.clone()).await.map_err(|error| failed("sync", error))
    }

    async fn remove(&mut self, is_needless: impl Fn(&str) -> bool) -> Result<(), String> {
        for name in Vec::from_iter(self.names.iter().filter(|name| is_needless(name)).cloned()) {
            match self.storage.remove(name.clone()).await {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(format!("cannot remove {}/{name}: {error}", self.storage));
                }
                _ => _ = self.names.remove(&name),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_segment_lies_within_its_storage() {
        assert!(is_segment_name("0000000002-8.segment"));
        for name in ["", "/other", "../2-8.segment", "2-/../../8.segment", "2-8\0.segment"] {
            assert!(!is_segment_name(name), "{name:?}");
        }
    }
}
