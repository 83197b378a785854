//! A topology that has passed its check.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::signature::{Signature, Upstream};
use crate::stage::{Count, Kind, Routing};

/// Checked stages, in an order where each comes after those that feed it.
#[derive(Debug)]
pub struct Graph<T> {
    /// The stages.
    pub nodes: Vec<Node<T>>,
    /// The wiring, by index into `nodes`.
    pub edges: Vec<Edge>,
}

/// A checked stage.
#[derive(Debug)]
pub struct Node<T> {
    /// The stage's name.
    pub name: String,
    /// Generating or processing.
    pub kind: Kind,
    /// The name that its worker is registered under.
    pub worker: String,
    /// How many workers it has.
    pub count: Count,
    /// The fields of its key, for records.
    pub key: Vec<String>,
    /// The fields of the records that it takes, if every stage that feeds it tells.
    pub fields: Option<Arc<[String]>>,
    /// What is known of its input.
    pub upstream: Upstream,
    /// Whether its items wait for the watermark, and come in time order.
    pub ordered: bool,
    /// How many panics in a row end the run.
    pub restart_limit: usize,
    /// Set if it is in no file, but was brought along by the worker of the stage with this name.
    pub host: Option<String>,
    /// What its worker takes and gives.
    pub signature: Signature,
    /// Whatever the caller of the check made of the worker and its config.
    pub resolved: T,
}

/// One output of a stage, wired to one input of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The sending stage.
    pub from: usize,
    /// An index into the sender's outputs.
    pub output: usize,
    /// The target.
    pub to: usize,
    /// An index into the target's inputs.
    pub input: usize,
    /// Which of the target's workers get an item.
    pub routing: Routing,
}

/// A stage and all whose items can reach it, in the order of their indexes.
pub(crate) fn leading_to(last: usize, edges: &[Edge]) -> Vec<usize> {
    let (mut found, mut unvisited) = (BTreeSet::from([last]), vec![last]);
    while let Some(stage) = unvisited.pop() {
        let senders = edges.iter().filter(|edge| edge.to == stage).map(|edge| edge.from);
        unvisited.extend(senders.filter(|&sender| found.insert(sender)));
    }
    found.into_iter().collect()
}

impl<T> Graph<T> {
    /// The stages from a generator to the one that answers its items, if one does.
    pub fn answer_path(&self, generator: usize) -> Option<Vec<usize>> {
        let (_, name) = self.nodes[generator].signature.answered_by.as_ref()?;
        let mut path =
            leading_to(self.nodes.iter().position(|node| node.name == *name)?, &self.edges);
        path.retain(|&stage| self.nodes[stage].host.is_none());
        Some(path)
    }
}
