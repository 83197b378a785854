//! What the runtime keeps for each key: its state and its timers.

mod table;
mod timers;
mod vacancy;

pub(crate) use table::{Entry, Hashing, Table};
pub(crate) use timers::{Clock, Timers};
pub(crate) use vacancy::is_vacant;
