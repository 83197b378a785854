//! Nexmark: an auction site's people, auctions and bids, and nine queries on them.
//!
//! | query | gives |
//! |---|---|
//! | 0 | Each bid |
//! | 1 | Each bid, in another currency |
//! | 2 | The bids on every 123rd auction |
//! | 3 | Each auction of one category, joined to its seller if they live in one of three states |
//! | 4 | The average winning price in each category |
//! | 5 | The auction with the most bids in the last 10 s, every 2 s |
//! | 6 | For each sale, the average price of its seller's last ten |
//! | 7 | The highest bid in each 10 s |
//! | 8 | The people who open an auction within the 10 s in which they register |

mod brisa;
mod events;
mod expected;
mod renoir;
mod rules;
mod timely;

use std::collections::BTreeMap;

use crate::Options;
use crate::contest::{Answer, Results, hold};

pub fn run(options: &Options, items: usize) -> Results {
    let events = events::generate(items, options.seed);
    let wanted = (0..9).filter(|query| options.number.is_none_or(|only| only == *query));
    let queries = BTreeMap::from_iter(wanted.map(|query| {
        let answer = Answer { items, digest: expected::digest(query, events) };
        let entrants = vec![
            answer.entrant("brisa", "streaming", move || brisa::run(query, events)),
            answer.entrant("timely", "streaming", move || timely::run(query, events)),
            answer.entrant("renoir", "batch", move || renoir::run(query, events)),
        ];
        (format!("q{query}"), hold(options, entrants))
    }));
    let logarithms: Option<f64> = queries.values().map(|query| query.ratio.map(f64::ln)).sum();
    let geomean = logarithms.map(|sum| (sum / queries.len() as f64).exp());
    Results { items, queries, geomean, ..Results::default() }
}
