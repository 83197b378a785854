//! Finds the generators whose items meet, so that one which has had none can follow the others.

use std::collections::BTreeSet;

use brisa_topology::{Graph, Kind};

use crate::api::Place;

/// `places` has one for each stage.
pub(super) fn introduce_peers<T>(graph: &Graph<T>, places: &[&Place]) {
    let mut sources = vec![BTreeSet::new(); places.len()];
    let mut edges = graph.edges.clone();
    edges.sort_by_key(|edge| edge.from);
    for edge in edges {
        let mut brought = sources[edge.from].clone();
        brought.extend((graph.nodes[edge.from].kind == Kind::Generating).then_some(edge.from));
        sources[edge.to].append(&mut brought);
    }
    let meetings = BTreeSet::from_iter(sources);
    for (index, place) in places.iter().enumerate() {
        let peers =
            BTreeSet::from_iter(meetings.iter().filter(|met| met.contains(&index)).flatten());
        let _ = place
            .common
            .peers
            .set(peers.iter().map(|&&peer| places[peer].common.reached.clone()).collect());
    }
}
