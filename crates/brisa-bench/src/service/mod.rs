//! The workloads on a live service. It is a process of its own, and this one is its load.

mod cluster;
mod kafka;
mod load;
mod nats;
mod servers;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use ahash::AHashMap;
pub use cluster::{exchange, scaling};
pub use kafka::consume;
use load::{Protocol, post};
pub use nats::{relay, sites};
use servers::Server;

use crate::contest::{Answer, Results, hold, median};
use crate::digest::Digest;
use crate::{Options, input};

const BOUND: u64 = 3;
const CONNECTIONS: usize = 64;
const BATCH: usize = 1000;
const BATCH_CONNECTIONS: usize = 8;

const INCREMENT: &str = "\
    local total = tonumber(redis.call('GET', KEYS[1]) or 0)
    if total + ARGV[1] > tonumber(ARGV[2]) then return -1 end
    return redis.call('INCRBY', KEYS[1], ARGV[1])";

/// A server that has started, and a request for each key.
type Trial = (Server, Protocol, Vec<Vec<u8>>);

/// One bounded increment in each request, which is durable before its reply.
pub fn answers(options: &Options, items: usize) -> Results {
    let keys = input::uniform(options.keys, items, options.seed);
    let mut spent = AHashMap::new();
    keys.iter().for_each(|key| *spent.entry(*key).or_default() += 1);
    spent.values_mut().for_each(|total| *total = BOUND.min(*total));
    let answer = Answer { items, digest: Digest::of_totals(&spent) };

    let quantiles = Rc::new(RefCell::new(BTreeMap::<_, Vec<_>>::new()));
    let entrant = |engine, start: fn(&[u32]) -> Trial, refused: &'static [u8]| {
        let quantiles = quantiles.clone();
        answer.timed_entrant(engine, "synced each reply", move || {
            let (server, protocol, requests) = start(keys);
            let mut outcome = load::run(server.port, protocol, CONNECTIONS, &requests);
            let is_accepted = |reply: &[u8]| memchr::memmem::find(reply, refused).is_none();
            let accepted =
                keys.iter().zip(&outcome.replies).filter(|(_, reply)| is_accepted(reply));
            let digest = Digest::expected(accepted.map(|(key, _)| (*key, 1)));
            outcome.delays.sort_unstable();
            let micros = |percent: usize| outcome.delays[items * percent / 100].as_secs_f64() * 1e6;
            quantiles.borrow_mut().entry(engine).or_default().push([micros(50), micros(99)]);
            (outcome.taken, digest)
        })
    };
    let entrants = vec![
        entrant("brisa", brisa_increments, b"false"),
        entrant("redis", redis_increments, b":-1"),
    ];
    let mut results = hold(options, entrants);
    for (engine, rounds) in quantiles.take() {
        let middle = |index: usize| median(rounds.iter().map(|round| round[index]).collect());
        results.latency_us.insert(engine, [("p50", middle(0)), ("p99", middle(1))].into());
    }
    results
}

fn brisa_increments(keys: &[u32]) -> Trial {
    let server = Server::counter(", answer = 'totals'", &format!("max = {BOUND}, emit = 'each'"));
    (
        server,
        Protocol::Http,
        keys.iter().map(|key| post(&format!(r#"{{"user":"user-{key}","cost":1}}"#))).collect(),
    )
}

fn redis_increments(keys: &[u32]) -> Trial {
    let (server, bound) = (Server::redis(), BOUND.to_string());
    let loaded = load::run(
        server.port,
        Protocol::Redis,
        1,
        &[load::command(&["SCRIPT", "LOAD", INCREMENT])],
    );
    let script = String::from_utf8_lossy(&loaded.replies[0])
        .lines()
        .nth(1)
        .expect("it gives a hash")
        .to_owned();
    let requests = keys
        .iter()
        .map(|key| load::command(&["EVALSHA", &script, "1", &format!("user-{key}"), "1", &bound]));
    (server, Protocol::Redis, requests.collect())
}

/// Many records in each request, summed by key. The server is killed after the last reply, and must have them all.
pub fn batches(options: &Options, items: usize) -> Results {
    let keys = input::uniform(options.keys, items, options.seed);
    let answer = Answer {
        items,
        digest: Digest::expected(
            keys.iter().map(|key| (format!("user-{key}"), u64::from(key % 7))),
        ),
    };
    let record = |key: &u32| {
        format!(
            "{{\"user\":\"user-{key}\",\"cost\":{},\"path\":\"/v1/orders/{}\",\"status\":200}}\n",
            key % 7,
            key * 31
        )
    };
    let requests = Vec::from_iter(
        keys.chunks(BATCH).map(|keys| post(&String::from_iter(keys.iter().map(record)))),
    );
    let entrant = answer.timed_entrant("brisa", "synced each reply", move || {
        let server = Server::counter("", "");
        let taken = load::run(server.port, Protocol::Http, BATCH_CONNECTIONS, &requests).taken;
        (taken, Digest::expected(server.totals_after_a_kill().into_iter()))
    });
    hold(options, vec![entrant])
}
