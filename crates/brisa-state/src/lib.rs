//! Data structures for a worker's state. They do no I/O and read no clock: the caller gives the time.
//!
//! | structure | holds |
//! |---|---|
//! | [`Ring`] | A fixed number of packed numbers and markers, newest first |
//! | [`StepRing`] | Any values by step number, of which it keeps the newest |
//! | [`Slider`] | A sliding window of values that merge, and their total |
//! | [`TtlMap`] | Fields that each live until a deadline of their own |
//! | [`TtlStore`] | Many of those maps, by key |
//! | [`Deadlines`] | A map that gives up its entries in the order that they come due |
//! | [`Join`] | What two inputs have brought for one key, and the pairs that each arrival makes |
//! | [`DeltaCounter`] | A total, its unsent change, and what other sites have counted |

mod counter;
mod deadlines;
mod join;
mod ring;
mod slider;
mod step_ring;
mod tickets;
mod ttl_map;
mod ttl_store;

pub use counter::{Delta, DeltaCounter, Refused};
pub use deadlines::Deadlines;
pub use join::{Join, Side};
pub use ring::{Cell, Marker, Markers, Ring, RingError, Slot, Strength, Update};
pub use slider::{Merge, Slider};
pub use step_ring::StepRing;
pub use ttl_map::{Ttl, TtlMap};
pub use ttl_store::TtlStore;
