//! Topologies: from a TOML file or a builder to a checked [`Graph`], or to [`Diagnostics`].
//!
//! This crate knows no worker. [`Topology::check`] asks its caller for each stage's [`Signature`].

mod check;
mod config;
mod diagnostics;
mod graph;
mod mermaid;
mod parse;
mod schema;
mod signature;
mod stage;
mod topology;

pub use check::list_fields;
pub use config::{Config, Secrets, duration, option_names};
pub use diagnostics::{Diagnostics, Problem};
pub use graph::{Edge, Graph, Node};
pub use schema::schema;
pub use signature::{
    InputPort, ItemShape, KeySource, OutputPort, Passage, Rule, Scope, Signature, Taken, Upstream,
    Watch,
};
pub use stage::{Count, Kind, Routing, Stage, Target};
pub use topology::Topology;
