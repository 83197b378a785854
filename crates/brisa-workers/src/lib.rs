//! The built-in workers. They use only the public API, so whatever they do, a user's worker can.
//!
//! The doc comments on each worker's struct are its manual: `brisa workers NAME` prints them.

mod debug;
mod filter;
mod format;
mod input;
mod lookup;
mod map;
mod pacer;
mod read;
mod tick;
mod write;

use brisa_runtime::{Registry, worker};

/// A registry of the built-in workers, to add your own to.
pub fn builtins() -> Registry {
    Registry::new()
        .with("read", worker!(read::Read))
        .with("tick", worker!(tick::Tick))
        .with("filter", worker!(filter::Filter))
        .with("map", worker!(map::Map))
        .with("lookup", worker!(lookup::Lookup))
        .with("debug", worker!(debug::Debug))
        .with("write", worker!(write::Write))
}
