//! How a cluster scales when the cost is in the workers.

use std::time::{Duration, Instant};

use ahash::AHashMap;
use futures_util::{StreamExt, stream::iter};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::nats::{await_output, publish, read_output, record, with_streams};
use super::servers::Server;
use crate::contest::{Answer, Results, hold};
use crate::digest::Digest;
use crate::{Options, input};

/// For the nodes to find each other and share the partitions out.
const SETTLING: Duration = Duration::from_secs(4);

/// A counter whose increment takes 3,600 steps to work out, and is always the record's cost.
fn topology(url: &str) -> String {
    let numbers = Vec::from_iter(0..60);
    let add =
        format!("cost + size({numbers:?}.filter(x, {numbers:?}.exists(y, x * y == cost + 9000)))");
    format!(
        "generating.in = {{ worker = 'nats', config = {{ url = '{url}', stream = 'in' }}, targets.totals = 'keyhash' }}\n\
         processing.totals = {{ worker = 'counter', key = 'user', count = 2, config = {{ add = '{add}', emit = 'each' }}, targets.out = 'random' }}\n\
         processing.out = {{ worker = 'nats', config = {{ url = '{url}', subject = 'out' }} }}"
    )
}

/// One node and two, each pinned to a core. The time is from the first message in to the last out.
pub fn scaling(options: &Options, items: usize) -> Results {
    let (keys, mut totals) = (input::uniform(options.keys, items, options.seed), AHashMap::new());
    let running = keys.iter().map(|key| {
        let total = totals.entry(*key).and_modify(|total| *total += 1).or_insert(1);
        (format!("user-{key}"), *total)
    });
    let answer = Answer { items, digest: Digest::expected(running) };
    let entrant = |mode, cores| {
        answer.timed_entrant("brisa", mode, move || {
            let server = Server::nats();
            let url = format!("127.0.0.1:{}", server.port);
            Runtime::new().expect("a runtime starts").block_on(async {
                let context = with_streams(&server).await;
                let _nodes = Vec::from_iter(
                    (0..cores).map(|core| Server::node(&topology(&url), &url, core)),
                );
                tokio::time::sleep(SETTLING).await;
                let began = Instant::now();
                publish(&context, "in", iter(keys).map(|key| record(key).into())).await;
                await_output(&context, items).await;
                let taken = began.elapsed();
                let rows = read_output(&context).await.into_iter().filter_map(|payload| {
                    let row: Value = serde_json::from_slice(&payload).ok()?;
                    Some((row["user"].as_str()?.to_owned(), row["total"].as_u64()?))
                });
                (taken, Digest::expected(rows))
            })
        })
    };
    hold(options, vec![entrant("one node", 1), entrant("two nodes", 2)])
}
