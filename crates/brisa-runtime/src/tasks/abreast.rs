//! Keeps the workers of one generating stage near each other in event time.

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::api::Time;

#[derive(Default)]
pub(crate) struct Abreast {
    /// Each worker's watermark, by its index.
    watermarks: Mutex<Vec<Time>>,
    moved: Notify,
}

impl Abreast {
    /// `count` is how many workers there are.
    pub(super) fn note(&self, index: usize, count: usize, watermark: Time) {
        let mut watermarks = self.watermarks.lock();
        watermarks.resize(count, Time::MIN);
        if std::mem::replace(&mut watermarks[index], watermark) != watermark {
            self.moved.notify_waiters();
        }
    }

    pub(super) async fn until_all_reach(&self, time: Time) {
        loop {
            let moved = self.moved.notified();
            if self.watermarks.lock().iter().all(|watermark| *watermark >= time) {
                return;
            }
            moved.await;
        }
    }
}
