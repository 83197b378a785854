//! The machine that runs a merging worker beside a sender, and sends only what changed.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use super::session::Partial;
use super::{Env, Keeper, Machine, Mishap};
use crate::api::{Error, Time, Worker};
use crate::flow::{Outlets, Work};
use crate::state::Clock;
use crate::tasks::Trouble;

/// The name of the outlet for items that were not combined. The main outlet takes the parts.
pub(crate) const PASSED_ON: &str = "passed on";
/// The longest that an update waits here.
const LINGER: Duration = Duration::from_millis(100);
/// Parts that cost less than this are too few to tell whether keys repeat.
const LEAST_COST_TO_JUDGE: usize = 1024;
/// After finding that keys do not repeat, this many times as many items are passed on.
const BYPASS_FACTOR: usize = 64;

pub(crate) struct Combiner<W: Worker> {
    keeper: Keeper<W>,
    /// What the worker sees. Its outlets lead nowhere and must stay empty.
    inner: Env,
    most_keys: usize,
    /// Items since the last release.
    absorbed: usize,
    /// Items to pass on before combining is tried again.
    bypass: usize,
    release_at: Option<Time>,
}

fn misuse() -> Error {
    Error::fatal(
        "with `combine`, `process` may only update its state: not emit, set a timer or retire",
    )
}

impl<W: Worker> Combiner<W> {
    /// `siblings` is how many combiners share the stage's memory.
    pub fn new(mut keeper: Keeper<W>, unwired: Outlets, siblings: usize) -> Self {
        keeper.place.is_combiner = true;
        keeper.lives.partial =
            Some(Partial { first_stamps: Default::default(), asked_to_retire: false });
        let most_keys = ((1 << 20) / siblings).clamp(1 << 12, 1 << 17);
        Self {
            keeper,
            inner: Env::new(unwired),
            most_keys,
            absorbed: 0,
            bypass: 0,
            release_at: None,
        }
    }

    fn pass_on(&mut self, work: &mut Work, env: &mut Env) {
        let batch = Arc::get_mut(&mut work.batch).and_then(|batch| batch.typed_mut::<W::In>());
        let batch = batch.expect("a combiner's batches are its own");
        let outlet = env.outlets.named::<W::In>(PASSED_ON).expect("a combiner has this outlet");
        std::mem::swap(&mut outlet.buffer, batch);
        env.outlets.send();
    }
}

impl<W: Worker> Machine for Combiner<W> {
    fn start(&mut self, _: &mut Env) -> Result<(), Mishap> {
        self.keeper.start(&mut self.inner)
    }

    fn handle(&mut self, work: &mut Work, most: usize, env: &mut Env) -> Result<(), Mishap> {
        // Only a key's owner can tell what a late item means.
        if work.cursor == 0
            && (self.passes_over(work.remaining())
                || work.batch.has_time_before(env.moment.watermark))
        {
            self.release(env);
            self.pass_on(work, env);
            return Ok(());
        }
        let first = work.cursor;
        self.inner.moment = env.moment;
        let outcome = self.keeper.handle(work, most, &mut self.inner);
        env.handled += std::mem::take(&mut self.inner.handled);
        if !self.inner.outlets.is_empty()
            || !self.keeper.timers.is_empty()
            || self.keeper.lives.partial.as_ref().is_some_and(|partial| partial.asked_to_retire)
        {
            return Err(Trouble::Error(misuse()).into());
        }
        self.absorbed += work.cursor - first;
        self.release_at.get_or_insert(env.moment.now + LINGER);
        if work.remaining() == 0 && self.keeper.states.table.len() >= self.most_keys {
            self.release(env);
        }
        outcome
    }

    fn next_timer(&self, clock: Clock) -> Option<Time> {
        self.release_at.filter(|_| clock == Clock::Wall)
    }

    fn fire(&mut self, _: Clock, _: Time, _: usize, env: &mut Env) -> Result<(), Mishap> {
        self.release(env);
        Ok(())
    }

    fn passes_over(&mut self, items: usize) -> bool {
        let left = self.bypass;
        self.bypass = left.saturating_sub(items);
        left > 0
    }

    fn release(&mut self, env: &mut Env) {
        self.release_at = None;
        let (table, mut cost) = (&mut self.keeper.states.table, 0);
        if table.len() == 0 {
            return;
        }
        let merge = self.keeper.inputs.last().expect("the last input is for parts");
        env.outlets.begin(self.inner.moment.arrival);
        let parts = &mut env.outlets.main::<(W::Key, W::State)>().buffer;
        let stamps = &mut self.keeper.lives.partial.as_mut().expect("`new` sets it").first_stamps;
        table.drain(|key, state| {
            cost += merge.cost(&state);
            let stamp = stamps.get(&key);
            parts.push((key, state), stamp);
        });
        stamps.clear();
        if std::mem::take(&mut self.absorbed) < cost * 3 / 2 && cost >= LEAST_COST_TO_JUDGE {
            self.bypass = cost * BYPASS_FACTOR;
        }
        // Parts must leave before any later item is passed on.
        env.outlets.send();
    }

    fn stop(&mut self) {
        self.keeper.stop();
    }

    fn live_keys(&self) -> usize {
        self.keeper.live_keys()
    }

    fn states(&self) -> &dyn Any {
        self.keeper.states()
    }
}
