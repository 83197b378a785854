//! All that outlasts a life: the checkpoints, an output file and a broker.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::workers::Row;
use crate::checkpoint::{Storage, Stored};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// The process dies, and the system keeps what it wrote.
    Kill,
    /// What was not synced is lost or spoiled too.
    PowerCut,
    /// The operation fails, as on a full disk.
    Error,
}

/// A mistake that the simulation must notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Bug {
    ManifestNotSynced,
    SegmentNotSynced,
    OutputNotSynced,
    OutputNotCutBack,
    NoOutbox,
    StateOutsideTheCheckpoint,
}

impl Bug {
    pub const ALL: [Self; 6] = [
        Self::ManifestNotSynced,
        Self::SegmentNotSynced,
        Self::OutputNotSynced,
        Self::OutputNotCutBack,
        Self::NoOutbox,
        Self::StateOutsideTheCheckpoint,
    ];
}

#[derive(Clone, Copy, PartialEq)]
enum Durability {
    Cached,
    Synced,
    /// Its sync has failed, after which Linux reports success and writes nothing.
    Forsaken,
}

pub(super) struct Contents {
    pub random: fastrand::Rng,
    files: BTreeMap<String, (Bytes, Durability)>,
    /// Since the folder was last synced.
    removed: Vec<(String, (Bytes, Durability))>,
    pub output: Vec<Row>,
    pub output_synced: usize,
    pub published: Vec<(String, Row)>,
    /// Each step that storage has been asked for.
    pub steps: Vec<String>,
    /// The number of the step at which the next comes.
    pub fault: Option<(u64, Fault)>,
    pub commits_in_this_life: usize,
    pub most_bytes: usize,
}

#[derive(Clone)]
pub(super) struct Disk {
    contents: Arc<Mutex<Contents>>,
    pub crashed: Arc<Notify>,
    pub bug: Option<Bug>,
}

impl Disk {
    pub fn new(seed: u64, bug: Option<Bug>) -> Self {
        let contents = Contents {
            random: fastrand::Rng::with_seed(seed),
            files: BTreeMap::new(),
            removed: Vec::new(),
            output: Vec::new(),
            output_synced: 0,
            published: Vec::new(),
            steps: Vec::new(),
            fault: None,
            commits_in_this_life: 0,
            most_bytes: 0,
        };
        Self { contents: Arc::new(contents.into()), crashed: Arc::default(), bug }
    }

    pub fn lock(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock()
    }

    /// A moment at which a fault can come. It takes time, in which the topology goes on.
    async fn step(&self, what: String) -> io::Result<()> {
        let delay = Duration::from_millis(self.lock().random.u64(..4));
        tokio::time::sleep(delay).await;
        let fault = {
            let mut contents = self.lock();
            let number = contents.steps.len() as u64;
            contents.steps.push(format!("{} {what}", crate::world::now()));
            contents.fault.filter(|(at, _)| *at == number)
        };
        match fault {
            None => Ok(()),
            Some((_, Fault::Error)) => Err(io::ErrorKind::StorageFull.into()),
            Some(_) => {
                self.crashed.notify_one();
                std::future::pending().await
            }
        }
    }
}

impl Contents {
    fn spoiled(&mut self, bytes: &Bytes) -> Option<Bytes> {
        let at = self.random.usize(..bytes.len().max(1));
        match self.random.u8(..3) {
            0 => None,
            1 => Some(bytes.slice(..at)),
            _ => Some(
                bytes
                    .iter()
                    .enumerate()
                    .map(|(index, byte)| byte ^ u8::from(index == at))
                    .collect(),
            ),
        }
    }

    pub fn cut_power(&mut self) {
        for (name, file) in std::mem::take(&mut self.removed) {
            if self.random.bool() {
                self.files.entry(name).or_insert(file);
            }
        }
        for (name, (bytes, durability)) in std::mem::take(&mut self.files) {
            let is_lucky = durability == Durability::Cached && self.random.u8(..4) == 0;
            let left = if durability == Durability::Synced || is_lucky {
                Some(bytes)
            } else {
                self.spoiled(&bytes)
            };
            self.files.extend(left.map(|bytes| (name, (bytes, Durability::Synced))));
        }
        let kept = self.random.usize(self.output_synced.min(self.output.len())..=self.output.len());
        self.output.truncate(kept);
    }

    /// Spoils a file that only the newest checkpoint needs.
    pub fn damage_the_newest(&mut self) {
        let Some(newest) = self.files.keys().rfind(|name| name.ends_with(".checkpoint")) else {
            return;
        };
        let names =
            Vec::from_iter(self.files.keys().filter(|name| name[..10] == newest[..10]).cloned());
        let name = &names[self.random.usize(..names.len())];
        let (bytes, durability) = self.files.remove(name).expect("it was just listed");
        let left = self.spoiled(&bytes);
        self.files.extend(left.map(|bytes| (name.clone(), (bytes, durability))));
    }
}

impl Storage for Disk {
    fn list(&self) -> Stored<'_, Vec<String>> {
        Box::pin(async { Ok(self.lock().files.keys().cloned().collect()) })
    }

    fn read(&self, name: String) -> Stored<'_, Bytes> {
        Box::pin(async move {
            Ok(self.lock().files.get(&name).ok_or(io::ErrorKind::NotFound)?.0.clone())
        })
    }

    fn create(&self, name: String, parts: Vec<Bytes>) -> Stored<'_> {
        Box::pin(async move {
            let bytes = Bytes::from(parts.concat());
            self.step(format!("create {name}")).await?;
            let earlier = self
                .lock()
                .files
                .insert(name.clone(), (bytes.slice(..bytes.len() / 2), Durability::Cached));
            assert!(earlier.is_none(), "{name} is created twice");
            self.step(format!("write {name}, {} bytes", bytes.len())).await?;
            let mut contents = self.lock();
            contents.files.insert(name, (bytes, Durability::Cached));
            contents.most_bytes = contents
                .most_bytes
                .max(contents.files.values().map(|(bytes, _)| bytes.len()).sum());
            Ok(())
        })
    }

    fn sync(&self, name: String) -> Stored<'_> {
        Box::pin(async move {
            let is_manifest = name.ends_with(".checkpoint");
            let outcome = self.step(format!("sync {name}")).await;
            let skipped = if is_manifest { Bug::ManifestNotSynced } else { Bug::SegmentNotSynced };
            if self.bug != Some(skipped) {
                let mut contents = self.lock();
                let (_, durability) =
                    contents.files.get_mut(&name).ok_or(io::ErrorKind::NotFound)?;
                if *durability == Durability::Cached {
                    *durability =
                        if outcome.is_ok() { Durability::Synced } else { Durability::Forsaken };
                }
                outcome?;
                contents.removed.clear();
                contents.commits_in_this_life += usize::from(is_manifest);
            }
            // A sync that has taken effect cannot fail any more.
            self.step(format!("synced {name}")).await.or(Ok(()))
        })
    }

    fn remove(&self, name: String) -> Stored<'_> {
        Box::pin(async move {
            self.step(format!("remove {name}")).await?;
            let mut contents = self.lock();
            let file = contents.files.remove(&name).ok_or(io::ErrorKind::NotFound)?;
            contents.removed.push((name, file));
            Ok(())
        })
    }
}

impl fmt::Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("disk")
    }
}
