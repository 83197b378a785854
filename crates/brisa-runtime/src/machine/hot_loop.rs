//! The per-item loop. It is compiled for each worker and item type, and entered once a stride.

use std::hash::{Hash, Hasher};

use brisa_record::Field;

use super::input::{Handled, Handler};
use super::session::{Sequel, Session, call};
use super::{Env, Keeper, Mishap};
use crate::api::{KeyOf, Result, Worker};
use crate::flow::{AnyBatch, Batch, Stamp, Work};
use crate::tasks::guard;

/// How many items ahead a key's slot is prefetched.
const LOOKAHEAD: usize = 64;

/// Finds the key in an item. A record's is made only if the table lacks it.
pub(super) trait Keying<T, K> {
    fn key(item: &T, fields: &[Field]) -> K;
    fn hash(item: &T, fields: &[Field], hasher: &mut impl Hasher);
    fn is(key: &K, item: &T, fields: &[Field]) -> bool;
}

pub(super) struct OfItem;

impl<T, K: KeyOf<T>> Keying<T, K> for OfItem {
    #[inline(always)]
    fn key(item: &T, fields: &[Field]) -> K {
        K::of(item, fields).into_owned()
    }

    #[inline(always)]
    fn hash(item: &T, fields: &[Field], hasher: &mut impl Hasher) {
        K::hash_of(item, fields, hasher);
    }

    #[inline(always)]
    fn is(key: &K, item: &T, fields: &[Field]) -> bool {
        key.is_of(item, fields)
    }
}

pub(super) struct OfPart;

impl<K: Clone + Eq + Hash, S> Keying<(K, S), K> for OfPart {
    fn key((key, _): &(K, S), _: &[Field]) -> K {
        key.clone()
    }

    fn hash((key, _): &(K, S), _: &[Field], hasher: &mut impl Hasher) {
        key.hash(hasher);
    }

    fn is(key: &K, (own, _): &(K, S), _: &[Field]) -> bool {
        key == own
    }
}

/// Hands up to `most` items to `handler`, each with the state of its key.
#[inline(always)]
pub(super) fn by_key<W: Worker, T: Send + Sync + 'static, By: Keying<T, W::Key>>(
    keeper: &mut Keeper<W>,
    work: &mut Work,
    most: usize,
    env: &mut Env,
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
        let hash_of = |item: &T| hashing.fed(|hasher| By::hash(item, fields, hasher)) as u32;
        let mut run = Run { items, stamps, done: &mut done, opened_by: &mut opened_by };
        if !Keeper::<W>::HAS_KEY {
            let Some(first) = items.first() else { return Ok(()) };
            return run.each_alike(&mut session, hash_of(first), By::key(first, fields), handler);
        }
        let mut hashes = &batch.hashes[..];
        let large = session.states.table.is_large();
        if large && hashes.is_empty() {
            // A stretch at a time, which is then still in cache for its turn.
            let fresh = batch.items.iter().take(range.end + LOOKAHEAD).skip(spare_hashes.len());
            spare_hashes.extend(fresh.map(hash_of));
            hashes = &spare_hashes;
        }
        let hashes = hashes.get(range.start..).unwrap_or_default();
        if hashes.is_empty() {
            return run.each::<false, W, By>(&mut session, &[], |_, item| hash_of(item), handler);
        }
        let own = &hashes[..items.len()];
        let hash_of = |index: usize, _: &T| own[index];
        match large {
            true => run.each::<true, W, By>(&mut session, hashes, hash_of, handler),
            false => run.each::<false, W, By>(&mut session, &[], hash_of, handler),
        }
    });

    keeper.spare_hashes = spare_hashes;
    work.cursor += done;
    outcome.map_err(|trouble| {
        let letter = Some(batch.letter(work.cursor, trouble.to_string()).into());
        let key = By::key(&items[done], keeper.place.key_fields());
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

impl<T> Run<'_, T> {
    /// The loop for a worker with one state, which is looked up once.
    #[inline(never)]
    fn each_alike<W: Worker>(
        &mut self,
        session: &mut Session<W>,
        hash: u32,
        key: W::Key,
        handler: &impl Handler<W, T>,
    ) -> Result {
        let (slot, mut sequel) = match session.states.table.find(hash, &key) {
            Some(slot) => (slot, Sequel::default()),
            None => {
                *self.opened_by = Some(0);
                session.open(hash, key, self.stamps.first())?
            }
        };
        let (entry, done) = (session.states.table.change(slot), &mut *self.done);
        let (worker, scene) = (&mut *session.worker, &mut session.scene);
        let mut each = |index: usize, item, stamp| -> Result<bool> {
            let asked = call(worker, scene, entry, stamp, |worker, state, context| {
                handler(worker, item, state, context)
            })?;
            (*done, sequel) = (index + 1, asked.after(sequel));
            Ok(sequel.is_nothing())
        };
        let mut items = self.items.iter().enumerate();
        // Apart, so that the loop without stamps has no test for them.
        if self.stamps.is_empty() {
            while let Some((index, item)) = items.next()
                && each(index, item, None)?
            {}
        } else {
            while let Some((index, item)) = items.next()
                && each(index, item, self.stamps.get(index))?
            {}
        }
        session.follow_up(slot, sequel);
        Ok(())
    }

    /// The hot loop. For a `LARGE` table, `hashes` are those to prefetch, from the first item on.
    #[inline(never)]
    fn each<const LARGE: bool, W: Worker, By: Keying<T, W::Key>>(
        &mut self,
        session: &mut Session<W>,
        hashes: &[u32],
        hash_of: impl Fn(usize, &T) -> u32,
        handler: &impl Handler<W, T>,
    ) -> Result {
        let (items, stamps, done) = (self.items, self.stamps, &mut *self.done);
        let fields = session.scene.place.key_fields();
        let mut table = session.states.table.view();
        let (first, ahead) = hashes.split_at(LOOKAHEAD.min(hashes.len()));
        first.iter().take(items.len()).for_each(|&hash| table.prefetch(hash));
        for (index, item) in items.iter().enumerate() {
            if LARGE && let Some(&hash) = ahead.get(index) {
                table.prefetch(hash);
            }
            let (hash, stamp) = (hash_of(index, item), stamps.get(index));
            let ((slot, entry), opening) =
                match table.change::<LARGE>(hash, |key| By::is(key, item, fields)) {
                    Some(found) => (found, Sequel::default()),
                    None => {
                        std::hint::cold_path();
                        *self.opened_by = Some(index);
                        let (slot, opening) = session.open(hash, By::key(item, fields), stamp)?;
                        table = session.states.table.view();
                        ((slot, table.change_at(slot)), opening)
                    }
                };
            let (worker, scene) = (&mut *session.worker, &mut session.scene);
            let sequel = call(worker, scene, entry, stamp, |worker, state, context| {
                handler(worker, item, state, context)
            });
            let sequel = sequel?.after(opening);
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
