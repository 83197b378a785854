//! A priority queue that is fastest when times come in order, as deadlines mostly do.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use brisa_record::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    pub time: Time,
    /// It keeps those of one time in the order that they were issued.
    pub number: u64,
    pub slot: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Tickets {
    in_order: VecDeque<Ticket>,
    others: BinaryHeap<Reverse<Ticket>>,
}

impl Tickets {
    pub fn len(&self) -> usize {
        self.in_order.len() + self.others.len()
    }

    #[inline]
    pub fn push(&mut self, ticket: Ticket) {
        match ticket.time < Time::MAX && self.in_order.back().is_none_or(|last| *last < ticket) {
            true => self.in_order.push_back(ticket),
            false => self.others.push(Reverse(ticket)),
        }
    }

    #[inline]
    fn first_is_in_order(&self) -> bool {
        let other = self.others.peek();
        self.in_order.front().is_some_and(|own| other.is_none_or(|other| *own < other.0))
    }

    #[inline]
    pub fn first(&self) -> Option<Ticket> {
        match self.first_is_in_order() {
            true => self.in_order.front().copied(),
            false => self.others.peek().map(|other| other.0),
        }
    }

    #[inline]
    pub fn drop_first(&mut self) {
        match self.first_is_in_order() {
            true => _ = self.in_order.pop_front(),
            false => _ = self.others.pop(),
        }
    }
}

impl FromIterator<Ticket> for Tickets {
    fn from_iter<I: IntoIterator<Item = Ticket>>(tickets: I) -> Self {
        let mut all = Vec::from_iter(tickets);
        all.sort_unstable();
        let never = all.split_off(all.partition_point(|ticket| ticket.time < Time::MAX));
        Self { in_order: all.into(), others: never.into_iter().map(Reverse).collect() }
    }
}
