//! The engine: worker traits, routing, managed state, supervision and checkpoints. It knows no file format.
//!
//! Users import all of this through the `brisa` crate. `ARCHITECTURE.md` has a map of the modules.

mod api;
mod checkpoint;
mod dead_letters;
mod define;
mod embed;
mod flow;
mod machine;
mod monitor;
mod partition;
mod report;
#[cfg(test)]
mod simulation;
mod state;
mod tasks;
mod test_kit;
mod tree;
mod world;

pub use api::{
    Answers, Call, Commit, Context, Cue, Declaration, Emitter, Error, FilterMap, Flow, Generator,
    HeadStart, Input, Item, Items, Key, KeyOf, Keyed, NoKey, Origin, Output, Parcel, Place, Result,
    Sink, Source, State, Time, View, Watermark, Worker,
};
pub use brisa_topology::{Taken, Upstream};
pub use bytes::Bytes;
pub use checkpoint::{FileMark, OutputFile, SavedState, Storage, Stored, sync_name};
pub use define::{Definition, Registry};
pub use embed::{Checkpoints, Closed, Embedding, Master, MasterError, Receiver, Sender, Settings};
pub use monitor::{
    KeyPage, Monitor, Phase, Snapshot, StageSnapshot, Tap, TargetSnapshot, WorkerSnapshot,
};
pub use partition::{Cut, Division, Exchange, Packet, Partition, Placement, Segment};
pub use report::{CheckpointReport, Outcome, Report, StageReport};
pub use test_kit::TestKit;

/// What [`worker!`] expands to. It is not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::define::{Draft, Fallback};
}
