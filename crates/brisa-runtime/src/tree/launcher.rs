//! Makes a run of a checked topology, from a checkpoint if there is one.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brisa_topology::{Graph, Secrets};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Board, Run, wire};
use crate::api::{Lasting, Time, Whole};
use crate::checkpoint::{CatchUp, Manifest, Pledge, SavedStage, match_stages, restore};
use crate::dead_letters::{DeadLetters, RecentLetters};
use crate::define::Plan;
use crate::embed::Hatch;
use crate::report::CheckpointReport;

/// A topology that has passed its check.
pub(crate) struct Blueprint {
    pub graph: Graph<Plan>,
    pub dead_letters: PathBuf,
    /// The last resort for dead letters may be another master's too, so it is only ever added to.
    pub owns_dead_letters: bool,
    /// If so, `dead_letters` only names where they go.
    pub is_partition: bool,
    pub pledge: Option<Pledge>,
    pub catch_up: Option<CatchUp>,
    pub secrets: Secrets,
}

impl Blueprint {
    pub fn is_finite(&self) -> bool {
        self.graph.nodes.iter().all(|node| !node.upstream.is_endless)
    }
}

/// What a master's runs have in common, from one reload to the next.
pub(crate) struct Launcher {
    pub threads: usize,
    pub shutdown_deadline: Duration,
    pub hatches: Arc<[Hatch]>,
    pub lasting: Arc<Lasting>,
    /// The stages whose state the first run drops.
    pub discard: Vec<String>,
    pub recent_letters: Arc<RecentLetters>,
    pub folder: Option<PathBuf>,
    pub checkpoints: Option<Arc<Mutex<CheckpointReport>>>,
    pub began: Instant,
}

pub(crate) struct Prepared {
    pub run: Arc<Run>,
    /// The stages whose logs its first checkpoint can go on from.
    pub inherits: Vec<String>,
}

impl Launcher {
    /// It touches no file, so a refusal leaves all as it was.
    pub fn prepare(
        &self,
        blueprint: &Blueprint,
        saved: Option<&Manifest>,
        is_reload: bool,
    ) -> Result<Prepared, String> {
        let (graph, finite) = (&blueprint.graph, blueprint.is_finite());
        let stages = match saved {
            Some(saved) if saved.is_finite != finite => {
                let [was, now] = [saved.is_finite, finite]
                    .map(|finite| if finite { "finite" } else { "endless" });
                let way_out = if self.checkpoints.is_some() {
                    "start over with `--fresh`"
                } else {
                    "restart the run"
                };
                return Err(format!(
                    "{} does not fit the topology: the run was {was} and is now {now}\n  help: undo that, or {way_out}",
                    self.state_name()
                ));
            }
            Some(saved) => match_stages(graph, saved)
                .map_err(|misfits| self.refusal(&misfits, blueprint.is_partition))?,
            None => vec![None; graph.nodes.len()],
        };
        let workers = |stage: usize| match graph.nodes[stage].count {
            brisa_topology::Count::Fixed(count) => count,
            brisa_topology::Count::Dynamic => self.threads,
        };
        let whole = Arc::new(Whole {
            finite,
            threads: self.threads,
            has_checkpoints: self.checkpoints.is_some(),
            // An outbox goes on delivering after a checkpoint, which can make dead letters.
            follows_last: saved.is_some_and(|saved| {
                saved.is_last && saved.stages.iter().all(|stage| stage.outbox_items() == 0)
            }),
            folder: self.folder.clone(),
            source_names: saved.map(|saved| saved.source_names.clone()).unwrap_or_default().into(),
            lasting: self.lasting.clone(),
            is_partition: blueprint.is_partition,
            links: graph.edges.iter().map(|edge| workers(edge.from) * workers(edge.to)).sum(),
            catch_up: blueprint.catch_up.clone(),
            secrets: blueprint.secrets.clone(),
            recent_letters: self.recent_letters.clone(),
        });
        let has_letters =
            saved.iter().flat_map(|saved| &saved.stages).any(|stage| stage.dead_letters > 0);
        let dead_letters = match blueprint.is_partition {
            true => DeadLetters::held(blueprint.dead_letters.clone()),
            false => DeadLetters::new(
                blueprint.dead_letters.clone(),
                finite && blueprint.owns_dead_letters && !has_letters,
                saved.filter(|_| whole.cuts_files_back()).map(|saved| saved.dead_letters.clone()),
                &whole,
            ),
        };
        let board = Arc::new(Board::new(dead_letters));
        let watermarks = graph.nodes.iter().zip(&stages).map(|(node, saved)| {
            let applies = |saved: &&SavedStage| node.upstream.can_be_late || saved.held_items > 0;
            saved.filter(applies).map_or(Time::MIN, SavedStage::watermark)
        });
        let run = Run {
            stages: wire(graph, &board, &whole, &Vec::from_iter(watermarks))
                .into_iter()
                .map(Arc::new)
                .collect(),
            board,
            hatches: self.hatches.clone(),
            whole,
            pledge: blueprint.pledge.clone(),
            checkpoints: self.checkpoints.clone(),
            shutdown_deadline: self.shutdown_deadline,
            began: self.began,
            draining: tokio::sync::Mutex::default(),
        };
        let inherits = restore(&run, graph, &stages, is_reload)
            .map_err(|misfit| self.refusal(&[misfit], blueprint.is_partition))?;
        Ok(Prepared {
            run: Arc::new(run),
            inherits: inherits.into_iter().map(String::from).collect(),
        })
    }

    fn state_name(&self) -> String {
        let place = self.checkpoints.as_ref().map(|report| report.lock().place.clone());
        place.map_or("the running state".to_owned(), |place| format!("the state in {place}"))
    }

    fn refusal(&self, misfits: &[(&str, String)], is_partition: bool) -> String {
        let mut message = format!("{} does not fit the topology", self.state_name());
        message
            .extend(misfits.iter().map(|(stage, misfit)| format!("\n  stage `{stage}`: {misfit}")));
        let options =
            Vec::from_iter(misfits.iter().map(|(stage, _)| format!("--discard {stage}"))).join(" ");
        match self.checkpoints {
            Some(_) if is_partition => {
                format!("{message}\n  help: undo that; or start over, under another file name")
            }
            Some(_) => format!(
                "{message}\n  help: undo that; or start once with `{options}` to drop what is named here, or with `--fresh` to start over"
            ),
            None => format!("{message}\n  help: undo that, or restart the run"),
        }
    }
}
