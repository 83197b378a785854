//! A topology together with the program's ways in and out of it.

use brisa_topology::{Routing, Stage, Target, Topology};
use serde::Serialize;

use super::channel::{Channel, Hatch};
use super::receiver::{self, Receiver, Spout};
use super::sender::{self, Inlet, Sender};
use crate::api::{Input, Item, Output, Watermark};
use crate::define::{AsGenerator, AsSink, Definition, Draft, ItemType};

/// A topology that the program sends to or receives from.
///
/// Each sender and receiver becomes a stage, so it is checked like any other edge when the
/// embedding is [loaded](crate::Master::load).
pub struct Embedding {
    pub(super) topology: Topology,
    pub(super) workers: Vec<(String, Definition)>,
    pub(super) hatches: Vec<Hatch>,
    pub(super) ends: Vec<End>,
    watermark: Option<Watermark>,
}

/// The stage of a sender or a receiver, which each topology that is loaded gains.
pub(super) enum End {
    Sender(Stage),
    Receiver { from: String, target: Target, stage: Stage },
}

impl End {
    pub fn add_to(&self, topology: Topology) -> Topology {
        match self {
            Self::Sender(stage) => topology.stage(stage.clone()),
            Self::Receiver { from, target, stage } => {
                topology.attach(from, target.clone(), stage.clone())
            }
        }
    }
}

impl From<Topology> for Embedding {
    fn from(topology: Topology) -> Self {
        Self::new(topology)
    }
}

impl Embedding {
    /// An embedding with no sender or receiver yet.
    pub fn new(topology: Topology) -> Self {
        Self {
            topology,
            workers: Vec::new(),
            hatches: Vec::new(),
            ends: Vec::new(),
            watermark: None,
        }
    }

    /// What moves the watermark of the senders that are added from now on. By default it is
    /// [behind](Watermark::Behind) their items by 1 s.
    #[must_use]
    pub fn watermark(self, watermark: Watermark) -> Self {
        Self { watermark: Some(watermark), ..self }
    }

    /// A way to send to `stage` by `routing`. A topology with a sender counts as endless.
    pub fn sender<T: Item + Serialize>(&mut self, stage: &str, routing: Routing) -> Sender<T> {
        self.add_sender(Target::new(stage, routing), ItemType::plain().serializing())
    }

    /// [`sender`](Self::sender) for a type without `Serialize`, which cannot feed a stage of records.
    pub fn opaque_sender<T: Item>(&mut self, stage: &str, routing: Routing) -> Sender<T> {
        self.add_sender(Target::new(stage, routing), ItemType::plain())
    }

    /// A way to send to a further input of `stage`.
    pub fn sender_to<T: Item>(
        &mut self,
        stage: &str,
        input: Input<T>,
        routing: Routing,
    ) -> Sender<T> {
        self.add_sender(Target::new(stage, routing).input(input.name), ItemType::plain())
    }

    /// A way to receive the main output of `stage`, as the type that it emits.
    pub fn receiver<T: Item>(&mut self, stage: &str) -> Receiver<T> {
        self.add_receiver(stage, None)
    }

    /// A way to receive a further output of `stage`.
    pub fn receiver_of<T: Item>(&mut self, stage: &str, output: Output<T>) -> Receiver<T> {
        self.add_receiver(stage, Some(output.name))
    }

    fn add_sender<T: Item>(&mut self, target: Target, item: ItemType<T>) -> Sender<T> {
        let channel = Channel::new(sender::FIRST_BOUND);
        self.hatches.push(Hatch::new(&channel, true));
        let (inlet, watermark) = (channel.clone(), self.watermark);
        let draft = Draft::<_, AsGenerator>::from_fn(move || Inlet(inlet.clone(), watermark));
        let name = self.register("sender", draft.define(ItemType::plain(), item));
        self.ends.push(End::Sender(Stage::generating(&name, &name).wire(target)));
        Sender::new(channel)
    }

    fn add_receiver<T: Item>(&mut self, stage: &str, output: Option<&str>) -> Receiver<T> {
        let channel = Channel::new(receiver::BOUND);
        self.hatches.push(Hatch::new(&channel, false));
        let spout = channel.clone();
        let draft = Draft::<_, AsSink>::from_fn(move || Spout(spout.clone()));
        let name = self.register("receiver", draft.define(ItemType::plain(), ItemType::plain()));
        let mut target = Target::new(&name, Routing::Random);
        if let Some(output) = output {
            target = target.output(output);
        }
        self.ends.push(End::Receiver {
            from: stage.to_owned(),
            target,
            stage: Stage::processing(&name, &name),
        });
        Receiver::new(channel)
    }

    /// Gives the name of the new worker, which its stage has too.
    fn register(&mut self, role: &str, definition: Definition) -> String {
        let earlier = self.workers.iter().filter(|(_, other)| other.kind() == definition.kind());
        let name = format!("({role} {})", earlier.count() + 1);
        self.workers.push((name.clone(), definition));
        name
    }
}
