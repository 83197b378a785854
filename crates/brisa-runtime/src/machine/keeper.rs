//! The machine that keeps a worker's keys: their state, timers, opening and retirement.

use std::any::Any;
use std::sync::Arc;

use brisa_topology::KeySource;
use serde_json::json;

use super::{Env, Input, Machine, Mishap};
use crate::api::{Context, KeyOf, NoKey, Place, Result, Scene, Time, Worker};
use crate::dead_letters::Letter;
use crate::define::Factory;
use crate::flow::{Stamp, Work};
use crate::state::{Clock, Entry, Hashing, Table, Timers};
use crate::tasks::{Trouble, guard};

pub(crate) type Inputs<W> = Arc<[Box<dyn Input<W>>]>;

/// A worker's managed state.
pub(crate) struct States<K, S> {
    pub table: Table<K, S>,
    pub hashing: Hashing,
}

impl<K: Eq + std::hash::Hash, S> States<K, S> {
    pub fn slot_of(&self, key: &K) -> Option<usize> {
        self.table.find(self.hashing.of(key) as u32, key)
    }

    pub fn get(&self, key: &K) -> Option<&S> {
        self.table.get(self.slot_of(key)?).map(|entry| &entry.state)
    }
}

pub(crate) struct Keeper<W: Worker> {
    make: Factory<W>,
    inputs: Inputs<W>,
    worker: Option<W>,
    pub states: States<W::Key, W::State>,
    pub(super) timers: Timers<W::Key>,
    pub(super) place: Place,
    /// Its states are parts for another keeper to merge, so no key's life begins or ends here.
    pub(super) partial: bool,
    /// How many times a key has asked to retire.
    pub(super) retirements: u64,
    /// The keys that the current broadcast item has yet to visit.
    pub(super) unvisited: Vec<W::Key>,
    /// Hashes for a batch that came without.
    pub(super) spare_hashes: Vec<u32>,
    /// The slot that `finish` has reached.
    finished: usize,
}

/// A keeper's parts, borrowed for a run of calls.
pub(super) struct Session<'a, W: Worker> {
    pub worker: &'a mut W,
    pub states: &'a mut States<W::Key, W::State>,
    pub scene: Scene<'a, W>,
    partial: bool,
    retirements: &'a mut u64,
}

impl<W: Worker> Keeper<W> {
    pub(super) const HAS_KEY: bool = !matches!(<W::Key as KeyOf<W::In>>::SOURCE, KeySource::None);

    pub fn new(make: Factory<W>, inputs: Inputs<W>, place: Place, hashing: Hashing) -> Self {
        Self {
            make,
            inputs,
            worker: None,
            states: States { table: Table::new(), hashing },
            timers: Timers::new(),
            place,
            partial: false,
            retirements: 0,
            unvisited: Vec::new(),
            spare_hashes: Vec::new(),
            finished: 0,
        }
    }

    #[inline(always)]
    pub(super) fn session<'a>(&'a mut self, env: &'a mut Env) -> Session<'a, W> {
        Session {
            worker: self.worker.as_mut().expect("a machine is started first"),
            states: &mut self.states,
            scene: Scene::new(&mut env.outlets, &mut self.timers, &self.place, &env.moment),
            partial: self.partial,
            retirements: &mut self.retirements,
        }
    }

    /// Settles a key after a call for it went wrong. `opened` is whether that call began its life.
    #[cold]
    pub(super) fn mishap(&mut self, trouble: Trouble, key: &W::Key, opened: bool) -> Mishap {
        let mut mishap = Mishap::from(trouble);
        let Some(slot) = self.states.slot_of(key).filter(|_| Self::HAS_KEY) else { return mishap };
        let entry = self.states.table.change(slot);
        if self.place.dynamic && !self.partial && matches!(mishap.trouble, Trouble::Panic(_)) {
            entry.panics = entry.panics.saturating_add(1);
            mishap.culprit = Some((format!("{key:?}"), entry.panics.into()));
            return mishap;
        }
        // A key whose only item was refused must not show up in `finish` as a zero.
        let json = |state: &W::State| serde_json::to_vec(state).ok();
        let untouched = opened
            && !mishap.trouble.is_retry()
            && json(&entry.state).is_some_and(|now| Some(now) == json(&W::State::default()));
        if (untouched || W::is_empty(&entry.state)) && !self.timers.any_for(key) {
            self.states.table.remove(slot);
        }
        mishap
    }
}

impl<W: Worker> Session<'_, W> {
    /// Begins a key's life, and gives its slot.
    #[inline(always)]
    pub fn open(&mut self, hash: u32, key: W::Key, stamp: Option<&Stamp>) -> Result<usize> {
        let mut state = W::State::default();
        if !self.partial {
            self.worker.open(&mut state, &mut self.scene.context(&key, stamp))?;
        }
        Ok(self.states.table.insert(hash, key, state))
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

    /// Retires the key in `slot` if its last call calls for that. Gives whether to pause.
    #[inline]
    pub fn follow_up(&mut self, slot: usize, sequel: Sequel) -> bool {
        if sequel.asked_to_retire {
            *self.retirements += 1;
            self.scene.timers.cancel_all(&self.states.table.change(slot).key);
        }
        if sequel.asked_to_retire || sequel.is_spent {
            self.states.table.remove(slot);
        }
        sequel.pause
    }
}

/// What must happen between a call and the next.
#[derive(Clone, Copy)]
pub(super) struct Sequel {
    pause: bool,
    asked_to_retire: bool,
    /// The key has neither state nor a timer.
    is_spent: bool,
}

impl Sequel {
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
    let Context { retire: asked_to_retire, pause, .. } = context;
    entry.panics = 0;
    let is_spent =
        Keeper::<W>::HAS_KEY && W::is_empty(&entry.state) && !scene.timers.any_for(&entry.key);
    Ok(Sequel { pause, asked_to_retire, is_spent })
}

impl<W: Worker> Machine for Keeper<W> {
    fn start(&mut self, env: &mut Env) -> std::result::Result<(), Mishap> {
        let started = guard(|| {
            // The old struct goes first, since it may hold what the new one needs.
            self.worker = None;
            self.worker.insert((self.make)()).start(&self.place)?;
            let no_key = (&NoKey as &dyn Any).downcast_ref::<W::Key>();
            if let Some(key) = no_key.filter(|_| self.states.table.len() == 0 && !self.partial) {
                let hash = self.states.hashing.of(key) as u32;
                env.moment.arrival = env.moment.now;
                self.session(env).open(hash, key.clone(), None)?;
            }
            Ok(())
        });
        Ok(started?)
    }

    fn handle(
        &mut self,
        work: &mut Work,
        most: usize,
        env: &mut Env,
    ) -> std::result::Result<(), Mishap> {
        env.moment.arrival = work.batch.arrival();
        self.inputs.clone()[work.input].handle(self, work, most, env)
    }

    fn next_timer(&self, clock: Clock) -> Option<Time> {
        self.timers.earliest(clock)
    }

    fn fire(
        &mut self,
        clock: Clock,
        most: usize,
        env: &mut Env,
    ) -> std::result::Result<(), Mishap> {
        for _ in 0..most {
            let Some((key, timer)) = self.timers.pop_due(clock, env.time_on(clock)) else { break };
            // An `open` that failed can leave a timer without a key.
            let Some(slot) = self.states.slot_of(&key) else { continue };
            let stamp = Stamp::at(timer.due);
            let fired = guard(|| {
                self.session(env).call(slot, Some(&stamp), |worker, state, context| {
                    worker.timer(&timer.name, state, context)
                })
            });
            match fired {
                Ok(false) => {}
                Ok(true) => break,
                Err(trouble) => {
                    if trouble.is_retry() {
                        self.timers.set(&key, &timer.name, clock, timer.due);
                    }
                    let shown =
                        serde_json::to_value(&key).unwrap_or_else(|_| format!("{key:?}").into());
                    let record = json!({ "timer": timer.name, "key": shown }).to_string().into();
                    let letter = Letter { record, origin: None, reason: trouble.to_string() };
                    return Err(Mishap {
                        letter: Some(letter.into()),
                        ..self.mishap(trouble, &key, false)
                    });
                }
            }
        }
        Ok(())
    }

    fn finish(&mut self, most: usize, env: &mut Env) -> std::result::Result<usize, Mishap> {
        env.moment.arrival = env.moment.watermark;
        let (mut slot, mut count) = (self.finished, 0);
        let outcome = guard(|| {
            let Session { worker, states, mut scene, .. } = self.session(env);
            let mut pause = false;
            while slot < states.table.slot_count() && count < most && !pause {
                if states.table.get(slot).is_some() {
                    let entry = states.table.change(slot);
                    let mut context = scene.context(&entry.key, None);
                    worker.finish(&mut entry.state, &mut context)?;
                    pause = context.pause;
                    count += 1;
                }
                slot += 1;
            }
            Ok(count)
        });
        self.finished = slot;
        Ok(outcome.map_err(|trouble| trouble.fatal_in("`finish`"))?)
    }

    fn states(&self) -> &dyn Any {
        &self.states
    }
}
