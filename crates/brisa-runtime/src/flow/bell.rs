//! Wakes a worker.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Notify;

/// A ring is remembered until the next wait, so none is missed.
#[derive(Default)]
pub(crate) struct Bell {
    notify: Notify,
    waiting: AtomicBool,
}

impl Bell {
    pub fn ring(&self) {
        self.notify.notify_one();
        // tokio keeps the task that a thread woke last where no other thread can take it, and the
        // ringer may stay busy for long. Queueing an empty task moves the sleeper into the open.
        if self.waiting.swap(false, Ordering::Relaxed)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async {});
        }
    }

    pub async fn wait(&self) {
        self.waiting.store(true, Ordering::Relaxed);
        self.notify.notified().await;
        self.waiting.store(false, Ordering::Relaxed);
    }
}
