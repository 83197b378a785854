//! Builds and runs a topology in which each stage has a worker of its own.

use std::time::Duration;

use brisa::{
    Checkpoints, Definition, Embedding, Kind, Master, MasterError, Receiver, Registry, Report,
    Routing, Sender, Settings, Stage, Topology,
};
use serde_json::Value;

use super::{Folder, Pair, eventually};

pub struct Rig {
    pub settings: Settings,
    registry: Registry,
    topology: Topology,
    folder: Folder,
}

impl Rig {
    pub fn new() -> Self {
        let folder = Folder::new();
        let settings = Settings {
            threads: 2.try_into().unwrap(),
            dead_letters: Some(folder.path("dead.jsonl")),
            shutdown_deadline: super::PATIENCE,
            ..Settings::default()
        };
        Self { settings, registry: Registry::new(), topology: Topology::new(), folder }
    }

    /// With checkpoints in `folder`, which it takes only when it must.
    pub fn saving_in(folder: &Folder) -> Self {
        let mut rig = Self::new();
        rig.settings.checkpoints = Checkpoints::Folder(folder.path("t.state"));
        rig.settings.checkpoint_every = Duration::from_hours(1);
        rig
    }

    pub fn topology(&self) -> Topology {
        self.topology.clone()
    }

    pub fn stage(
        mut self,
        name: &str,
        worker: Definition,
        shape: impl FnOnce(Stage) -> Stage,
    ) -> Self {
        let stage = match worker.kind() {
            Kind::Generating => Stage::generating(name, name),
            Kind::Processing => Stage::processing(name, name),
        };
        self.registry = self.registry.with(name, worker);
        self.topology = self.topology.stage(shape(stage));
        self
    }

    /// Adds a stage of one worker whose target, by `random`, is `to`.
    pub fn feeding(self, name: &str, worker: Definition, to: &str) -> Self {
        self.stage(name, worker, |stage| stage.target(to, Routing::Random))
    }

    /// Adds a stage of one worker with no target.
    pub fn last(self, name: &str, worker: Definition) -> Self {
        self.stage(name, worker, |stage| stage)
    }

    pub fn embedding(&self) -> Embedding {
        Embedding::new(self.topology.clone())
    }

    pub fn load(&self, embedding: Embedding) -> Master {
        self.try_load(embedding).unwrap()
    }

    pub fn try_load(&self, embedding: Embedding) -> Result<Master, MasterError> {
        let mut master = Master::start_with(self.registry.clone(), self.settings.clone()).unwrap();
        master.load(embedding).map(|()| master)
    }

    pub fn start(&self) -> Master {
        self.load(self.embedding())
    }

    /// Starts it with a way into `stage` and a way out of it.
    pub fn around(&self, stage: &str, routing: Routing) -> (Master, Sender<Pair>, Receiver<Pair>) {
        let mut embedding = self.embedding();
        let (sender, receiver) = (embedding.sender(stage, routing), embedding.receiver(stage));
        (self.load(embedding), sender, receiver)
    }

    pub async fn run(&self) -> Result<Report, MasterError> {
        eventually(self.start().join()).await
    }

    pub fn dead_letters(&self) -> Vec<Value> {
        self.folder.rows("dead.jsonl")
    }

    /// The pair in each dead letter.
    pub fn dead_pairs(&self) -> Vec<Pair> {
        let pair = |letter: Value| serde_json::from_value(letter["record"].clone()).unwrap();
        self.dead_letters().into_iter().map(pair).collect()
    }
}

/// Why a run failed.
pub fn failure(outcome: Result<Report, MasterError>) -> String {
    match outcome {
        Err(MasterError::Failed(report)) => report.failure.unwrap(),
        other => panic!("the run did not fail: {other:?}"),
    }
}
