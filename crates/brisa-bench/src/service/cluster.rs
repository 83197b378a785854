//! How a cluster scales when the cost is in the workers, and what it costs when they are cheap.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ahash::AHashMap;
use async_nats::jetstream::Context;
use futures_util::{StreamExt, stream::iter};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::nats::{await_output, publish, read_output, record, with_streams};
use super::servers::Server;
use crate::contest::{Answer, Figures, Results, hold};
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
                    (0..cores).map(|core| Server::node(&topology(&url), &url, &core.to_string())),
                );
                tokio::time::sleep(SETTLING).await;
                let began = Instant::now();
                publish(&context, "in", iter(keys).map(|key| record(key).into())).await;
                await_output(&context, items).await;
                let taken = began.elapsed();
                (taken, digest_of_totals(&context).await)
            })
        })
    };
    hold(options, vec![entrant("one node", 1), entrant("two nodes", 2)])
}

async fn digest_of_totals(context: &Context) -> Digest {
    Digest::expected(read_output(context).await.into_iter().filter_map(|payload| {
        let row: Value = serde_json::from_slice(&payload).ok()?;
        Some((row["user"].as_str()?.to_owned(), row["total"].as_u64()?))
    }))
}

/// A backlog is counted by key. Only the totals at the records that cost nothing go out: one that comes first, which
/// starts the clock, and one for each of a thousand keys at the end.
pub fn exchange(options: &Options, items: usize) -> Results {
    const IDLE: Duration = Duration::from_secs(5);
    let (keys, asked) = (input::uniform(options.keys, items, options.seed), options.keys.min(1000));
    let counts = keys.iter().filter(|key| **key < asked).map(|key| (key, 1));
    let everyone = Vec::from_iter(0..asked);
    let totals = counts.chain(everyone.iter().map(|key| (key, 0)));
    let digest = Digest::expected(totals.map(|(key, count)| (format!("user-{key}"), count)));
    let costs = Rc::new(RefCell::new(Figures::new()));
    let entrant = |mode, partitions: Option<usize>| {
        let costs = costs.clone();
        Answer { items, digest }.timed_entrant("brisa", mode, move || {
            let server = Server::nats();
            let (url, count) = (format!("127.0.0.1:{}", server.port), partitions.unwrap_or(2));
            let topology = format!(
                "generating.in = {{ worker = 'nats', config = {{ url = '{url}', stream = 'in' }}, targets.totals = 'keyhash' }}\n\
                 processing.totals = {{ worker = 'counter', key = 'user', count = {count}, config = {{ add = 'cost', emit = 'each' }}, targets.asked = 'random' }}\n\
                 processing.asked = {{ worker = 'filter', config.where = 'cost == 0', targets.out = 'random' }}\n\
                 processing.out = {{ worker = 'nats', config = {{ url = '{url}', subject = 'out' }} }}"
            );
            Runtime::new().expect("a runtime starts").block_on(async {
                let (context, question) = (with_streams(&server).await, |key| record(&key).replace(":1}", ":0}"));
                let all = [question(0)].into_iter().chain(keys.iter().map(record)).chain((0..asked).map(question));
                publish(&context, "in", iter(all).map(Into::into)).await;
                let before = server.cpu_us();
                let node = match partitions {
                    Some(_) => Server::node(&topology, &url, "0,1"),
                    None => Server::brisa(|_| topology),
                };
                await_output(&context, 1).await;
                let began = Instant::now();
                await_output(&context, 1 + asked as usize).await;
                let (taken, busy) = (began.elapsed(), [node.cpu_us(), server.cpu_us() - before]);
                tokio::time::sleep(IDLE * 2).await;
                let resting = [node.cpu_us(), server.cpu_us()];
                tokio::time::sleep(IDLE).await;
                let figures = [
                    ("node, a record", busy[0] / items as f64),
                    ("server, a record", busy[1] / items as f64),
                    ("idle node, a second", (node.cpu_us() - resting[0]) / IDLE.as_secs_f64()),
                    ("idle server, a second", (server.cpu_us() - resting[1]) / IDLE.as_secs_f64()),
                ];
                costs.borrow_mut().insert(mode, figures.into());
                (taken, digest_of_totals(&context).await)
            })
        })
    };
    let modes = [("no cluster", None), ("2 partitions", Some(2)), ("64 partitions", Some(64))];
    let results = hold(options, modes.map(|(mode, partitions)| entrant(mode, partitions)).into());
    Results { cpu_us: costs.take(), ..results }
}
