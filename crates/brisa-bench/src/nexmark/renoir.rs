//! The queries in Renoir, as folds and joins that end with the input. That spares it timestamps and watermarks.

use renoir::operator::Operator;
use renoir::{BatchMode, Stream, StreamContext};

use super::events::{Bid, Event, Events, share};
use super::rules::*;
use crate::digest::Digest;
use crate::engines::renoir::{BATCH, context, digest};

pub fn run(query: u8, events: Events) -> Digest {
    let context = context();
    match query {
        0 => digest(pick(&context, events, Event::bid), context),
        1 => digest(pick(&context, events, in_euros), context),
        2 => digest(pick(&context, events, sampled), context),
        3 => {
            let mut join = brisa::state::Join::default();
            let sides = pick(&context, events, local_side).group_by(|(key, _)| *key);
            let joined = sides.rich_flat_map(move |(_, (_, side))| {
                Vec::from_iter(join.add(side).map(|(person, id)| (person.clone(), *id)))
            });
            digest(joined.drop_key(), context)
        }
        4 => {
            let add = |average: &mut Average, sale: Sale| average.add(sale.price);
            let averages = sales(&context, events).group_by_fold(
                |sale| sale.category,
                Average::default(),
                add,
                |all, part| all.merge(&part),
            );
            digest(averages.map(|(_, average)| average.get()).unkey(), context)
        }
        5 => {
            let (bids, merge) =
                (pick(&context, events, Event::bid), |all: &mut Counts, part: Counts| {
                    all.merge(&part)
                });
            let slides = bids.group_by_fold(
                |bid| end_of(SLIDE, bid.time),
                Counts::default(),
                |counts, bid| counts.add(bid.auction),
                merge,
            );
            let spread = slides.unkey().flat_map(|(end, counts)| {
                windows_over(end).zip(std::iter::repeat(std::sync::Arc::new(counts)))
            });
            let windows = spread
                .group_by(|(end, _)| *end)
                .fold(Counts::default(), |all, (_, slide)| all.merge(&slide));
            digest(windows.map(|(_, counts)| counts.hottest()).unkey(), context)
        }
        6 => {
            let sellers = sales(&context, events)
                .group_by(|sale| sale.seller)
                .fold(Vec::new(), |all, sale| all.push((sale.time, sale.price)));
            let averages = sellers.flat_map(|(_, mut sales)| {
                sales.sort_unstable();
                sales.into_iter().scan(LastTen::default(), |last, (_, price)| Some(last.add(price)))
            });
            digest(averages.unkey(), context)
        }
        7 => {
            let raise = |highest: &mut Bid, bid: Bid| {
                if bid > *highest {
                    *highest = bid;
                }
            };
            let bids = pick(&context, events, Event::bid);
            digest(
                bids.group_by_fold(|bid| end_of(WINDOW, bid.time), Bid::default(), raise, raise)
                    .drop_key(),
                context,
            )
        }
        _ => {
            let debuts = pick(&context, events, newcomer)
                .group_by(|(key, _)| *key)
                .fold(Debut::default(), |debut, (_, name)| debut.add(name));
            digest(debuts.filter_map(|(_, debut)| debut.seller()).unkey(), context)
        }
    }
}

fn pick<T: brisa::Item, F: Fn(&Event) -> Option<T> + Copy + Send + Sync + 'static>(
    context: &StreamContext,
    events: Events,
    function: F,
) -> Stream<impl Operator<Out = T> + use<T, F>> {
    let own = move |index, _| {
        share(events, index as usize).flat_map(|(chunk, _)| chunk).filter_map(function)
    };
    context.stream_par_iter(own).batch_mode(BatchMode::fixed(BATCH))
}

fn sales(context: &StreamContext, events: Events) -> Stream<impl Operator<Out = Sale> + use<>> {
    let auctions = pick(context, events, offer).group_by(|(id, _)| *id);
    auctions
        .fold(Bidding::default(), |bidding, (_, offer)| bidding.add(offer))
        .filter_map(|(_, bidding)| bidding.sale())
        .drop_key()
}
