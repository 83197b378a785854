//! The machine that keeps a worker's keys: their state, timers, opening and retirement.

use std::any::Any;
use std::sync::Arc;

use brisa_topology::KeySource;
use serde_json::json;

use super::input::Visits;
use super::session::{Lives, Session};
use super::{AnyInput, Env, Machine, Mishap, Saving, Showing};
use crate::api::{Context, KeyOf, NoKey, Place, Result, Scene, Time, Worker};
use crate::dead_letters::Letter;
use crate::define::Factory;
use crate::flow::{AnyBatch, Stamp, Work};
use crate::state::{Clock, Hashing, Table, Timers};
use crate::tasks::{Blame, Trouble, guard};

pub(crate) type Inputs<W> = Arc<[Box<dyn AnyInput<W>>]>;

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
    pub(super) inputs: Inputs<W>,
    worker: Option<W>,
    pub states: States<W::Key, W::State>,
    pub(super) timers: Timers<W::Key>,
    pub(super) place: Place,
    pub(super) lives: Lives<W::Key>,
    pub(super) visits: Option<Visits<W::Key>>,
    /// Hashes for the current batch, if it came without.
    pub(super) spare_hashes: Vec<u32>,
    /// The slot that `finish` has reached.
    finished: usize,
    /// Whether a saved state has been seen to read back.
    pub(super) reads_back: bool,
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
            lives: Lives::new(),
            visits: None,
            spare_hashes: Vec::new(),
            finished: 0,
            reads_back: false,
        }
    }

    #[inline(always)]
    pub(super) fn session<'a>(&'a mut self, env: &'a mut Env) -> Session<'a, W> {
        Session {
            worker: self.worker.as_mut().expect("a machine is started first"),
            states: &mut self.states,
            scene: Scene::new(&mut env.outlets, &mut self.timers, &self.place, &env.moment),
            lives: &mut self.lives,
        }
    }

    /// A worker with no key has one state, which needs no item to begin.
    pub(super) fn open_sole_state(&mut self, env: &mut Env) -> Result {
        let no_key = (&NoKey as &dyn Any).downcast_ref::<W::Key>();
        let absent = self.states.table.len() == 0 && self.lives.partial.is_none();
        if let Some(key) = no_key.filter(|_| absent) {
            let hash = self.states.hashing.of(key) as u32;
            self.session(env).open(hash, key.clone(), None)?;
        }
        Ok(())
    }

    /// Settles a key after a call for it went wrong. `opened` is whether that call began its life.
    #[cold]
    pub(super) fn mishap(&mut self, trouble: Trouble, key: &W::Key, opened: bool) -> Mishap {
        let counts = self.place.dynamic
            && self.lives.partial.is_none()
            && matches!(trouble, Trouble::Panic(_));
        let count = |panics: u16| panics.saturating_add(counts.into());
        let panics = match self.states.slot_of(key) {
            None => {
                self.timers.cancel_all(key);
                let panics = count(self.lives.recall_panics(key));
                self.lives.remember_panics(key, panics);
                panics
            }
            Some(slot) => {
                let entry = self.states.table.change(slot);
                let panics = count(entry.panics);
                entry.panics = panics;
                // A key whose only item was refused must not show up in `finish` as a zero.
                let json = |state: &W::State| serde_json::to_vec(state).ok();
                let is_default =
                    |state| json(state).is_some_and(|now| Some(now) == json(&W::State::default()));
                let untouched = opened && !trouble.is_retry() && is_default(&entry.state);
                if Self::HAS_KEY
                    && (untouched || W::is_empty(&entry.state))
                    && !self.timers.any_for(key)
                {
                    self.states.table.remove(slot);
                    self.lives.remember_panics(key, panics);
                }
                panics
            }
        };
        let blame =
            if counts { Blame::Key(format!("{key:?}"), panics.into()) } else { Blame::Worker };
        Mishap { trouble, letter: None, blame }
    }
}

impl<W: Worker> Machine for Keeper<W> {
    fn start(&mut self, env: &mut Env) -> std::result::Result<(), Mishap> {
        let started = guard(|| {
            // The old struct goes first, since it may hold what the new one needs.
            self.worker = None;
            self.worker.insert((self.make)()).start(&self.place)?;
            env.moment.arrival = env.moment.now;
            self.open_sole_state(env)
        });
        Ok(started?)
    }

    fn handle(
        &mut self,
        work: &mut Work,
        most: usize,
        env: &mut Env,
    ) -> std::result::Result<(), Mishap> {
        if work.batch.stages_ahead() > 0 {
            env.handled += work.remaining() as u64;
            env.outlets.pass_on(Arc::get_mut(&mut work.batch).expect("it had one target"));
            return Ok(());
        }
        env.moment.arrival = work.batch.arrival();
        if work.cursor == 0 {
            self.spare_hashes.clear();
        }
        self.inputs.clone()[work.input].handle(self, work, most, env)
    }

    fn select(&self, batch: &dyn AnyBatch) -> Option<Vec<bool>> {
        self.inputs[0].select(self.worker.as_ref()?, batch)
    }

    fn next_timer(&self, clock: Clock) -> Option<Time> {
        self.timers.earliest(clock)
    }

    fn fire(
        &mut self,
        clock: Clock,
        until: Time,
        most: usize,
        env: &mut Env,
    ) -> std::result::Result<(), Mishap> {
        let mut in_hand = None;
        let fired = guard(|| {
            let mut session = self.session(env);
            for _ in 0..most {
                let Some(due) = session.scene.timers.pop_due(clock, until) else { break };
                let (key, timer) = in_hand.insert(due);
                // An `open` that failed can leave a timer without a key.
                let Some(slot) = session.states.slot_of(key) else { continue };
                let fire = |worker: &mut W, state: &mut _, context: &mut Context<W>| {
                    worker.timer(&timer.name, state, context)
                };
                if session.call(slot, Some(&Stamp::at(timer.due)), fire)? {
                    break;
                }
            }
            Ok(())
        });
        fired.map_err(|trouble| {
            let Some((key, timer)) = in_hand else { return trouble.into() };
            if trouble.is_retry() {
                self.timers.set(&key, &timer.name, clock, timer.due);
            }
            let shown = serde_json::to_value(&key).unwrap_or_else(|_| format!("{key:?}").into());
            let record = json!({ "timer": timer.name, "key": shown }).to_string().into();
            let letter = Letter { record, origin: None, reason: trouble.to_string() };
            Mishap { letter: Some(letter.into()), ..self.mishap(trouble, &key, false) }
        })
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
                    if context.is_unfinished {
                        break;
                    }
                }
                slot += 1;
            }
            Ok(count)
        });
        self.finished = slot;
        Ok(outcome.map_err(|trouble| trouble.fatal_in("`finish`"))?)
    }

    fn stop(&mut self) {
        self.worker = None;
    }

    fn saving(&mut self) -> Option<&mut dyn Saving> {
        Some(self)
    }

    fn showing(&self) -> Option<&dyn Showing> {
        Some(self)
    }

    fn live_keys(&self) -> usize {
        self.states.table.len()
    }

    fn states(&self) -> &dyn Any {
        &self.states
    }
}
