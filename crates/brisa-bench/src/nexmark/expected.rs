//! Each query's answer, by plain loops that share none of the engines' state types.

use std::hash::Hash;

use ahash::{AHashMap, AHashSet};

use super::events::{Auction, Bid, Event, Events};
use super::rules::{SLIDE, WINDOW, end_of, in_euros, sampled, windows_over};
use crate::digest::Digest;

fn of(rows: impl IntoIterator<Item: Hash>) -> Digest {
    let mut digest = Digest::default();
    rows.into_iter().for_each(|row| digest.add_row(&row));
    digest
}

fn group<K: Eq + Hash, V>(pairs: impl Iterator<Item = (K, V)>) -> AHashMap<K, Vec<V>> {
    let mut groups = AHashMap::<K, Vec<V>>::new();
    pairs.for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}

fn average(prices: &[u64]) -> u64 {
    prices.iter().sum::<u64>() / prices.len() as u64
}

/// With their prices, in the order that they close.
fn sales(events: Events) -> impl Iterator<Item = (Auction, u64)> {
    let mut sales =
        Vec::from_iter(events.iter().filter_map(Event::auction).map(|auction| (auction, 0)));
    for bid in events.iter().filter_map(Event::bid) {
        if let Some((auction, best)) = sales.get_mut(bid.auction as usize)
            && (auction.time..=auction.expires).contains(&bid.time)
        {
            *best = bid.price.max(*best);
        }
    }
    sales.sort_by_key(|(auction, _)| auction.expires);
    sales.into_iter().filter(|(auction, best)| *best >= auction.reserve)
}

pub fn digest(query: u8, events: Events) -> Digest {
    let (all, bids) = (events.iter(), events.iter().filter_map(Event::bid));
    match query {
        0 => of(bids),
        1 => of(all.filter_map(in_euros)),
        2 => of(all.filter_map(sampled)),
        3 => {
            let local = all
                .clone()
                .filter_map(Event::person)
                .filter(|person| ["OR", "ID", "CA"].contains(&&*person.state));
            let people = AHashMap::from_iter(local.map(|person| (person.id, person)));
            let auctions = all.filter_map(Event::auction).filter(|auction| auction.category == 10);
            of(auctions.filter_map(|auction| Some((people.get(&auction.seller)?, auction.id))))
        }
        4 => {
            let categories = group(sales(events).map(|(auction, price)| (auction.category, price)));
            of(categories.iter().map(|(category, prices)| (category, average(prices))))
        }
        5 => {
            let mut counts = AHashMap::<_, u64>::new();
            for Bid { time, auction, .. } in bids {
                windows_over(end_of(SLIDE, time))
                    .for_each(|end| *counts.entry((end, auction)).or_default() += 1);
            }
            let windows =
                group(counts.into_iter().map(|((end, auction), count)| (end, (count, auction))));
            of(windows.into_iter().map(|(end, counts)| (end, counts.into_iter().max())))
        }
        6 => {
            let sellers = group(sales(events).map(|(auction, price)| (auction.seller, price)));
            of(sellers.iter().flat_map(|(seller, prices)| {
                (1..=prices.len())
                    .map(move |end| (seller, average(&prices[end.saturating_sub(10)..end])))
            }))
        }
        7 => of(group(bids.map(|bid| (end_of(WINDOW, bid.time), bid)))
            .into_values()
            .flat_map(|bids| bids.into_iter().max())),
        _ => {
            let auctions = all.clone().filter_map(Event::auction);
            let selling = AHashSet::from_iter(
                auctions.map(|auction| (end_of(WINDOW, auction.time), auction.seller)),
            );
            let people = all
                .filter_map(Event::person)
                .map(|person| ((end_of(WINDOW, person.time), person.id), &person.name));
            of(people.filter(|(newcomer, _)| selling.contains(newcomer)))
        }
    }
}
