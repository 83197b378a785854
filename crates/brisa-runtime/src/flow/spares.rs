//! Emptied batches, kept for reuse by the thread that emptied them.
//!
//! That thread has their memory in its cache. Sending them back to be refilled by their sender
//! would move every cache line between cores twice.

use std::cell::RefCell;
use std::sync::Arc;

use super::{AnyBatch, Batch};

const MOST_SPARES: usize = 16;
const LARGEST_SPARE: usize = 512 << 10;

thread_local! {
    /// The most recent last.
    static SPARES: RefCell<Vec<Arc<dyn AnyBatch>>> = const { RefCell::new(Vec::new()) };
}

/// Takes the contents of `batch`, and leaves it empty with memory for about as many items.
pub(super) fn pack<T: Send + Sync + 'static>(batch: &mut Batch<T>) -> Arc<dyn AnyBatch> {
    batch.compact();
    // A queue is charged for memory that a batch does not use, so a spare must not be far too large.
    let suits = |spare: &Arc<dyn AnyBatch>| {
        spare.downcast::<T>().is_some_and(|spare| spare.items.capacity() <= 4 * batch.items.len())
    };
    let spare =
        SPARES.with_borrow_mut(|spares| Some(spares.remove(spares.iter().rposition(suits)?)));
    let Some(mut packed) = spare else {
        let mut empty = batch.like();
        empty.items.reserve(batch.items.len().min(LARGEST_SPARE / size_of::<T>().max(1)));
        return Arc::new(std::mem::replace(batch, empty));
    };
    let full = Arc::get_mut(&mut packed)
        .and_then(|spare| spare.typed_mut())
        .expect("a spare is not shared");
    std::mem::swap(full, batch);
    (batch.arrival, batch.weight, batch.render) = (full.arrival, full.weight, full.render);
    batch.stages_ahead = full.stages_ahead;
    packed
}

/// Keeps a handled batch's memory, unless another worker shares it.
pub(crate) fn recycle(mut batch: Arc<dyn AnyBatch>) {
    let Some(owned) = Arc::get_mut(&mut batch) else { return };
    owned.clear();
    if owned.bytes() <= LARGEST_SPARE {
        SPARES.with_borrow_mut(|spares| {
            if spares.len() == MOST_SPARES {
                spares.remove(0);
            }
            spares.push(batch);
        });
    }
}
