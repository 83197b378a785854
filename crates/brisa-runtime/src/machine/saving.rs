//! A keeper's keys, on their way into a checkpoint's log and back.

use std::any::Any;

use ahash::AHashSet;
use brisa_topology::KeySource;
use bytes::Bytes;

use super::{Keeper, Machine};
use crate::api::{KeyOf, Worker};
use crate::checkpoint::{Block, Entries, SavedEntry, codec};
use crate::define::short_name;
use crate::state::{Entry, Hashing, Sweep, Timers};

/// How many keys have their slots prefetched together.
const LOOKAHEAD: usize = 32;

/// What has happened to one worker's keys since the last checkpoint.
#[derive(Default)]
pub(crate) struct Changes {
    pub puts: Block,
    pub removals: Block,
    /// How many of the puts replace an entry of the log, and their bytes.
    pub replacing: (u64, u64),
    pub live: u64,
    /// The live ones, less a sole state that holds nothing.
    pub keys: u64,
}

/// A checkpoint calls these in turn, while the worker rests.
pub(crate) trait Saving {
    fn save_changes(&mut self) -> Result<Changes, String>;
    /// The keys in `sweep` that have not changed.
    fn save_sweep(&mut self, sweep: Sweep) -> Result<Block, String>;
}

/// Puts a key's entry into a block. It keeps the first error for the end, to keep the loops plain.
struct Writer<'a, K> {
    block: Block,
    timers: &'a Timers<K>,
    worker: Option<u16>,
    error: Option<String>,
}

impl<'a, K: Clone + Eq + std::hash::Hash + serde::Serialize> Writer<'a, K> {
    fn new(timers: &'a Timers<K>, worker: Option<u16>) -> Self {
        Self { block: Block::default(), timers, worker, error: None }
    }

    #[inline]
    fn put<S: serde::Serialize>(&mut self, Entry { key, state, .. }: &Entry<K, S>) {
        let timers = (!self.timers.is_empty()).then(|| self.timers.of(key));
        let timers = timers.filter(|timers| !timers.is_empty());
        if let Err(error) = self.block.put(self.worker, key, state, timers.as_deref()) {
            self.error.get_or_insert(error);
        }
    }

    fn finish(self) -> Result<Block, String> {
        self.error.map_or(Ok(self.block), Err)
    }
}

impl<W: Worker> Keeper<W> {
    /// The worker's index, if its state belongs to it and not to a key that can be routed afresh.
    pub(super) fn sole_owner(&self) -> Option<u16> {
        let has_keys = match <W::Key as KeyOf<W::In>>::SOURCE {
            KeySource::None => false,
            KeySource::Type => true,
            KeySource::Fields => !self.place.key.is_empty(),
        };
        (!has_keys).then_some(self.place.index as u16)
    }

    /// A type that does not read back must fail at its first checkpoint, and not when that is needed.
    fn check_reading(&mut self, block: &Block) -> Result<(), String> {
        if let Some(saved) = Entries(&block.bytes).next().filter(|_| !self.reads_back) {
            let (saved, unread) = (saved?, |error| format!("it does not read back: {error}"));
            let state = decode_state::<W>(&saved).map_err(unread)?;
            let key = decode_key::<W>(&saved).map_err(unread)?;
            if self.states.get(&key).map(W::is_empty) != Some(W::is_empty(&state)) {
                return Err("it reads back as something else, as `Some(())` does".to_owned());
            }
            self.reads_back = true;
        }
        Ok(())
    }

    fn restore_entry(&mut self, hash: u32, key: W::Key, saved: &SavedEntry) -> Result<(), String> {
        for (name, clock, due) in saved.timers()? {
            self.timers.set(&key, name, clock, due);
        }
        self.states.table.restore(hash, key, decode_state::<W>(saved)?);
        Ok(())
    }
}

impl<W: Worker> Saving for Keeper<W> {
    fn save_changes(&mut self) -> Result<Changes, String> {
        let (worker, mut changes) = (self.sole_owner(), Changes::default());
        for key in self.states.table.take_removed() {
            changes.removals.remove(worker, &key)?;
        }
        let mut writer = Writer::new(&self.timers, worker);
        self.states.table.take_changes(|entry, was_reported| {
            let before = writer.block.bytes.len();
            writer.put(entry);
            if was_reported {
                changes.replacing.0 += 1;
                changes.replacing.1 += (writer.block.bytes.len() - before) as u64;
            }
        });
        changes.puts = writer.finish()?;
        self.check_reading(&changes.puts)?;
        changes.live = self.states.table.len() as u64;
        let is_vacant = !Self::HAS_KEY
            && self.timers.is_empty()
            && self.states.table.iter().all(|entry| W::is_empty(&entry.state));
        changes.keys = if is_vacant { 0 } else { changes.live };
        Ok(changes)
    }

    fn save_sweep(&mut self, sweep: Sweep) -> Result<Block, String> {
        let mut writer = Writer::new(&self.timers, self.sole_owner());
        self.states.table.sweep(sweep, |entry| writer.put(entry));
        writer.finish()
    }
}

#[inline]
fn decode_key<W: Worker>(saved: &SavedEntry) -> Result<W::Key, String> {
    <W::Key as KeyOf<W::In>>::decode(saved.key)
        .map_err(|error| format!("a key does not read as `{}`: {error}", short_name::<W::Key>()))
}

#[inline]
fn decode_state<W: Worker>(saved: &SavedEntry) -> Result<W::State, String> {
    codec::decode_or_complete(saved.state).map_err(|error| {
        format!("a state does not read as `{}`: {error}", short_name::<W::State>())
    })
}

/// Those of a stage's workers that one thread restores.
pub(crate) struct Share<'a> {
    pub machines: Vec<&'a mut dyn Machine>,
    /// The index of the first of them.
    pub first: usize,
    /// How many keys the whole stage has.
    pub keys: u64,
}

/// Takes the share's keys from a log, whose newest part comes first. Gives the bytes of their entries.
pub(crate) type Restore = fn(Share, &[Bytes]) -> Result<u64, String>;

pub(crate) fn restore<W: Worker>(share: Share, log: &[Bytes]) -> Result<u64, String> {
    let mut keepers: Vec<&mut Keeper<W>> = (share.machines.into_iter())
        .map(|machine| (machine as &mut dyn Any).downcast_mut().expect("it is this stage's"))
        .collect();
    let (count, hashing) = (keepers[0].place.count, keepers[0].states.hashing.clone());
    let has_keys = keepers[0].sole_owner().is_none();
    keepers.iter_mut().for_each(|keeper| keeper.states.table.reserve(share.keys as usize / count));

    let mut entries = log.iter().flat_map(|part| Entries(part)).peekable();
    let (mut ahead, mut settled, mut live_bytes) = (Vec::new(), AHashSet::new(), 0);
    while entries.peek().is_some() {
        for saved in entries.by_ref().take(LOOKAHEAD) {
            let saved = saved?;
            let key = decode_key::<W>(&saved)?;
            let hash = hashing.of(&key);
            let owner = match (saved.worker, has_keys) {
                (None, true) => Hashing::owner(hash, count),
                (Some(worker), false) => usize::from(worker),
                _ => {
                    return Err(
                        "its state was kept by key and is now by worker, or the reverse".to_owned()
                    );
                }
            };
            match keepers.get_mut(owner.wrapping_sub(share.first)) {
                Some(keeper) => keeper.states.table.view().prefetch(hash as u32),
                None if owner < count => continue,
                None => {}
            }
            ahead.push((owner, hash as u32, key, saved));
        }
        // The first entry for a key is its newest.
        for (owner, hash, key, saved) in ahead.drain(..) {
            let keeper = keepers.get_mut(owner - share.first);
            let identity = (saved.worker, key);
            if keeper
                .as_ref()
                .is_some_and(|keeper| keeper.states.table.find(hash, &identity.1).is_some())
                || (!settled.is_empty() && settled.contains(&identity))
            {
                continue;
            }
            match keeper {
                _ if saved.is_removal() => _ = settled.insert(identity),
                Some(keeper) => {
                    keeper.restore_entry(hash, identity.1, &saved)?;
                    live_bytes += saved.bytes as u64;
                }
                None if saved.timers()?.is_empty() && W::is_empty(&decode_state::<W>(&saved)?) => {
                    settled.insert(identity);
                }
                None => {
                    return Err(format!(
                        "`count` is {count}, which leaves no place for the state that worker {owner} keeps for itself"
                    ));
                }
            }
        }
    }
    Ok(live_bytes)
}
