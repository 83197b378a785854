//! Single calls to a worker, and the beginning and end of a key's life around them.

use std::hash::Hash;

use ahash::AHashMap;

use super::{Keeper, States};
use crate::api::{Context, Result, Scene, Worker};
use crate::flow::Stamp;
use crate::state::Entry;

/// How many retired keys have their panics remembered.
const MOST_REMEMBERED: usize = 4096;

/// What is known of keys apart from their state.
pub(super) struct Lives<K> {
    /// Set in a combiner, whose states are parts for another keeper, where the keys really live.
    pub partial: Option<Partial<K>>,
    /// Panics in a row of dynamic workers that are not live. A live one's are in its entry.
    panics: AHashMap<K, u16>,
}

pub(super) struct Partial<K> {
    /// The stamp of each key's first item, for its owner's `open`.
    pub first_stamps: AHashMap<K, Stamp>,
    pub asked_to_retire: bool,
}

impl<K: Clone + Eq + Hash> Lives<K> {
    pub fn new() -> Self {
        Self { partial: None, panics: AHashMap::new() }
    }

    pub fn remember_panics(&mut self, key: &K, panics: u16) {
        if self.panics.len() == MOST_REMEMBERED {
            self.panics.clear();
        }
        self.panics.extend((panics > 0).then(|| (key.clone(), panics)));
    }

    #[inline]
    pub fn recall_panics(&mut self, key: &K) -> u16 {
        if self.panics.is_empty() { 0 } else { self.panics.remove(key).unwrap_or(0) }
    }
}

/// A keeper's parts, borrowed for a run of calls.
pub(super) struct Session<'a, W: Worker> {
    pub worker: &'a mut W,
    pub states: &'a mut States<W::Key, W::State>,
    pub scene: Scene<'a, W>,
    pub lives: &'a mut Lives<W::Key>,
}

impl<W: Worker> Session<'_, W> {
    /// Begins a key's life. Gives its slot, and what `open` asked to happen after its first call.
    #[inline(always)]
    pub fn open(
        &mut self,
        hash: u32,
        key: W::Key,
        stamp: Option<&Stamp>,
    ) -> Result<(usize, Sequel)> {
        let mut state = W::State::default();
        let mut context = self.scene.context(&key, stamp);
        match (&mut self.lives.partial, stamp) {
            (None, _) => self.worker.open(&mut state, &mut context)?,
            (Some(partial), Some(stamp)) => _ = partial.first_stamps.insert(key.clone(), *stamp),
            (Some(_), None) => {}
        }
        let sequel = Sequel::asked_in(&context);
        let panics = self.lives.recall_panics(&key);
        let slot = self.states.table.insert(hash, key, state);
        if panics > 0 {
            self.states.table.change(slot).panics = panics;
        }
        Ok((slot, sequel))
    }

    /// Makes one call for the key in `slot`. Gives whether to pause before the next.
    pub fn call(
        &mut self,
        slot: usize,
        stamp: Option<&Stamp>,
        callback: impl FnOnce(&mut W, &mut W::State, &mut Context<W>) -> Result,
    ) -> Result<bool> {
        let entry = self.states.table.change(slot);
        let sequel = call(self.worker, &mut self.scene, entry, stamp, callback)?;
        Ok(self.follow_up(slot, sequel))
    }

    /// Retires the key in `slot` if the sequel says so. Gives whether to pause.
    #[inline]
    pub fn follow_up(&mut self, slot: usize, sequel: Sequel) -> bool {
        if sequel.asked_to_retire {
            self.lives.partial.iter_mut().for_each(|partial| partial.asked_to_retire = true);
            self.scene.timers.cancel_all(&self.states.table.change(slot).key);
        }
        if sequel.asked_to_retire || sequel.is_spent {
            self.states.table.remove(slot);
        }
        sequel.pause
    }
}

/// What must happen between a call and the next.
#[derive(Clone, Copy, Default)]
pub(super) struct Sequel {
    pause: bool,
    asked_to_retire: bool,
    /// The key has neither state nor a timer.
    is_spent: bool,
}

impl Sequel {
    #[inline(always)]
    fn asked_in<W: Worker>(context: &Context<W>) -> Self {
        Self { pause: context.pause, asked_to_retire: context.retire, is_spent: false }
    }

    /// Adds what an earlier call for the same item asked.
    #[inline(always)]
    pub fn after(self, earlier: Self) -> Self {
        Self {
            pause: self.pause | earlier.pause,
            asked_to_retire: self.asked_to_retire | earlier.asked_to_retire,
            ..self
        }
    }

    #[inline(always)]
    pub fn is_nothing(self) -> bool {
        !(self.pause | self.asked_to_retire | self.is_spent)
    }
}

#[inline(always)]
pub(super) fn call<W: Worker>(
    worker: &mut W,
    scene: &mut Scene<W>,
    entry: &mut Entry<W::Key, W::State>,
    stamp: Option<&Stamp>,
    callback: impl FnOnce(&mut W, &mut W::State, &mut Context<W>) -> Result,
) -> Result<Sequel> {
    let mut context = scene.context(&entry.key, stamp);
    callback(worker, &mut entry.state, &mut context)?;
    let asked = Sequel::asked_in(&context);
    entry.panics = 0;
    let is_spent =
        Keeper::<W>::HAS_KEY && W::is_empty(&entry.state) && !scene.timers.any_for(&entry.key);
    Ok(Sequel { is_spent, ..asked })
}
