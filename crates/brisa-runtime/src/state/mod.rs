//! What the runtime keeps for each key: its state and its timers.

mod hashing;
mod table;
mod timers;
mod vacancy;

pub(crate) use hashing::{Hashing, Sweep};
pub(crate) use table::{Entry, Table};
pub(crate) use timers::{Clock, Timers};
pub(crate) use vacancy::is_vacant;
