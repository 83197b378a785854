//! The supervision tree: a master, a supervisor for each stage, and an actor for each worker.
//!
//! Items never pass through it. It starts the workers, replaces them, and ends the run.

mod actor;
mod board;
mod drain;
mod ending;
mod master;
mod peers;
mod run;
mod supervisor;
mod watchdog;
mod wiring;

pub(crate) use board::{Board, Pause};
pub(crate) use master::{Command, MasterActor};
pub(crate) use run::{Run, Stage, Unit};
pub(crate) use wiring::wire;
