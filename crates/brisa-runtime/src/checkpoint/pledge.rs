//! What answers were given under, so that the log which follows a checkpoint is replayed under the same.

use std::collections::BTreeMap;

use brisa_topology::{Graph, Kind};
use serde::{Deserialize, Serialize};

use crate::define::Plan;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Pledge {
    /// The topology as it was written, since its variables may hold secrets.
    pub text: Option<String>,
    /// A checksum of all that bears on an answer, for each stage on the way to one.
    stages: BTreeMap<String, u32>,
}

/// Set for a run that replays what was answered under another topology, and then makes way for the one asked for.
#[derive(Clone)]
pub(crate) enum CatchUp {
    AsItWas,
    /// That topology cannot be made again, so the run fails with this if there is anything to replay.
    Impossible(String),
}

impl Pledge {
    /// `None` if no generator is answered.
    pub fn of(graph: &Graph<Plan>, text: Option<&str>) -> Option<Self> {
        let answering =
            (0..graph.nodes.len()).filter_map(|index| graph.answer_path(index)).flatten();
        let stages = BTreeMap::from_iter(
            answering.map(|index| (graph.nodes[index].name.clone(), checksum(graph, index))),
        );
        (!stages.is_empty()).then(|| Self { text: text.map(String::from), stages })
    }

    pub fn covers(&self, stage: &str) -> bool {
        self.stages.contains_key(stage)
    }

    /// A stage that would not answer under `other` as it did under this one.
    pub fn broken_at(&self, other: Option<&Self>) -> Option<&str> {
        let is_kept = |name, own| other.is_some_and(|other| other.stages.get(name) == Some(own));
        self.stages.iter().find(|(name, own)| !is_kept(*name, *own)).map(|(name, _)| &**name)
    }
}

fn checksum(graph: &Graph<Plan>, index: usize) -> u32 {
    let node = &graph.nodes[index];
    let mut facts = match node.kind {
        // Its log holds the items' times, so of its options only those about the watermark matter.
        Kind::Generating => {
            format!("{:?} {:?}", node.resolved.timing.watermark, node.resolved.timing.max_ahead)
        }
        Kind::Processing => format!("{} {:?} {}", node.worker, node.key, node.resolved.fingerprint),
    };
    for edge in graph.edges.iter().filter(|edge| edge.to == index) {
        let to_all = edge.routing == brisa_topology::Routing::All;
        facts +=
            &format!(" {:?} {} {} {to_all}", graph.nodes[edge.from].name, edge.output, edge.input);
    }
    crc32fast::hash(facts.as_bytes())
}
