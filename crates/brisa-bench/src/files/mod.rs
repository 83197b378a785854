//! The workloads on files. Brisa runs as a user runs it: the `brisa` program, from start to exit.

mod bare;
mod data;
mod nio;
mod python;
mod query;
mod scratch;
mod text;

pub use data::{Format, RowShape};
pub use nio::{load, moments, print};
pub use query::{Query, query};
pub use scratch::Scratch;
pub use text::{convert, filter};
