//! The queries as topologies, and their workers.

use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use brisa::state::{Join, Side};
use brisa::{
    Context, Declaration, Definition, Emitter, FilterMap, Flow, Generator, Item, Registry, Result,
    Text, Time, Topology, Watermark, Worker, worker,
};

use super::events::{Bid, CHUNK, Event, Events, Person, turn};
use super::rules::*;
use crate::THREADS;
use crate::digest::Digest;
use crate::engines::brisa::{Check, digest, load};

const PICK: &str = r#"
    generating.events = { worker = "events", count = 2, targets.pick = "random" }
    processing.pick = { worker = "pick", count = 2, targets.check = "random" }
"#;

const ONE_KEY: &str = r#"
    generating.events = { worker = "events", count = 2, targets.pick = "random" }
    processing.pick = { worker = "pick", count = 2, targets.first = "keyhash" }
    processing.first = { worker = "first", count = 2, targets.check = "random" }
"#;

const TWO_KEYS: &str = r#"
    generating.events = { worker = "events", count = 2, targets.pick = "random" }
    processing.pick = { worker = "pick", count = 2, targets.first = "keyhash" }
    processing.first = { worker = "first", count = 2, targets.second = "keyhash" }
    [processing.second]
    worker = "second"
    count = 2
    targets.check = "random"
"#;

pub fn run(query: u8, events: Events) -> Digest {
    let workers = Registry::new().with("events", worker!(move || Source(events)));
    let in_order = TWO_KEYS.to_owned() + "ordered = true";
    let (topology, stages) = match query {
        0 => (PICK, vec![("pick", pick(Event::bid)), check::<Bid>()]),
        1 => (PICK, vec![("pick", pick(in_euros)), check::<Bid>()]),
        2 => (PICK, vec![("pick", pick(sampled)), check::<(u64, u64)>()]),
        3 => (
            ONE_KEY,
            vec![
                ("pick", pick(local_side)),
                ("first", worker!(|| LocalItems)),
                check::<(Person, u64)>(),
            ],
        ),
        4 => (
            TWO_KEYS,
            vec![
                ("pick", pick(offer)),
                ("first", worker!(|| Close(|sale| sale.category))),
                ("second", worker!(|| CategoryPrice)),
                check::<(u64, u64)>(),
            ],
        ),
        5 => (
            TWO_KEYS,
            vec![
                (
                    "pick",
                    pick(|event| event.bid().map(|bid| (end_of(SLIDE, bid.time), bid.auction))),
                ),
                ("first", worker!(|| Slide)),
                ("second", worker!(|| Hottest)),
                check::<(u64, Option<(u64, u64)>)>(),
            ],
        ),
        6 => (
            &*in_order,
            vec![
                ("pick", pick(offer)),
                ("first", worker!(|| Close(|sale| sale.seller))),
                ("second", worker!(|| SellerPrice)),
                check::<(u64, u64)>(),
            ],
        ),
        7 => (
            ONE_KEY,
            vec![
                ("pick", pick(|event| event.bid().map(|bid| (end_of(WINDOW, bid.time), bid)))),
                ("first", worker!(|| Highest)),
                check::<Bid>(),
            ],
        ),
        _ => (
            ONE_KEY,
            vec![
                ("pick", pick(newcomer)),
                ("first", worker!(|| NewSellers)),
                check::<(Newcomer, Text)>(),
            ],
        ),
    };
    let workers = stages.into_iter().fold(workers, |all, (name, one)| all.with(name, one));
    let topology = Topology::parse(&format!("processing.check.worker = 'check'{topology}"));
    digest(load(workers, topology.expect("it is TOML")), || ()).0
}

fn pick<T: Item>(
    function: impl Fn(&Event) -> Option<T> + Copy + Send + Sync + 'static,
) -> Definition {
    worker!(move || FilterMap::new(move |event: &&'static Event| function(event)))
}

fn check<T: Item + Hash>() -> (&'static str, Definition) {
    ("check", worker!(|| Check::<T>(PhantomData)))
}

fn at(nanos: u64) -> Time {
    Time::from_nanos(nanos as i64)
}

struct Source(Events);

impl Generator for Source {
    type Out = &'static Event;
    /// How many of its share it has emitted.
    type Position = usize;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.shares_work();
        stage.watermark(Watermark::Manual);
        stage.max_lead(Duration::from_nanos(WINDOW));
    }

    async fn generate(&mut self, done: &mut usize, out: &mut Emitter<Self::Out>) -> Result<Flow> {
        let Some((chunk, watermark)) = turn(self.0, *done / CHUNK * THREADS + out.place().index())
        else {
            out.watermark(Time::MAX);
            return Ok(Flow::End);
        };
        let (rest, room) = (&chunk[*done % CHUNK..], out.room());
        out.extend(rest.iter().take(room));
        *done += room;
        if room >= rest.len() {
            *done = (*done - room) / CHUNK * CHUNK + CHUNK;
            out.watermark(at(watermark));
        }
        Ok(Flow::More)
    }
}

struct LocalItems;

impl Worker for LocalItems {
    type In = (u64, Side<Person, u64>);
    type Key = u64;
    type State = Join<Person, u64>;
    type Out = (Person, u64);

    fn process(
        &mut self,
        (_, side): &Self::In,
        join: &mut Self::State,
        context: &mut Context<Self>,
    ) -> Result {
        join.add(side.clone())
            .for_each(|(person, auction)| context.emit((person.clone(), *auction)));
        Ok(())
    }
}

/// Emits each sale's price, by the key that it is given.
struct Close(fn(&Sale) -> u64);

impl Worker for Close {
    type In = (u64, Offer);
    type Key = u64;
    /// With whether a timer is set.
    type State = (bool, Bidding);
    type Out = (u64, u64);

    fn process(
        &mut self,
        (_, offer): &Self::In,
        (is_timed, bidding): &mut Self::State,
        context: &mut Context<Self>,
    ) -> Result {
        bidding.add(*offer);
        if !std::mem::replace(is_timed, true) || matches!(offer, Offer::Auction(_)) {
            context.set_event_timer("due", at(bidding.due()));
        }
        Ok(())
    }

    fn timer(
        &mut self,
        _: &str,
        (_, bidding): &mut Self::State,
        context: &mut Context<Self>,
    ) -> Result {
        if at(bidding.due()) > context.watermark() {
            context.set_event_timer("due", at(bidding.due()));
            return Ok(());
        }
        bidding.sale().into_iter().for_each(|sale| context.emit((self.0(&sale), sale.price)));
        context.retire();
        Ok(())
    }
}

struct CategoryPrice;

impl Worker for CategoryPrice {
    type In = (u64, u64);
    type Key = u64;
    type State = Average;
    type Out = (u64, u64);

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.combine(Average::merge);
    }

    fn process(
        &mut self,
        (_, price): &(u64, u64),
        average: &mut Average,
        _: &mut Context<Self>,
    ) -> Result {
        average.add(*price);
        Ok(())
    }

    fn finish(&mut self, average: &mut Average, context: &mut Context<Self>) -> Result {
        context.emit((*context.key(), average.get()));
        Ok(())
    }
}

struct SellerPrice;

impl Worker for SellerPrice {
    type In = (u64, u64);
    type Key = u64;
    type State = LastTen;
    type Out = (u64, u64);

    fn process(
        &mut self,
        &(seller, price): &(u64, u64),
        last: &mut LastTen,
        context: &mut Context<Self>,
    ) -> Result {
        context.emit((seller, last.add(price)));
        Ok(())
    }
}

/// For a worker whose key is a window's end.
fn close_at_key<W: Worker<Key = u64>>(context: &mut Context<W>) -> Result {
    context.set_event_timer("end", at(*context.key()));
    Ok(())
}

/// Counts the bids of one slide, for each window that holds it.
struct Slide;

impl Worker for Slide {
    type In = (u64, u64);
    type Key = u64;
    type State = Counts;
    type Out = (u64, Arc<Counts>);

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.combine(Counts::merge);
    }

    fn open(&mut self, _: &mut Counts, context: &mut Context<Self>) -> Result {
        close_at_key(context)
    }

    fn process(
        &mut self,
        (_, auction): &(u64, u64),
        counts: &mut Counts,
        _: &mut Context<Self>,
    ) -> Result {
        counts.add(*auction);
        Ok(())
    }

    fn timer(&mut self, _: &str, counts: &mut Counts, context: &mut Context<Self>) -> Result {
        let counts = Arc::new(std::mem::take(counts));
        windows_over(*context.key()).for_each(|end| context.emit((end, counts.clone())));
        Ok(())
    }
}

struct Hottest;

impl Worker for Hottest {
    type In = (u64, Arc<Counts>);
    type Key = u64;
    type State = Counts;
    type Out = (u64, Option<(u64, u64)>);

    fn open(&mut self, _: &mut Counts, context: &mut Context<Self>) -> Result {
        close_at_key(context)
    }

    fn process(
        &mut self,
        (_, slide): &Self::In,
        counts: &mut Counts,
        _: &mut Context<Self>,
    ) -> Result {
        counts.merge(slide);
        Ok(())
    }

    fn timer(&mut self, _: &str, counts: &mut Counts, context: &mut Context<Self>) -> Result {
        context.emit((*context.key(), std::mem::take(counts).hottest()));
        Ok(())
    }
}

struct Highest;

impl Worker for Highest {
    type In = (u64, Bid);
    type Key = u64;
    type State = Bid;
    type Out = Bid;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.combine(|highest, part| *highest = *part.max(highest));
    }

    fn open(&mut self, _: &mut Bid, context: &mut Context<Self>) -> Result {
        close_at_key(context)
    }

    fn process(
        &mut self,
        (_, bid): &(u64, Bid),
        highest: &mut Bid,
        _: &mut Context<Self>,
    ) -> Result {
        if bid > highest {
            *highest = *bid;
        }
        Ok(())
    }

    fn timer(&mut self, _: &str, highest: &mut Bid, context: &mut Context<Self>) -> Result {
        context.emit(*highest);
        context.retire();
        Ok(())
    }
}

struct NewSellers;

impl Worker for NewSellers {
    type In = (Newcomer, Option<Text>);
    type Key = Newcomer;
    type State = Debut;
    type Out = (Newcomer, Text);

    fn open(&mut self, _: &mut Debut, context: &mut Context<Self>) -> Result {
        context.set_event_timer("end", at(context.key().0));
        Ok(())
    }

    fn process(
        &mut self,
        (_, name): &Self::In,
        debut: &mut Debut,
        _: &mut Context<Self>,
    ) -> Result {
        debut.add(name.clone());
        Ok(())
    }

    fn timer(&mut self, _: &str, debut: &mut Debut, context: &mut Context<Self>) -> Result {
        debut.seller().into_iter().for_each(|name| context.emit((*context.key(), name)));
        context.retire();
        Ok(())
    }
}
