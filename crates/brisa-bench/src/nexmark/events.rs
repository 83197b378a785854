//! The events, in Nexmark's usual proportions: of each 50, one person, three auctions and 46 bids.

use brisa::Text;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::THREADS;

/// Times are in nanoseconds, and there are 10,000 events a second.
const SPACING: u64 = 100_000;
/// Bids go to this many of the newest auctions, and an auction lasts about as long as it is among them.
const OPEN_AUCTIONS: u64 = 100;
const ACTIVE_PEOPLE: u64 = 1000;
/// An event may name a person or an auction that is this far from being made.
const LEAD: u64 = 10;
/// The sources take turns at this many events, and each turn ends in a watermark.
pub const CHUNK: usize = 8192;

pub type Events = &'static [Event];

#[derive(Debug)]
pub enum Event {
    Person(Box<Person>),
    Auction(Auction),
    Bid(Bid),
}

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct Person {
    pub id: u64,
    pub name: Text,
    pub city: Text,
    pub state: Text,
    pub time: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Auction {
    pub id: u64,
    pub seller: u64,
    pub category: u64,
    pub reserve: u64,
    pub time: u64,
    /// No two that are near in time have the same, so that sales have one order.
    pub expires: u64,
}

/// The greater one has the higher price.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Bid {
    pub price: u64,
    pub auction: u64,
    pub bidder: u64,
    pub time: u64,
}

impl Event {
    pub fn person(&self) -> Option<&Person> {
        if let Self::Person(person) = self { Some(person) } else { None }
    }

    pub fn auction(&self) -> Option<Auction> {
        if let Self::Auction(auction) = self { Some(*auction) } else { None }
    }

    pub fn bid(&self) -> Option<Bid> {
        if let Self::Bid(bid) = self { Some(*bid) } else { None }
    }
}

/// One source's turns, each with the time before which it has no further event.
pub fn share(events: Events, source: usize) -> impl Iterator<Item = (Events, u64)> + Send {
    (source..).step_by(THREADS).map_while(move |number| turn(events, number))
}

pub fn turn(events: Events, number: usize) -> Option<(Events, u64)> {
    Some((events.chunks(CHUNK).nth(number)?, ((number + THREADS) * CHUNK) as u64 * SPACING))
}

pub fn generate(count: usize, seed: u64) -> Events {
    let mut random = Rng::with_seed(seed);
    Vec::from_iter((0..count as u64).map(|number| event(number, &mut random))).leak()
}

fn event(number: u64, random: &mut Rng) -> Event {
    let (time, newest_person, place) = (number * SPACING, number / 50, number % 50);
    let newest_auction = newest_person * 3 + place.clamp(1, 3) - 1;
    let price = 10f64.powf(2.0 + random.f64() * 6.0) as u64;
    // All but one in `odds` go to the hot one, which changes with every hundredth.
    let mut pick = |newest: u64, active: u64, odds: u64| match random.u64(..odds) {
        0 => random.u64(newest.saturating_sub(active)..=newest + LEAD),
        _ => newest / 100 * 100,
    };
    match place {
        0 => {
            let mut word = |length| Text::from_iter((0..length).map(|_| random.lowercase()));
            let (name, city) = (word(12), word(8));
            let state = ["AZ", "CA", "ID", "OR", "WA", "WY"][random.usize(..6)].into();
            Event::Person(Box::new(Person { id: newest_person, name, city, state, time }))
        }
        1..=3 => Event::Auction(Auction {
            id: newest_auction,
            seller: pick(newest_person, ACTIVE_PEOPLE, 4),
            category: random.u64(10..15),
            reserve: price,
            time,
            expires: time
                + random.u64(1..2 * OPEN_AUCTIONS * 50 / 3) * SPACING
                + newest_auction % SPACING,
        }),
        _ => Event::Bid(Bid {
            price,
            auction: pick(newest_auction, OPEN_AUCTIONS, 2),
            bidder: pick(newest_person, ACTIVE_PEOPLE, 4),
            time,
        }),
    }
}
