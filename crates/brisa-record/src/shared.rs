//! A reference count that can move by many at once.
//!
//! With `Arc`, making and dropping a record are an atomic operation each, which together cost as
//! much as finding its cells. Records are made and dropped by the thousand, so this counts them so.

#![allow(unsafe_code, reason = "docs/benchmarks.md has the measured gain")]

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering, fence};

/// On a cache line of its own, so that counting does not take the value from its readers.
#[repr(align(64))]
struct Count(AtomicUsize);

struct Inner<T> {
    count: Count,
    value: T,
}

/// Like `Arc`. Each handle owns one of the count.
pub(crate) struct Shared<T>(NonNull<Inner<T>>);

// SAFETY: As for `Arc`: any thread may read the value or drop it, and the count is atomic.
unsafe impl<T: Send + Sync> Send for Shared<T> {}
// SAFETY: As above.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        let inner = Box::new(Inner { count: Count(AtomicUsize::new(1)), value });
        Self(NonNull::from(Box::leak(inner)))
    }

    #[inline(always)]
    fn inner(&self) -> &Inner<T> {
        // SAFETY: This handle's share of the count keeps it alive.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    pub fn address(&self) -> usize {
        self.0.addr().get()
    }

    #[inline(always)]
    fn add(&self, handles: usize) {
        if self.inner().count.0.fetch_add(handles, Ordering::Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
    }

    /// So many clones. Those that are not taken leak the value.
    #[inline]
    pub fn clones(&self, count: u32) -> impl ExactSizeIterator<Item = Self> + use<T> {
        self.add(count as usize);
        let inner = self.0;
        (0..count).map(move |_| Self(inner))
    }

    /// Drops the handles, with one atomic operation for each run of the same value.
    #[inline]
    pub fn drop_all(handles: impl Iterator<Item = Self>) {
        let mut run: Option<(Self, usize)> = None;
        for handle in handles {
            match &mut run {
                Some((first, others)) if first.0 == handle.0 => {
                    let _ = ManuallyDrop::new(handle);
                    *others += 1;
                }
                _ => Self::end_run(run.replace((handle, 0))),
            }
        }
        Self::end_run(run);
    }

    /// The others have been forgotten. `first` keeps the count above zero until it is dropped.
    fn end_run(run: Option<(Self, usize)>) {
        if let Some((first, others @ 1..)) = &run {
            first.inner().count.0.fetch_sub(*others, Ordering::Release);
        }
    }
}

impl<T> Clone for Shared<T> {
    #[inline(always)]
    fn clone(&self) -> Self {
        self.add(1);
        Self(self.0)
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.inner().value
    }
}

impl<T> Drop for Shared<T> {
    #[inline]
    fn drop(&mut self) {
        if self.inner().count.0.fetch_sub(1, Ordering::Release) == 1 {
            fence(Ordering::Acquire);
            // SAFETY: It came from a `Box`, this was the last handle, and the fence orders every
            // other handle's reads before this.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_value_is_dropped_once_with_its_last_handle() {
        let witness = Arc::new(());
        let [a, b] = [(); 2].map(|()| Shared::new(witness.clone()));
        let mixed = || Vec::from_iter(a.clones(900).chain(b.clones(1)).chain(a.clones(2)));
        std::thread::scope(|scope| {
            for handles in [mixed(), mixed(), mixed()] {
                scope.spawn(|| Shared::drop_all(handles.into_iter()));
            }
        });
        assert_eq!(Arc::strong_count(&witness), 3);
        Shared::drop_all(a.clones(5).chain([a]));
        assert_eq!(Arc::strong_count(&witness), 2);
        drop(b);
        assert_eq!(Arc::strong_count(&witness), 1);
    }
}
