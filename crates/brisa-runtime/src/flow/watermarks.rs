//! A worker's watermark: the least of its senders', leaving out those that have ended.

use super::Signal;
use crate::api::Time;

pub(super) struct Watermarks {
    /// Each sender's. `None` once it has ended.
    marks: Vec<Option<Time>>,
    least: Time,
    /// How many senders are at `least`, so that most signals need no scan.
    laggards: usize,
    greatest_seen: Time,
}

impl Watermarks {
    pub fn new(senders: usize) -> Self {
        let marks = vec![Some(Time::MIN); senders];
        Self { marks, least: Time::MIN, laggards: senders, greatest_seen: Time::MIN }
    }

    /// Takes one sender's signal, and gives the worker's own if that has moved.
    pub fn update(&mut self, sender: usize, signal: Signal) -> Option<Signal> {
        let old = self.marks[sender]?;
        self.marks[sender] = match signal {
            Signal::Watermark(time) if time <= old => return None,
            Signal::Watermark(time) => Some(time),
            Signal::End(greatest) => {
                self.greatest_seen = self.greatest_seen.max(greatest).max(old);
                None
            }
        };
        self.laggards -= usize::from(old == self.least);
        if self.laggards > 0 {
            return None;
        }
        let open = || self.marks.iter().flatten().copied();
        let Some(least) = open().min() else { return Some(Signal::End(self.greatest_seen)) };
        self.laggards = open().filter(|mark| *mark == least).count();
        self.least = least;
        Some(Signal::Watermark(least))
    }
}
