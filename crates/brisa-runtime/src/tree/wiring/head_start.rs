//! Finds the stages that may run on a generator's own threads.

use std::sync::Arc;

use brisa_topology::{Edge, Kind};

use super::{Lending, Wiring};
use crate::api::{MergingStage, PureStage, StagesAhead, Time};
use crate::define::Build;
use crate::flow::AnyOutlet;

impl Wiring<'_> {
    /// Tells a generator of the pure stages that are fused to it, and of a merging stage after those.
    /// For that one's parts it gives the generator a further outlet.
    pub(super) fn offer_head_start(&self, generator: usize) -> Option<Box<dyn AnyOutlet>> {
        let (nodes, mut stages, mut outlet) = (&self.graph.nodes, StagesAhead::default(), None);
        let (Kind::Generating, [slot]) =
            (nodes[generator].kind, &self.targets[generator].slots[..])
        else {
            return None;
        };
        let mut from = generator;
        while let Some(edge) = self.sole_edge(from) {
            let (node, target) = (&nodes[edge.to], &self.targets[edge.to]);
            let Build::Worker(build, ..) = &node.resolved.build else { break };
            let own = target.slots[0].clone();
            let can_be_late =
                nodes[generator].upstream.can_be_late || own.first_watermark > Time::MIN;
            if let Some(combining) = self.combining(edge).filter(|_| !can_be_late) {
                let (parts, input) = (&combining.parts, node.resolved.inputs.len());
                outlet =
                    Some(parts.outlet(
                        "parts",
                        vec![target.direct(&**parts, edge.routing, input, slot, 0)],
                    ));
                let outputs = node
                    .resolved
                    .outputs
                    .iter()
                    .map(|(name, port)| (*name, port.boxed()))
                    .collect();
                stages.merging =
                    Some(MergingStage { slot: own, combining: combining.clone(), outputs });
                break;
            }
            let keeps_type = matches!(
                (&node.signature.inputs[..], &node.signature.outputs[..]),
                ([input], [output]) if input.item.id == output.item.id
            );
            if !(node.resolved.pure && keeps_type && target.lending == Lending::Fused) {
                break;
            }
            stages.pure.push(PureStage { slot: own, build: build.clone() });
            from = edge.to;
        }
        let _ = slot.place.common.stages_ahead.set(Arc::new(stages));
        outlet
    }

    /// The stage's only edge, if items cross it as they are.
    fn sole_edge(&self, from: usize) -> Option<&Edge> {
        let mut outgoing = self.graph.edges.iter().filter(|edge| edge.from == from);
        let edge = outgoing.next().filter(|_| outgoing.next().is_none())?;
        let given = &self.graph.nodes[from].signature.outputs[edge.output];
        (given.item.id == self.graph.nodes[edge.to].signature.inputs[edge.input].item.id)
            .then_some(edge)
    }
}
