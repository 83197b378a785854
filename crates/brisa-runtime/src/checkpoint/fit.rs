//! Decides whether a topology can take up a checkpoint without misreading or dropping any of it.

use std::collections::BTreeSet;

use brisa_topology::{Count, Graph, Node};

use super::{Layout, Manifest, SavedStage};
use crate::define::Plan;

/// Gives each stage's saved part, or what stands in the way, with the stage that it is about.
///
/// A stage that holds nothing can change in any way, and then starts anew.
pub(crate) fn match_stages<'a>(
    graph: &Graph<Plan>,
    manifest: &'a Manifest,
) -> Result<Vec<Option<&'a SavedStage>>, Vec<(&'a str, String)>> {
    let (mut matched, mut misfits) = (vec![None; graph.nodes.len()], Vec::new());
    for saved in &manifest.stages {
        let index = graph.nodes.iter().position(|node| node.name == saved.name);
        let verdict = match index {
            Some(index) => change(saved, &graph.nodes[index]).map_or(Ok(index), Err),
            None => Err("it is gone from the topology".to_owned()),
        };
        match (verdict, holdings(saved, manifest)) {
            (Ok(index), _) => matched[index] = Some(saved),
            (Err(change), Some(held)) => {
                misfits.push((&*saved.name, format!("it has saved {held}, and {change}")))
            }
            (Err(_), None) => {}
        }
    }
    if misfits.is_empty() { Ok(matched) } else { Err(misfits) }
}

fn has_position(saved: &SavedStage) -> bool {
    saved.workers.iter().any(|worker| worker.position.is_some())
}

fn holdings(saved: &SavedStage, manifest: &Manifest) -> Option<String> {
    let some = |count: u64, what: &str| {
        (count > 0).then(|| format!("{count} {what}{}", if count == 1 { "" } else { "s" }))
    };
    let has_read =
        saved.layout.is_generator && has_position(saved) && saved.handled + saved.dead_letters > 0;
    // Only that sink can take back what it wrote after the checkpoint, or go on with a partial output.
    let has_written = !saved.layout.is_generator
        && has_position(saved)
        && (!manifest.is_last || (manifest.is_finite && saved.handled > 0));
    some(saved.keys, "key")
        .or(some(saved.held_items + saved.outbox_items() as u64, "waiting item"))
        .or(has_read.then(|| "a position in its input".to_owned()))
        .or(has_written.then(|| "a position in its output".to_owned()))
}

/// The first change that its saved part cannot be read under.
fn change(saved: &SavedStage, node: &Node<Plan>) -> Option<String> {
    let (was, now) = (&saved.layout, Layout::of(node));
    let differs = |what: &str, was: String, now: String| {
        (was != now).then(|| format!("{what} was {was} and is now {now}"))
    };
    let either = |what, [yes, no]: [&str; 2], was: bool, now: bool| {
        differs(what, (if was { yes } else { no }).into(), (if now { yes } else { no }).into())
    };
    let option = |name: &String| {
        let shown = |layout: &Layout| {
            layout.binding.get(name).map_or("not set".to_owned(), |value| format!("`{value}`"))
        };
        differs(&format!("`{name}`"), shown(was), shown(&now))
    };
    let key = |layout: &Layout| {
        if layout.key.is_empty() {
            "not set".to_owned()
        } else {
            format!("`{}`", layout.key.join(", "))
        }
    };
    let of_state = || {
        differs("`key`", key(was), key(&now))
            .or_else(|| {
                BTreeSet::from_iter(was.binding.keys().chain(now.binding.keys()))
                    .into_iter()
                    .find_map(option)
            })
            .or_else(|| either("its input", ["endless", "finite"], was.is_endless, now.is_endless))
            .or_else(|| {
                either(
                    "its watermark",
                    ["moving", "waiting for the end"],
                    was.can_be_late,
                    now.can_be_late,
                )
            })
            .or_else(|| {
                either(
                    "its input",
                    ["windows", "not windows"],
                    was.takes_windows,
                    now.takes_windows,
                )
            })
    };
    let has_fewer = matches!(node.count, Count::Fixed(count) if count < saved.workers.len());
    let shares_by_index =
        has_position(saved) && (was.is_generator || (has_fewer && !node.signature.has_outbox));
    let count = Count::Fixed(saved.workers.len());
    differs("`worker`", format!("`{}`", was.worker), format!("`{}`", now.worker))
        .or_else(|| either("it", ["generating", "processing"], was.is_generator, now.is_generator))
        .or_else(|| of_state().filter(|_| saved.keys > 0 || was.is_generator))
        .or_else(|| {
            differs("`count`", count.to_string(), node.count.to_string())
                .filter(|_| shares_by_index)
        })
        .or_else(|| {
            (saved.held_items > 0 && !node.ordered).then(|| "it is no longer `ordered`".to_owned())
        })
        .or_else(|| {
            (saved.outbox_items() > 0 && !node.signature.has_outbox)
                .then(|| "it no longer has an outbox".to_owned())
        })
}

impl Layout {
    pub(crate) fn of(node: &Node<Plan>) -> Self {
        Self {
            worker: node.worker.clone(),
            host: node.host.clone(),
            is_generator: node.kind == brisa_topology::Kind::Generating,
            key: node.key.clone(),
            binding: node.resolved.binding.clone(),
            notes: node.resolved.notes.clone(),
            is_endless: node.upstream.is_endless,
            can_be_late: node.upstream.can_be_late,
            takes_windows: node.upstream.is_windows,
        }
    }
}
