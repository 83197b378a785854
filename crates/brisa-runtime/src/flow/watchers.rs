//! Those who look at a stage's output without being its targets: taps, and a generator that it answers.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::AnyBatch;
use crate::api::Origin;

/// An item's JSON, with the number of the generator's item that it was emitted for.
type Answer = (u64, Vec<u8>);

#[derive(Default)]
pub(crate) struct Watchers {
    has_taps: AtomicBool,
    taps: Mutex<Vec<mpsc::Sender<Vec<u8>>>>,
    answers: OnceLock<Mutex<Vec<Answer>>>,
}

impl Watchers {
    pub fn add_tap(&self, tap: mpsc::Sender<Vec<u8>>) {
        let mut taps = self.taps.lock();
        taps.retain(|tap| !tap.is_closed());
        taps.push(tap);
        self.has_taps.store(true, Relaxed);
    }

    /// Gives each tap as many of these items as it has room for. It never waits.
    pub fn sample(&self, batch: &dyn AnyBatch, indexes: Range<usize>) {
        let Some(mut taps) = self.has_taps.load(Relaxed).then(|| self.taps.try_lock()).flatten()
        else {
            return;
        };
        taps.retain(|tap| !tap.is_closed());
        self.has_taps.store(!taps.is_empty(), Relaxed);
        for tap in taps.iter() {
            indexes
                .clone()
                .take(tap.capacity())
                .for_each(|index| _ = tap.try_send(batch.json(index)));
        }
    }

    pub fn keep_answers(&self) {
        self.answers.get_or_init(Mutex::default);
    }

    /// For a sealed batch that is about to leave by the main output, or by a further one.
    pub(super) fn see(&self, batch: &dyn AnyBatch, is_main: bool) {
        // Such items are a later stage's, and the head start has shown this one's.
        if batch.stages_ahead() == 0 {
            self.sample(batch, 0..batch.len());
        }
        if let Some(answers) = self.answers.get().filter(|_| is_main) {
            let caused = (0..batch.len()).map(|index| (index, batch.stamp(index).origin));
            // What a timer emits is no answer.
            let caused = caused.filter(|(_, origin)| origin.source != Origin::UNKNOWN.source);
            let mut own =
                Vec::from_iter(caused.map(|(index, origin)| (origin.position, batch.json(index))));
            answers.lock().append(&mut own);
        }
    }

    /// Those for the items before `number`.
    pub fn take_answers(&self, number: u64) -> Vec<Answer> {
        let Some(answers) = self.answers.get() else { return Vec::new() };
        let mut taken = Vec::from_iter(answers.lock().extract_if(.., |(own, _)| *own < number));
        taken.sort_by_key(|(number, _)| *number);
        taken
    }
}
