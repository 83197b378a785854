//! The built-in workers. They use only the public API, so whatever they do, a user's worker can.
//!
//! The doc comments on each worker's struct are its manual: `brisa workers NAME` prints them.

mod aggregate;
mod calendar;
mod counter;
mod debug;
mod dedupe;
mod doubts;
mod filter;
mod format;
#[cfg(feature = "http")]
mod http;
mod increase;
mod input;
#[cfg(feature = "kafka")]
mod kafka;
mod keyed_rows;
mod lookup;
mod map;
#[cfg(any(feature = "kafka", feature = "nats"))]
mod messages;
#[cfg(feature = "nats")]
mod nats;
mod pacer;
mod read;
mod sparse;
mod tick;
mod time_options;
mod top;
mod ttl;
mod window;
mod write;

use brisa_runtime::{Registry, worker};

/// A config may ask for at most this many slots for each key.
const MOST_SLOTS: i64 = 10_000_000;

/// A registry of the built-in workers, to add your own to.
pub fn builtins() -> Registry {
    let registry = Registry::new()
        .with("read", worker!(read::Read))
        .with("tick", worker!(tick::Tick))
        .with("filter", worker!(filter::Filter))
        .with("map", worker!(map::Map))
        .with("lookup", worker!(lookup::Lookup))
        .with("window", worker!(window::Window))
        .with("ttl", worker!(ttl::Ttl))
        .with("dedupe", worker!(dedupe::Dedupe))
        .with("counter", worker!(counter::Counter))
        .with("increase", worker!(increase::Increase))
        .with("top", worker!(top::Top))
        .with("debug", worker!(debug::Debug))
        .with("write", worker!(write::Write));
    #[cfg(feature = "http")]
    let registry = registry.with("http", worker!(http::Receive)).with("http", worker!(http::Post));
    #[cfg(feature = "nats")]
    let registry =
        registry.with("nats", worker!(nats::Consume)).with("nats", worker!(nats::Publish));
    #[cfg(feature = "kafka")]
    let registry =
        registry.with("kafka", worker!(kafka::Consume)).with("kafka", worker!(kafka::Produce));
    ["http", "nats", "kafka"].into_iter().fold(registry, |registry, name| {
        registry.if_absent(name, format!("build Brisa with its cargo feature `{name}`"))
    })
}
