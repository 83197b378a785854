//! Decides where a topology is cut.

use brisa_topology::{Count, Edge, Graph, Kind, Node, Routing, Scope, Topology};

use crate::define::{Build, Plan, Registry};
use crate::embed::MasterError;

const MOST_PARTITIONS: usize = 64;
const DYNAMIC_PARTITIONS: usize = 16;

/// How a topology runs on a cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Division {
    /// The first holds the generators.
    pub segments: Vec<Segment>,
    /// The edges between them.
    pub cuts: Vec<Cut>,
    /// A checksum of the stages, their options and their wiring.
    pub fingerprint: u32,
    /// The segment of each stage.
    pub(super) homes: Vec<usize>,
}

/// Stages that run together.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Segment {
    /// Each after those that feed it.
    pub stages: Vec<String>,
    /// How many copies of them run, each with its share of the first one's keys.
    pub partitions: usize,
}

/// An edge between two segments.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cut {
    /// `FROM>TO`, by its stages.
    pub name: String,
    /// How many partitions send along it.
    pub senders: usize,
    /// How many receive.
    pub receivers: usize,
    pub(super) edge: Edge,
}

impl Registry {
    /// Checks a topology, and that it can run on a cluster.
    pub fn divide(&self, topology: &Topology) -> Result<Division, MasterError> {
        divide(&self.plan(topology).map_err(MasterError::Refused)?)
    }
}

pub(super) fn divide(graph: &Graph<Plan>) -> Result<Division, MasterError> {
    let (mut segments, mut homes) =
        (vec![Segment { stages: Vec::new(), partitions: 1 }], Vec::<usize>::new());
    for (index, node) in graph.nodes.iter().enumerate() {
        let incoming = Vec::from_iter(graph.edges.iter().filter(|edge| edge.to == index));
        let feeders = Vec::from_iter(incoming.iter().map(|edge| homes[edge.from]));
        let partitions = spread(node, &incoming);
        let home = match feeders.first() {
            None => 0,
            Some(&only)
                if partitions == 1
                    && feeders.iter().all(|home| *home == only)
                    && can_join(node, &segments[only]) =>
            {
                only
            }
            Some(_) => {
                segments.push(Segment { stages: Vec::new(), partitions });
                segments.len() - 1
            }
        };
        segments[home].stages.push(node.name.clone());
        homes.push(home);
    }
    let crossing = graph.edges.iter().filter(|edge| homes[edge.from] != homes[edge.to]);
    let cuts = Vec::from_iter(crossing.map(|edge| Cut {
        name: format!("{}>{}", graph.nodes[edge.from].name, graph.nodes[edge.to].name),
        senders: segments[homes[edge.from]].partitions,
        receivers: segments[homes[edge.to]].partitions,
        edge: *edge,
    }));
    let unsendable = cuts.iter().filter_map(|cut| {
        let node = &graph.nodes[cut.edge.to];
        let item = &node.signature.inputs[cut.edge.input].item;
        (!item.can_be_saved).then(|| {
            (
                node,
                format!(
                    "`{}` would cross between machines, so it needs `Serialize` and `Deserialize`",
                    item.name
                ),
            )
        })
    });
    let obstacles =
        graph.nodes.iter().filter_map(|node| Some((node, obstacle(node)?))).chain(unsendable);
    let reasons = String::from_iter(
        obstacles.map(|(node, reason)| format!("\n  stage `{}`: {reason}", node.name)),
    );
    if !reasons.is_empty() {
        return Err(MasterError::Misuse(format!("the topology cannot run on a cluster{reasons}")));
    }
    Ok(Division { segments, cuts, fingerprint: fingerprint(graph), homes })
}

/// A stage that is fed by key has a partition for each worker.
fn spread(node: &Node<Plan>, incoming: &[&Edge]) -> usize {
    let is_by_key = incoming.iter().any(|edge| edge.routing.is_keyed())
        && incoming.iter().all(|edge| edge.routing != Routing::Random);
    match node.count {
        _ if !is_by_key => 1,
        Count::Fixed(count) => {
            (1..=MOST_PARTITIONS).rfind(|partitions| count % partitions == 0).unwrap_or(1)
        }
        Count::Dynamic => DYNAMIC_PARTITIONS,
    }
}

/// One that is copied into each partition of a segment would see only that one's items.
fn can_join(node: &Node<Plan>, segment: &Segment) -> bool {
    segment.partitions == 1
        || (node.signature.scope == Scope::Stateless && !node.ordered && !node.signature.single)
}

fn obstacle(node: &Node<Plan>) -> Option<String> {
    let is_at_an_end = matches!(node.resolved.build, Build::Generator(_) | Build::Sink(_));
    if node.host.is_some() {
        Some(
            "a stage that brings others along, as `replicate` does, runs on one machine only"
                .to_owned(),
        )
    } else if is_at_an_end && !node.signature.is_portable {
        Some(format!("`{}` is tied to one machine; input and output must be brokers", node.worker))
    } else {
        (node.kind == Kind::Generating && !node.upstream.is_endless)
            .then(|| "its input is finite".to_owned())
    }
}

fn fingerprint(graph: &Graph<Plan>) -> u32 {
    let stages = graph.nodes.iter().map(|node| {
        format!(
            "{:?} {} {} {:?} {} {};",
            node.name, node.worker, node.count, node.key, node.ordered, node.resolved.fingerprint
        )
    });
    let edges = graph.edges.iter().map(|edge| {
        format!("{} {} {} {} {};", edge.from, edge.output, edge.to, edge.input, edge.routing)
    });
    crc32fast::hash(String::from_iter(stages.chain(edges)).as_bytes())
}
