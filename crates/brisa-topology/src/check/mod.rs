//! Everything that is refused before a topology runs.

mod answers;
mod edges;
mod fields;
mod files;
mod order;
mod races;
mod stages;
mod upstream;

pub use fields::list_fields;

use crate::config::Config;
use crate::diagnostics::{Diagnostics, Problem};
use crate::graph::{Edge, Graph, Node};
use crate::signature::Signature;
use crate::stage::{Kind, Stage};
use crate::topology::Topology;

impl Topology {
    /// Checks everything that can be known without running, and reports all problems together.
    ///
    /// `workers` lists what is registered. `resolve` gets an index into it and a stage's config. `hints` has help for
    /// the names of workers that may be absent.
    pub fn check<T>(
        &self,
        workers: &[(Kind, &str)],
        hints: &[(String, String)],
        mut resolve: impl FnMut(usize, &Config) -> Result<(Signature, T), Vec<Problem>>,
    ) -> Result<Graph<T>, Diagnostics> {
        let mut check =
            Check { stages: &self.stages, signatures: Vec::new(), problems: self.problems.clone() };
        if self.stages.is_empty() && self.problems.is_empty() {
            let problem = Problem::new("the topology has no stage", &None);
            check.problems.push(problem.help("start with a `[generating.NAME]` table"));
        }
        let mut resolved = Vec::new();
        for stage in &self.stages {
            check.refuse_all(stage, stage.problems.clone());
            let worker = check.find_worker(stage, workers, hints).and_then(|index| {
                resolve(index, &stage.config).map_err(|found| check.refuse_all(stage, found)).ok()
            });
            let (signature, worker) = worker.unzip();
            check.signatures.push(signature);
            resolved.push(worker);
        }
        check.each_stage();
        check.files(self.path());
        let (arrows, edges) = check.edges();
        let order = check.order(&arrows);
        // An edge that was refused may be the one that brings a field, or changes an order.
        let sound = if edges.len() == arrows.len() { &edges[..] } else { &[] };
        let feeding = check.feeding(sound);
        let upstream = check.upstream(&order, &feeding);
        let mut fields = check.fields(&order, &feeding, &upstream);
        let is_answering = check.answers(sound, edges.len() == arrows.len());
        check.races(&order, &feeding, &is_answering);
        check.revisions(&order, &feeding, &upstream);
        if !check.problems.is_empty() {
            check.problems.iter_mut().for_each(|problem| problem.mask(&self.secrets));
            return Err(Diagnostics::new(check.problems, self.source.clone()));
        }

        let mut rank = vec![0; order.len()];
        let mut nodes = Vec::new();
        for index in order {
            let stage = &self.stages[index];
            let worker = check.signatures[index].take().zip(resolved[index].take());
            let (signature, resolved) = worker.expect("an unresolved worker is a problem");
            rank[index] = nodes.len();
            nodes.push(Node {
                name: stage.name.value.clone(),
                kind: stage.kind,
                worker: stage.worker_name().to_owned(),
                count: stage.count.value,
                key: stage.key.value.clone(),
                fields: fields[index].take(),
                upstream: upstream[index],
                ordered: stage.is_ordered(),
                restart_limit: stage.restart_limit.value,
                host: None,
                signature,
                resolved,
            });
        }
        let ranked = |edge: Edge| Edge { from: rank[edge.from], to: rank[edge.to], ..edge };
        Ok(Graph { nodes, edges: edges.into_iter().map(ranked).collect() })
    }
}

struct Check<'a> {
    stages: &'a [Stage],
    /// `None` where the worker or its config is wrong. Checks that need one are then left out.
    signatures: Vec<Option<Signature>>,
    problems: Vec<Problem>,
}

impl Check<'_> {
    /// The edges into each stage.
    fn feeding(&self, edges: &[Edge]) -> Vec<Vec<Edge>> {
        let mut feeding = vec![Vec::new(); self.stages.len()];
        edges.iter().for_each(|edge| feeding[edge.to].push(*edge));
        feeding
    }

    fn refuse(&mut self, stage: &Stage, problem: Problem) {
        self.problems.push(problem.in_stage(&stage.name.value));
    }

    fn refuse_all(&mut self, stage: &Stage, problems: Vec<Problem>) {
        for problem in problems {
            self.refuse(stage, problem);
        }
    }
}
