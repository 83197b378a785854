//! Running one part of a topology, for a cluster.
//!
//! A topology is cut into **segments**, each of which runs as one or more **partitions**. A partition is an ordinary run
//! with checkpoints of its own. Items and watermarks cross a **cut** edge as [`Packet`]s, through an outbox.

mod cutting;
mod packing;
mod segments;

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub(crate) use cutting::cut_out;
pub use segments::{Cut, Division, Segment};

use crate::api::Time;
use crate::define::Definition;
use crate::monitor::Monitor;

/// Items on their way to another partition, or only a watermark.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Packet {
    /// The partition that it is for. `None` is each.
    pub to: Option<usize>,
    /// Its sender's, before the items.
    pub watermark: Time,
    /// Less than [`MOST_BYTES`](Self::MOST_BYTES).
    pub items: Bytes,
}

impl Packet {
    /// A single item that takes more is a dead letter.
    pub const MOST_BYTES: usize = 960 << 10;
}

/// Makes the workers by which a partition reaches the others. Each is made from a closure.
pub trait Exchange: Send + Sync {
    /// A sink of packets, with an outbox.
    fn sender(&self, cut: &Cut) -> Definition;
    /// An endless generator of each sender's packets for this partition, once each and in order. Its watermark is the least
    /// of theirs.
    fn receiver(&self, cut: &Cut) -> Definition;
    /// A sink of [`Bytes`], with an outbox, and what messages call its destination. Each item is a dead letter's JSON.
    fn dead_letters(&self) -> (Definition, String);
}

/// The part of its topology that a master runs.
#[derive(Clone)]
pub struct Partition {
    /// An index into the [division](crate::Registry::divide)'s segments.
    pub segment: usize,
    /// Its way to the others.
    pub exchange: Arc<dyn Exchange>,
}

impl std::fmt::Debug for Partition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a partition of segment {}", self.segment)
    }
}

/// Where a partition runs, as one node sees it.
#[derive(Clone, Default)]
pub struct Placement {
    /// The partition's name.
    pub partition: String,
    /// That of the node which has it, if one does.
    pub node: Option<String>,
    /// Set if it runs on this one.
    pub monitor: Option<Monitor>,
}
