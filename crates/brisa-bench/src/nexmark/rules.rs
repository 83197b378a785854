//! What the queries compute, apart from any engine. All three use it.

use std::collections::{HashMap, VecDeque};

use brisa::Text;
use brisa::state::Side;
use serde::{Deserialize, Serialize};

use super::events::{Auction, Bid, Event, Person};

pub const WINDOW: u64 = 10_000_000_000;
pub const SLIDE: u64 = WINDOW / 5;

/// The end of the stretch of this length that holds `time`.
pub fn end_of(length: u64, time: u64) -> u64 {
    (time / length + 1) * length
}

/// The ends of the sliding windows that hold the slide which ends at `end`.
pub fn windows_over(end: u64) -> impl Iterator<Item = u64> + Clone + Send {
    (0..WINDOW / SLIDE).map(move |step| end + step * SLIDE)
}

pub fn in_euros(event: &Event) -> Option<Bid> {
    event.bid().map(|bid| Bid { price: bid.price * 908 / 1000, ..bid })
}

pub fn sampled(event: &Event) -> Option<(u64, u64)> {
    event.bid().filter(|bid| bid.auction % 123 == 0).map(|bid| (bid.auction, bid.price))
}

/// A person or an auction's id, by the person's id.
#[inline]
pub fn local_side(event: &Event) -> Option<(u64, Side<Person, u64>)> {
    match event {
        Event::Person(person) if matches!(&*person.state, "OR" | "ID" | "CA") => {
            Some((person.id, Side::Left(Person::clone(person))))
        }
        Event::Auction(auction) if auction.category == 10 => {
            Some((auction.seller, Side::Right(auction.id)))
        }
        _ => None,
    }
}

/// A window's end and a person's id.
pub type Newcomer = (u64, u64);

/// With a name for registering, and without for opening an auction.
#[inline]
pub fn newcomer(event: &Event) -> Option<(Newcomer, Option<Text>)> {
    match event {
        Event::Person(person) => {
            Some(((end_of(WINDOW, person.time), person.id), Some(person.name.clone())))
        }
        Event::Auction(auction) => Some(((end_of(WINDOW, auction.time), auction.seller), None)),
        Event::Bid(_) => None,
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Debut {
    name: Option<Text>,
    has_sold: bool,
}

impl Debut {
    pub fn add(&mut self, name: Option<Text>) {
        self.has_sold |= name.is_none();
        self.name = name.or(self.name.take());
    }

    pub fn seller(&self) -> Option<Text> {
        self.name.clone().filter(|_| self.has_sold)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Offer {
    Auction(Auction),
    Bid { price: u64, time: u64 },
}

/// By the auction's id.
#[inline]
pub fn offer(event: &Event) -> Option<(u64, Offer)> {
    match *event {
        Event::Auction(auction) => Some((auction.id, Offer::Auction(auction))),
        Event::Bid(Bid { auction, price, time, .. }) => Some((auction, Offer::Bid { price, time })),
        Event::Person(_) => None,
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sale {
    pub time: u64,
    pub seller: u64,
    pub category: u64,
    pub price: u64,
}

/// An auction and its bids, which may come in any order.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bidding {
    auction: Option<Auction>,
    best: u64,
    /// The prices and times of the bids that have come without it.
    early: Vec<(u64, u64)>,
}

impl Bidding {
    #[inline]
    pub fn add(&mut self, offer: Offer) {
        match (offer, &self.auction) {
            (Offer::Bid { price, time }, Some(auction)) => {
                let is_open = (auction.time..=auction.expires).contains(&time);
                self.best = self.best.max(if is_open { price } else { 0 });
            }
            (Offer::Bid { price, time }, None) => self.early.push((price, time)),
            (Offer::Auction(auction), _) => self.open(auction),
        }
    }

    fn open(&mut self, auction: Auction) {
        self.auction = Some(auction);
        for (price, time) in std::mem::take(&mut self.early) {
            self.add(Offer::Bid { price, time });
        }
    }

    /// Once the watermark is here, it is of no more use. A bid that is still early then has missed its auction.
    pub fn due(&self) -> u64 {
        let last_bid = || self.early.iter().map(|(_, time)| *time).max().unwrap_or(0);
        self.auction.map_or_else(last_bid, |auction| auction.expires) + 1
    }

    pub fn sale(&self) -> Option<Sale> {
        let Auction { expires: time, seller, category, .. } =
            self.auction.filter(|auction| self.best >= auction.reserve)?;
        Some(Sale { time, seller, category, price: self.best })
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Average {
    sum: u64,
    count: u64,
}

impl Average {
    pub fn add(&mut self, price: u64) {
        self.merge(&Self { sum: price, count: 1 });
    }

    pub fn merge(&mut self, other: &Self) {
        (self.sum, self.count) = (self.sum + other.sum, self.count + other.count);
    }

    pub fn get(&self) -> u64 {
        self.sum / self.count
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct LastTen(VecDeque<u64>);

impl LastTen {
    /// Gives the average with it.
    pub fn add(&mut self, price: u64) -> u64 {
        self.0.truncate(9);
        self.0.push_front(price);
        self.0.iter().sum::<u64>() / self.0.len() as u64
    }
}

/// How many bids each auction has had.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts(HashMap<u64, u64, ahash::RandomState>);

impl Counts {
    #[inline]
    pub fn add(&mut self, auction: u64) {
        *self.0.entry(auction).or_default() += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(auction, count)| *self.0.entry(*auction).or_default() += count);
    }

    /// The count, and the auction.
    pub fn hottest(&self) -> Option<(u64, u64)> {
        self.0.iter().map(|(auction, count)| (*count, *auction)).max()
    }
}
