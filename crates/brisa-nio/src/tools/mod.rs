//! The commands of `brisa nio`. Each writes its result to `out`, and gives its [`Remarks`].

mod abreast;
mod cells;
mod from_sv;
mod infer;
mod moments;
mod print;
mod reshape;
mod schema;
mod stat;

use std::io;

pub use from_sv::from_sv;
pub use infer::infer;
pub use moments::{Statistic, moments};
pub use print::{PrintOptions, print};
pub use reshape::{Ends, Slice, cut, rip, tails, zip};
pub use stat::stat;

use crate::blocks::Blocks;
use crate::error::at;
use crate::name::Name;

/// How many faults are told one by one.
const MOST_TOLD: usize = 20;

/// What the user should know of a command that has finished.
#[derive(Debug, Default)]
pub struct Remarks {
    /// For standard error.
    pub messages: Vec<String>,
    /// How many rows or cells did not come through as they were.
    pub faults: usize,
}

impl Remarks {
    fn fault(&mut self, message: impl FnOnce() -> String) {
        self.faults += 1;
        if self.faults <= MOST_TOLD {
            self.messages.push(message());
        }
    }

    fn check_end(&mut self, name: &Name, blocks: &Blocks) {
        if let Some(partial) = blocks.partial_row() {
            self.fault(|| format!("{}: {partial}", name.path.display()));
        }
    }
}

fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn open(name: &Name) -> io::Result<Blocks> {
    Blocks::open(name).map_err(at(&name.path))
}
