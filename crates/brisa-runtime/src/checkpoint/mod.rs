//! Checkpoints: what they hold, how they are taken and stored, and how a run starts from one.
//!
//! A checkpoint is a [`Manifest`]. For each stage that has a [`Log`] of keys, whose older parts it shares
//! with the checkpoints before it. `docs/checkpoints.md` describes the files.

mod capture;
pub(crate) mod codec;
mod entries;
mod fit;
mod folder;
mod held;
mod log;
mod manifest;
mod output_file;
mod own_bytes;
mod pledge;
mod restore;
mod show;
mod storage;
mod store;
mod strict;

pub(crate) use capture::{capture, guarded};
pub(crate) use entries::{Block, Entries, SavedEntry};
pub(crate) use fit::match_stages;
pub use folder::sync_name;
pub(crate) use folder::{Folder, make_folder, stage_folder};
pub(crate) use log::Log;
pub(crate) use manifest::{Layout, Manifest, SavedStage, SavedWorker};
pub use output_file::{FileMark, OutputFile};
pub(crate) use pledge::{CatchUp, Pledge};
pub(crate) use restore::restore;
pub use show::SavedState;
pub(crate) use show::{Show, is_spelled, json};
pub use storage::{Storage, Stored};
pub(crate) use store::Store;
