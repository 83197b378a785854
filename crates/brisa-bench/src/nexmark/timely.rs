//! The queries as Timely operators that keep their state in ahash maps, and scan those when the frontier moves.

use std::cell::Cell;
use std::hash::Hash;
use std::rc::Rc;
use std::sync::Arc;

use ahash::AHashMap;
use brisa::state::Join;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::{ExchangeCore, ParallelizationContract, Pipeline};
use timely::dataflow::operators::{Operator, Probe};
use timely::dataflow::{InputHandle, ProbeHandle};

use super::events::{Bid, Event, Events, Person, share};
use super::rules::*;
use crate::digest::Digest;
use crate::engines::timely::{Batches, Items, on_each_thread};

type Source<'s> = Items<'s, &'static Event>;

/// A source waits for the other once it is this far ahead, or the scans would grow long.
const MOST_AHEAD: u64 = WINDOW;

pub fn run(query: u8, events: Events) -> Digest {
    match query {
        0 => execute(events, |events| pick(events, Event::bid)),
        1 => execute(events, |events| pick(events, in_euros)),
        2 => execute(events, |events| pick(events, sampled)),
        3 => execute(events, local_items),
        4 => execute(events, category_prices),
        5 => execute(events, hottest),
        6 => execute(events, seller_prices),
        7 => execute(events, highest),
        _ => execute(events, new_sellers),
    }
}

fn execute<T: Hash + 'static>(events: Events, query: fn(Source) -> Items<T>) -> Digest {
    on_each_thread(move |worker| {
        let mut handle = InputHandle::<u64, CapacityContainerBuilder<Vec<_>>>::new();
        let (digest, probe) = (Rc::new(Cell::new(Digest::default())), ProbeHandle::new());
        worker.dataflow(|scope| {
            let digest = digest.clone();
            query(handle.to_stream(scope)).probe_with(&probe).sink(
                Pipeline,
                "check",
                move |(input, _)| {
                    let mut own = digest.get();
                    input.for_each(|_, rows| rows.drain(..).for_each(|row| own.add_row(&row)));
                    digest.set(own);
                },
            );
        });
        let mut batch = Vec::new();
        for (chunk, watermark) in share(events, worker.index()) {
            batch.extend(chunk);
            handle.send_batch(&mut batch);
            handle.advance_to(watermark);
            worker.step();
            worker.step_while(|| probe.less_than(&watermark.saturating_sub(MOST_AHEAD)));
        }
        drop(handle);
        while worker.has_dataflows() {
            worker.step_or_park(None);
        }
        digest.get()
    })
}

fn pick<T: 'static>(events: Source, function: impl Fn(&Event) -> Option<T> + 'static) -> Items<T> {
    events.unary::<Batches<_>, _, _, _>(Pipeline, "pick", |_, _| {
        move |input, output| {
            input.for_each(|time, events| {
                output
                    .session_with_builder(&time)
                    .give_iterator(events.drain(..).filter_map(&function));
            });
        }
    })
}

fn by<T: timely::ExchangeData + Clone>(
    key: impl Fn(&T) -> u64 + 'static,
) -> impl ParallelizationContract<u64, Vec<T>> {
    ExchangeCore::<Batches<T>, _>::new_core(key)
}

/// `take` gets each item, and `advance` each new frontier, with the worker's state and its output.
fn stateful<'s, T: 'static, S: Default + 'static, Out: 'static>(
    stream: Items<'s, T>,
    pact: impl ParallelizationContract<u64, Vec<T>>,
    take: impl Fn(&mut S, T, &mut Vec<Out>) + 'static,
    advance: impl Fn(&mut S, u64, &mut Vec<Out>) + 'static,
) -> Items<'s, Out> {
    stream.unary_frontier::<CapacityContainerBuilder<Vec<Out>>, _, _, _>(
        pact,
        "stateful",
        |capability, _| {
            let (mut capability, mut state, mut made) =
                (Some(capability), S::default(), Vec::new());
            move |(input, frontier), output| {
                let Some(held) = &mut capability else { return };
                input.for_each(|_, items| {
                    items.drain(..).for_each(|item| take(&mut state, item, &mut made))
                });
                let reached = frontier.frontier().first().copied().unwrap_or(u64::MAX);
                if reached > *held.time() {
                    advance(&mut state, reached, &mut made);
                }
                output.session(held).give_container(&mut made);
                made.clear();
                held.downgrade(&reached);
                capability.take_if(|_| frontier.is_empty());
            }
        },
    )
}

/// Folds by a window's end, and gives what `close` makes of each window.
fn windows<'s, T: 'static, S: Default + 'static, Out: IntoIterator<Item: 'static>>(
    stream: Items<'s, T>,
    pact: impl ParallelizationContract<u64, Vec<T>>,
    end: impl Fn(&T) -> Option<u64> + 'static,
    add: impl Fn(&mut S, T) + 'static,
    close: impl Fn(u64, S) -> Out + 'static,
) -> Items<'s, Out::Item> {
    let take = move |open: &mut AHashMap<u64, S>, item, _: &mut _| {
        end(&item)
            .into_iter()
            .zip([item])
            .for_each(|(end, item)| add(open.entry(end).or_default(), item));
    };
    stateful(stream, pact, take, move |open, reached, made| {
        made.extend(
            open.extract_if(|end, _| *end <= reached).flat_map(|(end, state)| close(end, state)),
        );
    })
}

fn local_items(events: Source) -> Items<(Person, u64)> {
    let take = |joins: &mut AHashMap<u64, Join<Person, u64>>, (key, side), made: &mut Vec<_>| {
        made.extend(
            joins.entry(key).or_default().add(side).map(|(person, id)| (person.clone(), *id)),
        );
    };
    stateful(pick(events, local_side), by(|(key, _): &(u64, _)| *key), take, |_, _, _| {})
}

fn sales(events: Source) -> Items<Sale> {
    let take = |open: &mut AHashMap<u64, Bidding>, (id, offer), _: &mut _| {
        open.entry(id).or_default().add(offer)
    };
    stateful(
        pick(events, offer),
        by(|(id, _): &(u64, _)| spread(*id)),
        take,
        |open, reached, made| {
            made.extend(
                open.extract_if(|_, bidding| bidding.due() <= reached)
                    .filter_map(|(_, bidding)| bidding.sale()),
            );
        },
    )
}

/// The hot ids are all even, and so are the windows' ends.
fn spread(key: u64) -> u64 {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}

fn category_prices(events: Source) -> Items<(u64, u64)> {
    let take = |all: &mut AHashMap<u64, Average>, sale: Sale, _: &mut _| {
        all.entry(sale.category).or_default().add(sale.price)
    };
    stateful(sales(events), by(|sale: &Sale| sale.category), take, |all, reached, made| {
        made.extend(
            all.iter()
                .filter(|_| reached == u64::MAX)
                .map(|(category, average)| (*category, average.get())),
        );
    })
}

fn seller_prices(events: Source) -> Items<(u64, u64)> {
    type State = (Vec<Sale>, AHashMap<u64, LastTen>);
    let take = |(waiting, _): &mut State, sale, _: &mut _| waiting.push(sale);
    stateful(
        sales(events),
        by(|sale: &Sale| spread(sale.seller)),
        take,
        |(waiting, sellers), reached, made| {
            waiting.sort_unstable_by_key(|sale| sale.time);
            let due = waiting.drain(..waiting.partition_point(|sale| sale.time < reached));
            made.extend(due.map(|sale| {
                (sale.seller, sellers.entry(sale.seller).or_default().add(sale.price))
            }));
        },
    )
}

fn hottest(events: Source) -> Items<(u64, Option<(u64, u64)>)> {
    let slides = windows(
        events,
        Pipeline,
        |event| event.bid().map(|bid| end_of(SLIDE, bid.time)),
        |counts: &mut Counts, event| {
            event.bid().into_iter().for_each(|bid| counts.add(bid.auction))
        },
        |end, counts| windows_over(end).zip(std::iter::repeat(Arc::new(counts))),
    );
    let merge = |counts: &mut Counts, (_, slide): (u64, Arc<Counts>)| counts.merge(&slide);
    windows(
        slides,
        by(|(end, _): &(u64, _)| spread(*end)),
        |(end, _)| Some(*end),
        merge,
        |end, counts| [(end, counts.hottest())],
    )
}

fn highest(events: Source) -> Items<Bid> {
    let end = |bid: &Bid| end_of(WINDOW, bid.time);
    let raise = |highest: &mut Bid, bid: Bid| {
        if bid > *highest {
            *highest = bid;
        }
    };
    let own = windows(
        events,
        Pipeline,
        move |event| event.bid().as_ref().map(end),
        move |highest, event| event.bid().into_iter().for_each(|bid| raise(highest, bid)),
        |_, highest| [highest],
    );
    windows(
        own,
        by(move |bid| spread(end(bid))),
        move |bid| Some(end(bid)),
        raise,
        |_, highest| [highest],
    )
}

fn new_sellers(events: Source) -> Items<(Newcomer, brisa::Text)> {
    windows(
        pick(events, newcomer),
        by(|((_, id), _): &(Newcomer, _)| spread(*id)),
        |((end, _), _)| Some(*end),
        |people: &mut AHashMap<u64, Debut>, ((_, id), name)| {
            people.entry(id).or_default().add(name)
        },
        |end, people| {
            people.into_iter().filter_map(move |(id, debut)| Some(((end, id), debut.seller()?)))
        },
    )
}
