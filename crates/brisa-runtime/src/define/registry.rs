//! The workers that a program knows by name.

use std::sync::Arc;

use brisa_topology::{Diagnostics, Graph, Topology};

use super::companions::attach_companions;
use super::{Definition, Plan};

/// The workers that a topology's `worker` keys can name.
#[derive(Clone, Default)]
pub struct Registry {
    entries: Vec<(String, Arc<Definition>)>,
    hints: Vec<(String, String)>,
}

impl Registry {
    /// A registry with no worker, not even the built-in ones.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a worker from [`worker!`](crate::worker). It replaces one of the same name and kind.
    #[must_use]
    pub fn with(mut self, name: &str, definition: Definition) -> Self {
        self.entries.retain(|(other, old)| other != name || old.kind() != definition.kind());
        self.entries.push((name.to_owned(), Arc::new(definition)));
        self
    }

    /// What to tell someone who names this worker while it is not registered, such as how to build it in.
    #[must_use]
    pub fn if_absent(mut self, name: &str, help: impl Into<String>) -> Self {
        self.hints.push((name.to_owned(), help.into()));
        self
    }

    /// Each worker with its name, in the order that they were added.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Definition)> {
        self.entries.iter().map(|(name, definition)| (name.as_str(), &**definition))
    }

    /// A JSON Schema for the topology files that these workers can run.
    pub fn schema(&self) -> serde_json::Value {
        let workers = self.iter().map(|(name, worker)| (worker.kind(), name, worker.schema()));
        brisa_topology::schema(&Vec::from_iter(workers))
    }

    /// Checks a topology against these workers, without running it.
    pub fn check(&self, topology: &Topology) -> Result<Graph<impl Sized + use<>>, Diagnostics> {
        self.plan(topology)
    }

    pub(crate) fn plan(&self, topology: &Topology) -> Result<Graph<Plan>, Diagnostics> {
        let workers: Vec<_> = self.iter().map(|(name, worker)| (worker.kind(), name)).collect();
        let mut graph = topology.check(&workers, &self.hints, |index, config| {
            self.entries[index].1.plan(config).map(|plan| (plan.signature.clone(), plan))
        })?;
        attach_companions(&mut graph);
        Ok(graph)
    }
}
