//! The ways that a batch can reach a worker: by key, as parts to merge, or as a broadcast.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::hot_loop::{OfItem, OfPart, by_key};
use super::session::Session;
use super::{Env, Keeper, Mishap};
use crate::api::{Context, Item, KeyOf, Result, Time, Worker};
use crate::flow::{AnyBatch, Batch, Reach, Work};
use crate::tasks::{Blame, Trouble, guard};

/// How many keys a broadcast item visits before the worker looks up.
const VISITS: usize = 256;

pub(super) type Handled = std::result::Result<(), Mishap>;

/// One of the types that a worker takes, with the callback for it.
pub(crate) trait AnyInput<W>: Send + Sync {
    fn handle(
        &self,
        keeper: &mut Keeper<W>,
        work: &mut Work,
        most: usize,
        env: &mut Env,
    ) -> Handled
    where
        W: Worker;

    /// As [`Machine::select`](super::Machine::select).
    fn select(&self, _worker: &W, _batch: &dyn AnyBatch) -> Option<Vec<bool>> {
        None
    }

    /// For the input of parts: how many items one must stand for to pay.
    fn cost(&self, _part: &W::State) -> usize
    where
        W: Worker,
    {
        1
    }
}

/// The shape of `process`, and of the handlers of further inputs.
pub(crate) trait Handler<W: Worker, T>:
    Fn(&mut W, &T, &mut W::State, &mut Context<W>) -> Result + Send + Sync
{
}

impl<W: Worker, T, F> Handler<W, T> for F where
    F: Fn(&mut W, &T, &mut W::State, &mut Context<W>) -> Result + Send + Sync
{
}

/// Items that have the worker's key.
pub(crate) struct ByKey<T, F>(Broadcast<T, F>);

impl<T, F> ByKey<T, F> {
    pub fn new(handler: F) -> Self {
        Self(Broadcast::new(handler))
    }
}

impl<W: Worker<Key: KeyOf<T>>, T: Item, F: Handler<W, T>> AnyInput<W> for ByKey<T, F> {
    fn handle(
        &self,
        keeper: &mut Keeper<W>,
        work: &mut Work,
        most: usize,
        env: &mut Env,
    ) -> Handled {
        if work.reach == Reach::EachKey {
            return self.0.handle(keeper, work, most, env);
        }
        let first = work.cursor;
        let outcome = by_key::<W, T, OfItem>(keeper, work, most, env, &self.0.handler);
        env.handled += succeeded(first, work, &outcome);
        outcome
    }
}

/// The main input of a worker that only selects items, with its test.
pub(crate) struct Select<F>(pub F);

impl<W: Worker, F: Fn(&W, &W::In, Time) -> Result<bool> + Send + Sync> AnyInput<W> for Select<F> {
    fn handle(
        &self,
        keeper: &mut Keeper<W>,
        work: &mut Work,
        most: usize,
        env: &mut Env,
    ) -> Handled {
        ByKey::new(W::process).handle(keeper, work, most, env)
    }

    fn select(&self, worker: &W, batch: &dyn AnyBatch) -> Option<Vec<bool>> {
        let Batch { items, stamps, .. } = batch.typed::<W::In>();
        let mut verdicts = vec![false; items.len()];
        let outcome = guard(|| {
            for ((item, stamp), verdict) in items.iter().zip(stamps).zip(&mut verdicts) {
                *verdict = self.0(worker, item, stamp.time)?;
            }
            Ok(())
        });
        outcome.ok().map(|()| verdicts)
    }
}

/// Parts of state from a [`Combiner`](super::Combiner), which has counted their items.
pub(crate) struct Merge<F, S> {
    pub merge: F,
    pub cost: fn(&S) -> usize,
}

impl<W: Worker, F: Handler<W, W::State>> AnyInput<W> for Merge<F, W::State> {
    fn cost(&self, part: &W::State) -> usize {
        (self.cost)(part)
    }

    fn handle(
        &self,
        keeper: &mut Keeper<W>,
        work: &mut Work,
        most: usize,
        env: &mut Env,
    ) -> Handled {
        let (first, merging) = (work.cursor, AtomicBool::new(false));
        let merge = |worker: &mut W,
                     part: &(W::Key, W::State),
                     state: &mut W::State,
                     context: &mut Context<W>| {
            merging.store(true, Relaxed);
            (self.merge)(worker, &part.1, state, context)?;
            merging.store(false, Relaxed);
            Ok(())
        };
        let outcome = by_key::<W, _, OfPart>(keeper, work, most, env, &merge);
        env.other_successes += succeeded(first, work, &outcome);
        // If `open` refuses a key, its part is a dead letter. A part that is half merged cannot be.
        outcome.map_err(|mishap| match merging.into_inner() {
            true => mishap.trouble.fatal_in("a merge").into(),
            false => mishap,
        })
    }
}

/// How many items from `first` on were handled without error.
fn succeeded(first: usize, work: &Work, outcome: &Handled) -> u64 {
    let refused = outcome.as_ref().is_err_and(|mishap| !mishap.trouble.is_retry());
    (work.cursor - first - usize::from(refused)) as u64
}

/// Items that visit each live key.
pub(crate) struct Broadcast<T, F> {
    handler: F,
    item: PhantomData<fn(&T)>,
}

impl<T, F> Broadcast<T, F> {
    pub fn new(handler: F) -> Self {
        Self { handler, item: PhantomData }
    }
}

impl<W: Worker, T: Item, F: Handler<W, T>> AnyInput<W> for Broadcast<T, F> {
    fn handle(&self, keeper: &mut Keeper<W>, work: &mut Work, _: usize, env: &mut Env) -> Handled {
        let batch: &Batch<T> = work.batch.typed();
        let (item, stamp) = (&batch.items[work.cursor], batch.stamps.get(work.cursor));
        // Keys are listed first, since a visit or a timer may retire some and so move others.
        let mut visits = match keeper.visits.take() {
            Some(visits) => visits,
            None => {
                guard(|| keeper.open_sole_state(env))?;
                let keys = keeper.states.table.iter().map(|entry| entry.key.clone()).collect();
                Visits { keys, has_panicked: false, has_failed: false }
            }
        };
        let visit = |session: &mut Session<W>, key: &W::Key| match session.states.slot_of(key) {
            Some(slot) => session.call(slot, stamp, |worker, state, context| {
                (self.handler)(worker, item, state, context)
            }),
            None => Ok(false),
        };
        let (before, keys) = (visits.keys.len(), &mut visits.keys);
        let outcome = guard(|| {
            let mut session = keeper.session(env);
            while let Some(key) = keys.last() {
                let pause = visit(&mut session, key)?;
                keys.pop();
                if pause || before - keys.len() == VISITS {
                    break;
                }
            }
            Ok(())
        });
        env.other_successes += (before - keys.len()) as u64;
        let outcome = outcome.map_err(|trouble| {
            let key = visits.keys.pop().expect("a key was being visited");
            let letter =
                Some(batch.letter(work.cursor, format!("for the key {key:?}: {trouble}")).into());
            visits.keys.extend(trouble.is_retry().then(|| key.clone()));
            visits.has_failed |= !trouble.is_retry();
            let mut mishap = Mishap { letter, ..keeper.mishap(trouble, &key, false) };
            if matches!((&mishap.trouble, &mishap.blame), (Trouble::Panic(_), Blame::Worker))
                && std::mem::replace(&mut visits.has_panicked, true)
            {
                mishap.blame = Blame::SameItem;
            }
            mishap
        });
        if visits.keys.is_empty() {
            work.cursor += 1;
            env.handled += u64::from(!visits.has_failed);
        } else {
            keeper.visits = Some(visits);
        }
        outcome
    }
}

/// How far a broadcast item has come.
pub(super) struct Visits<K> {
    /// Those that it has yet to visit.
    keys: Vec<K>,
    has_panicked: bool,
    has_failed: bool,
}
