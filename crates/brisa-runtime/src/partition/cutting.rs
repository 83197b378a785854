//! Makes the graph of one partition.

use brisa_topology::{Count, Edge, Graph, Kind, Node, Routing};

use super::Partition;
use super::packing::{packer, unpacker};
use super::segments::divide;
use crate::define::Plan;
use crate::embed::MasterError;

/// Its last stage is the sink for dead letters. Gives what that one's destination is called, too.
pub(crate) fn cut_out(
    whole: Graph<Plan>,
    partition: &Partition,
) -> Result<(Graph<Plan>, String), MasterError> {
    let (division, exchange) = (divide(&whole)?, &partition.exchange);
    let is_here = |stage: usize| division.homes[stage] == partition.segment;
    let (mut part, mut places) =
        (Graph { nodes: Vec::new(), edges: Vec::new() }, vec![0; whole.nodes.len()]);
    let random = |from, output, to| Edge { from, output, to, input: 0, routing: Routing::Random };

    let (mut arriving, mut leaving) = (Vec::new(), Vec::new());
    for cut in &division.cuts {
        let (edge, target) = (cut.edge, &whole.nodes[cut.edge.to]);
        let port = &*target.resolved.inputs[edge.input].1;
        let stage = |suffix, kind, plan| Node {
            upstream: target.upstream,
            ..plan_node(format!("{}{suffix}", cut.name), kind, plan)
        };
        if is_here(edge.to) {
            part.nodes.push(stage(
                "",
                Kind::Generating,
                exchange.receiver(cut).plan_without_config(),
            ));
            part.nodes.push(stage(":unpack", Kind::Processing, unpacker(port)));
            part.edges.push(random(part.nodes.len() - 2, 0, part.nodes.len() - 1));
            arriving.push((part.nodes.len() - 1, edge));
        } else if is_here(edge.from) {
            let pack = Node {
                key: target.key.clone(),
                ..stage(":pack", Kind::Processing, packer(port, edge.routing, cut.receivers))
            };
            leaving.push((
                edge,
                pack,
                stage("", Kind::Processing, exchange.sender(cut).plan_without_config()),
            ));
        }
    }
    let first = part.nodes.len();
    for (index, node) in whole.nodes.into_iter().enumerate().filter(|(index, _)| is_here(*index)) {
        places[index] = part.nodes.len();
        part.nodes.push(node);
    }
    if let Count::Fixed(count) = &mut part.nodes[first].count {
        *count /= division.segments[partition.segment].partitions;
    }
    let within = whole.edges.iter().filter(|edge| is_here(edge.from) && is_here(edge.to));
    part.edges.extend(within.map(|edge| Edge {
        from: places[edge.from],
        to: places[edge.to],
        ..*edge
    }));
    part.edges.extend(arriving.into_iter().map(|(from, edge)| Edge {
        from,
        output: 0,
        to: places[edge.to],
        ..edge
    }));
    for (edge, pack, send) in leaving {
        let at = part.nodes.len();
        part.edges.extend([random(places[edge.from], edge.output, at), random(at, 0, at + 1)]);
        part.nodes.extend([pack, send]);
    }
    let (letters, destination) = exchange.dead_letters();
    part.nodes.push(plan_node(
        ":dead letters".to_owned(),
        Kind::Processing,
        letters.plan_without_config(),
    ));
    Ok((part, destination))
}

fn plan_node(name: String, kind: Kind, plan: Plan) -> Node<Plan> {
    plan.into_node(name, kind, "exchange".to_owned())
}
