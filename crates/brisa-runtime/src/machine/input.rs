//! The per-item loops. Each is compiled for its worker and item type, and is entered once a batch.

use std::borrow::Cow;
use std::marker::PhantomData;

use super::keeper::{Session, call};
use super::{Env, Keeper, Mishap};
use crate::api::{Context, Item, KeyOf, Result, Worker};
use crate::flow::{AnyBatch, Batch, Stamp, Work};
use crate::tasks::guard;

/// How many items ahead a key's slot is prefetched.
const LOOKAHEAD: usize = 64;
/// How many keys a broadcast item visits before the worker looks up.
const VISITS: usize = 256;

type Handled = std::result::Result<(), Mishap>;

/// One of the types that a worker takes, with the callback for it.
pub(crate) trait Input<W>: Send + Sync {
    fn handle(
        &self,
        keeper: &mut Keeper<W>,
        work: &mut Work,
        most: usize,
        env: &mut Env,
    ) -> Handled
    where
        W: Worker;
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

impl<W: Worker<Key: KeyOf<T>>, T: Item, F: Handler<W, T>> Input<W> for ByKey<T, F> {
    fn handle(
        &self,
        keeper: &mut Keeper<W>,
        work: &mut Work,
        most: usize,
        env: &mut Env,
    ) -> Handled {
        if work.to_each_key {
            return self.0.handle(keeper, work, most, env);
        }
        let first = work.cursor;
        let outcome = by_key(keeper, work, most, env, <W::Key as KeyOf<T>>::of, &self.0.handler);
        let refused = outcome.as_ref().is_err_and(|mishap| !mishap.trouble.is_retry());
        env.handled += (work.cursor - first - usize::from(refused)) as u64;
        outcome
    }
}

/// Parts of state from a [`Combiner`](super::Combiner), which has counted their items.
pub(crate) struct Merge<F>(pub F);

impl<W: Worker, F: Fn(&mut W::State, &W::State) + Send + Sync> Input<W> for Merge<F> {
    fn handle(
        &self,
        keeper: &mut Keeper<W>,
        work: &mut Work,
        most: usize,
        env: &mut Env,
    ) -> Handled {
        let outcome = by_key(
            keeper,
            work,
            most,
            env,
            |part: &(W::Key, W::State), _| Cow::Borrowed(&part.0),
            &|_: &mut W, part: &(W::Key, W::State), state: &mut W::State, _: &mut Context<W>| {
                (self.0)(state, &part.1);
                Ok(())
            },
        );
        // A part stands for many items, none of which can be a dead letter any more.
        outcome.map_err(|mishap| mishap.trouble.fatal_in("a merge").into())
    }
}

#[inline(always)]
fn by_key<W: Worker, T: Send + Sync + 'static>(
    keeper: &mut Keeper<W>,
    work: &mut Work,
    most: usize,
    env: &mut Env,
    key_of: impl for<'a> Fn(&'a T, &[String]) -> Cow<'a, W::Key>,
    handler: &impl Handler<W, T>,
) -> Handled {
    let batch: &Batch<T> = work.batch.typed();
    let range = work.cursor..batch.items.len().min(work.cursor + most);
    let items = &batch.items[range.clone()];
    let stamps = batch.stamps.get(range.clone()).unwrap_or_default();
    let mut spare_hashes = std::mem::take(&mut keeper.spare_hashes);
    let (mut done, mut opened_by) = (0, None);

    let outcome = guard(|| {
        let mut session = keeper.session(env);
        let (hashing, fields) = (session.states.hashing.clone(), session.scene.place.key_fields());
        let hash_of = |key: &W::Key| hashing.of(key) as u32;
        // A worker without a key may still be routed by one, whose hash is not for its table.
        let routed = batch.hashes.get(range.start..).filter(|hashes| !hashes.is_empty());
        let mut hashes = routed.filter(|_| Keeper::<W>::HAS_KEY).unwrap_or_default();
        let large = session.states.table.is_large();
        if large && hashes.is_empty() {
            spare_hashes.clear();
            spare_hashes.extend(items.iter().map(|item| hash_of(&key_of(item, fields))));
            hashes = &spare_hashes;
        }
        let mut run = Run { items, stamps, done: &mut done, opened_by: &mut opened_by };
        let key_of = |item| key_of(item, fields);
        if hashes.is_empty() {
            return run.each::<false, W>(&mut session, &[], key_of, |_, key| hash_of(key), handler);
        }
        let own = &hashes[..items.len()];
        match large {
            true => {
                run.each::<true, W>(&mut session, hashes, key_of, |index, _| own[index], handler)
            }
            false => {
                run.each::<false, W>(&mut session, &[], key_of, |index, _| own[index], handler)
            }
        }
    });

    keeper.spare_hashes = spare_hashes;
    work.cursor += done;
    outcome.map_err(|trouble| {
        let letter = Some(batch.letter(work.cursor, trouble.to_string()).into());
        let key = key_of(&items[done], keeper.place.key_fields());
        work.cursor += usize::from(!trouble.is_retry());
        Mishap { letter, ..keeper.mishap(trouble, &key, opened_by == Some(done)) }
    })
}

/// A stretch of a batch. Its counts outlive a panic, so that the item in hand is known.
struct Run<'a, T> {
    items: &'a [T],
    stamps: &'a [Stamp],
    done: &'a mut usize,
    opened_by: &'a mut Option<usize>,
}

impl<'a, T> Run<'a, T> {
    /// The hot loop. For a `LARGE` table, `hashes` are those to prefetch, from the first item on.
    #[inline(never)]
    fn each<const LARGE: bool, W: Worker>(
        &mut self,
        session: &mut Session<W>,
        hashes: &[u32],
        key_of: impl Fn(&'a T) -> Cow<'a, W::Key>,
        hash_of: impl Fn(usize, &W::Key) -> u32,
        handler: &impl Handler<W, T>,
    ) -> Result {
        let (items, stamps, done) = (self.items, self.stamps, &mut *self.done);
        let mut table = session.states.table.view();
        let (first, ahead) = hashes.split_at(LOOKAHEAD.min(hashes.len()));
        first.iter().for_each(|&hash| table.prefetch(hash));
        for (index, item) in items.iter().enumerate() {
            if LARGE && let Some(&hash) = ahead.get(index) {
                table.prefetch(hash);
            }
            let (key, stamp) = (key_of(item), stamps.get(index));
            let hash = hash_of(index, &key);
            let (slot, entry) = match table.change::<LARGE>(hash, &key) {
                Some(found) => found,
                None => {
                    std::hint::cold_path();
                    *self.opened_by = Some(index);
                    let slot = session.open(hash, key.into_owned(), stamp)?;
                    table = session.states.table.view();
                    (slot, table.change_at(slot))
                }
            };
            let sequel = call(
                session.worker,
                &mut session.scene,
                entry,
                stamp,
                |worker, state, context| handler(worker, item, state, context),
            )?;
            *done = index + 1;
            if !sequel.is_nothing() {
                if session.follow_up(slot, sequel) {
                    break;
                }
                table = session.states.table.view();
            }
        }
        Ok(())
    }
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

impl<W: Worker, T: Item, F: Handler<W, T>> Input<W> for Broadcast<T, F> {
    fn handle(&self, keeper: &mut Keeper<W>, work: &mut Work, _: usize, env: &mut Env) -> Handled {
        let batch: &Batch<T> = work.batch.typed();
        let (item, stamp) = (&batch.items[work.cursor], batch.stamps.get(work.cursor));
        // Keys are listed first, since a visit or a timer may retire some and so move others.
        let mut keys = std::mem::take(&mut keeper.unvisited);
        if keys.is_empty() {
            keys.extend(keeper.states.table.iter().map(|entry| entry.key.clone()));
        }
        let visit = |session: &mut Session<W>, key: &W::Key| match session.states.slot_of(key) {
            Some(slot) => session.call(slot, stamp, |worker, state, context| {
                (self.handler)(worker, item, state, context)
            }),
            None => Ok(false),
        };
        let outcome = guard(|| {
            let mut session = keeper.session(env);
            for _ in 0..VISITS {
                let Some(key) = keys.last() else { break };
                let pause = visit(&mut session, key)?;
                keys.pop();
                if pause {
                    break;
                }
            }
            Ok(())
        });
        let outcome = outcome.map_err(|trouble| {
            let key = keys.pop().expect("a key was being visited");
            let letter =
                Some(batch.letter(work.cursor, format!("for the key {key:?}: {trouble}")).into());
            keys.extend(trouble.is_retry().then(|| key.clone()));
            Mishap { letter, ..keeper.mishap(trouble, &key, false) }
        });
        if keys.is_empty() {
            work.cursor += 1;
            env.handled += u64::from(outcome.is_ok());
        } else {
            keeper.unvisited = keys;
        }
        outcome
    }
}
