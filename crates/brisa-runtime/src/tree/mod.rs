//! The supervision tree: a master, a supervisor for each stage, and an actor for each worker.
//!
//! Items never pass through it. It starts the workers, replaces them, has checkpoints taken,
//! and ends the run.

mod actor;
mod board;
mod checkpointer;
mod drain;
mod ending;
mod launcher;
mod life;
mod master;
mod peers;
mod run;
mod supervisor;
mod watchdog;
mod wiring;

pub(crate) use board::{Board, Pause};
pub(crate) use checkpointer::Checkpointer;
pub(crate) use launcher::{Blueprint, Launcher, Prepared};
pub(crate) use life::{Life, Reply, Request};
pub(crate) use master::{Command, MasterActor};
pub(crate) use run::{Run, Stage, Unit};
use wiring::wire;
