//! Stages that a worker brings along, for I/O that it cannot do itself.

use brisa_topology::{Count, Edge, Graph, KeySource, Kind, Node, Routing, Upstream};

use super::Plan;

/// It has the name of the input that it feeds, or of the output that feeds it.
pub(crate) struct Companion {
    pub port: &'static str,
    pub kind: Kind,
    pub plan: Plan,
}

/// They come after the check, which so judges the topology as its user wrote it.
pub(super) fn attach_companions(graph: &mut Graph<Plan>) {
    while let Some(host) = graph.nodes.iter().position(|node| !node.resolved.companions.is_empty())
    {
        let Companion { port, kind, plan } = graph.nodes[host].resolved.companions.remove(0);
        let node = &graph.nodes[host];
        let index_in = |ports: &[super::NamedPort]| {
            ports.iter().position(|(name, _)| *name == port).expect("it was declared")
        };
        let (at, edge, upstream) = match kind {
            Kind::Generating => {
                let input = index_in(&node.resolved.inputs);
                let routing = match (node.signature.inputs[input].key, node.count) {
                    (KeySource::None, _) => Routing::All,
                    (_, Count::Dynamic) => Routing::Dynamic,
                    _ => Routing::KeyHash,
                };
                (
                    host,
                    Edge { from: host, output: 0, to: host + 1, input, routing },
                    Upstream::default(),
                )
            }
            Kind::Processing => {
                let output = index_in(&node.resolved.outputs);
                (
                    host + 1,
                    Edge { from: host, output, to: host + 1, input: 0, routing: Routing::Random },
                    node.upstream,
                )
            }
        };
        let own = plan.into_node(format!("{}:{port}", node.name), kind, node.worker.clone());
        let companion = Node { upstream, host: Some(node.name.clone()), ..own };
        graph.nodes.insert(at, companion);
        for end in graph.edges.iter_mut().flat_map(|edge| [&mut edge.from, &mut edge.to]) {
            *end += usize::from(*end >= at);
        }
        graph.edges.push(edge);
    }
}
