//! Holds an `ordered` stage's items until the watermark has passed them.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use super::{Stamp, Work};
use crate::api::Time;
use crate::define::{NamedPort, Port};
use crate::tasks::Slot;

/// A batch may be this many times as long as what is left of it.
const MOST_WASTE: usize = 4;

/// Each batch is sorted as it comes, and the batches are merged as they leave.
pub(crate) struct Sorter {
    /// The types of the stage's inputs.
    ports: Arc<[NamedPort]>,
    runs: BinaryHeap<Run>,
    arrivals: u64,
    /// How many of those a checkpoint has been shown.
    shown: u64,
    /// Earlier items than this leave, or are late.
    watermark: Time,
    has_ended: bool,
}

/// What is left of one batch.
struct Run {
    /// Its first stamp, and the batch's number, which keeps equal stamps in the order that they came.
    head: Reverse<(Stamp, u64)>,
    /// Indexes into the batch, the first last.
    rest: Vec<u32>,
    work: Work,
}

impl Sorter {
    pub fn new(ports: Arc<[NamedPort]>, watermark: Time) -> Self {
        Self { ports, runs: BinaryHeap::new(), arrivals: 0, shown: 0, watermark, has_ended: false }
    }

    pub fn watermark(&self) -> Time {
        self.watermark
    }

    /// What is left of each batch: its number, the batch, its indexes with the first last, and whether it
    /// has come since the last [`note_shown`](Self::note_shown).
    pub fn held(&self) -> impl Iterator<Item = (u64, &Work, &[u32], bool)> {
        self.runs.iter().map(|Run { head: Reverse((_, number)), rest, work }| {
            (*number, work, &rest[..], *number > self.shown)
        })
    }

    pub fn note_shown(&mut self) {
        self.shown = self.arrivals;
    }

    /// A late item becomes a dead letter.
    pub fn hold(&mut self, work: Work, slot: &Slot) {
        let stamp = |index: u32| work.batch.stamp(index as usize);
        let mut order =
            Vec::from_iter((0..work.batch.len() as u32).map(|index| (stamp(index), index)));
        order.sort_unstable();
        let late = order.partition_point(|(stamp, _)| stamp.time < self.watermark);
        for (Stamp { time, .. }, index) in order.drain(..late) {
            let reason = format!(
                "too late for `ordered`: its time, {time}, is before the watermark, {}; a greater `max_delay` waits longer",
                self.watermark
            );
            slot.dead_letter(work.batch.letter(index as usize, reason));
        }
        if let Some(&(first, _)) = order.first() {
            self.arrivals += 1;
            let rest = order.iter().rev().map(|&(_, index)| index).collect();
            self.runs.push(Run { head: Reverse((first, self.arrivals)), rest, work });
        }
    }

    pub fn advance(&mut self, watermark: Time) {
        self.watermark = self.watermark.max(watermark);
    }

    pub fn end(&mut self) {
        self.has_ended = true;
    }

    /// Up to `most` of the next items that can leave, all for one input.
    pub fn release(&mut self, most: usize) -> Option<Work> {
        let can_leave = |run: &Run| self.has_ended || run.head.0.0.time < self.watermark;
        let Work { input, reach, .. } = self.runs.peek().filter(|run| can_leave(run))?.work;
        let (port, mut count) = (&self.ports[input].1, 0);
        let mut batch = port.empty_batch();
        let gathered = Arc::get_mut(&mut batch).expect("it is new");
        while count < most
            && let Some(mut run) = self.runs.peek_mut()
            && can_leave(&run)
            && (run.work.input, run.work.reach) == (input, reach)
        {
            let index = run.rest.pop().expect("a run is never empty");
            port.copy_item(&*run.work.batch, index as usize, gathered);
            count += 1;
            match run.rest.last() {
                Some(&next) => {
                    run.head.0.0 = run.work.batch.stamp(next as usize);
                    if run.rest.len() * MOST_WASTE < run.work.batch.len() && !can_leave(&run) {
                        run.shed(&**port);
                    }
                }
                None => super::recycle(PeekMut::pop(run).work.batch),
            }
        }
        Some(Work { reach, ..Work::new(batch, input) })
    }
}

impl Run {
    /// Lets go of the items that have left, or one far ahead of its batch would keep them all alive.
    fn shed(&mut self, port: &dyn Port) {
        let mut batch = port.empty_batch();
        let own = Arc::get_mut(&mut batch).expect("it is new");
        for (index, place) in self.rest.iter_mut().zip(0..) {
            port.copy_item(&*self.work.batch, std::mem::replace(index, place) as usize, own);
        }
        own.compact();
        self.rest.shrink_to_fit();
        self.work.batch = batch;
    }
}

impl Ord for Run {
    fn cmp(&self, other: &Self) -> Ordering {
        self.head.cmp(&other.head)
    }
}

impl PartialOrd for Run {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.head == other.head
    }
}

impl Eq for Run {}
