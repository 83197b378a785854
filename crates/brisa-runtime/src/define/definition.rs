//! A worker's type with its name erased, and what the runtime gets from configuring it.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use brisa_topology::{
    Config, Count, InputPort, Kind, Node, OutputPort, Problem, Signature, Upstream, option_names,
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::probe::Probe;
use super::roles::Role;
use super::{Companion, ItemType, NamedPort, Port};
use crate::api::{Declaration, Place, Timing, Watermark};
use crate::checkpoint::Show;
use crate::flow::Outlets;
use crate::machine::{Locate, Machine, Restore};
use crate::state::Hashing;
use crate::tasks::{Slot, Task};
use crate::tree::Pause;

/// Makes a worker's struct, at its start and after each panic.
pub(crate) type Factory<W> = Arc<dyn Fn() -> W + Send + Sync>;

type Checked<T> = Result<T, Vec<Problem>>;
type Configure<T> = Box<dyn Fn(&Config) -> Checked<T> + Send + Sync>;
type BuildTask = Box<dyn Fn(Arc<Slot>, Outlets) -> Arc<dyn Task> + Send + Sync>;
pub(crate) type BuildMachine<Extra> = Arc<dyn Fn(Place, Extra) -> Box<dyn Machine> + Send + Sync>;

/// A configured worker, ready to be wired and started. It is public only for [`Role`]'s sake.
pub struct Plan {
    pub(crate) signature: Signature,
    pub(crate) refusals: Vec<(String, String)>,
    /// The main one comes first, here and among the outputs.
    pub(crate) inputs: Vec<NamedPort>,
    pub(crate) outputs: Vec<NamedPort>,
    pub(crate) blocking: bool,
    pub(crate) timing: Timing,
    pub(crate) pure: bool,
    /// The options that its saved state depends on.
    pub(crate) binding: BTreeMap<String, String>,
    pub(crate) notes: BTreeMap<String, String>,
    pub(crate) pauses_at: Pause,
    pub(crate) build: Build,
    pub(crate) companions: Vec<Companion>,
    /// That of its config.
    pub(crate) fingerprint: u32,
    /// Set for a worker that keeps state.
    pub(crate) locate: Option<Locate>,
}

pub(crate) enum Build {
    Generator(BuildTask),
    Call(BuildTask),
    Sink(BuildTask),
    Worker(BuildMachine<Hashing>, Option<Combining>, Restore),
}

#[derive(Clone)]
pub(crate) struct Combining {
    /// The type of the parts. They go to the input that follows the declared ones.
    pub parts: Arc<dyn Port>,
    /// It is given unwired outlets for the worker, and the number of combiners in the stage.
    pub build: BuildMachine<(Outlets, usize)>,
}

impl Combining {
    /// One of `siblings` combiners, for a worker with these outputs.
    pub fn machine(
        &self,
        place: &Place,
        outputs: &[NamedPort],
        siblings: usize,
    ) -> Box<dyn Machine> {
        let unwired = outputs.iter().map(|(name, port)| port.outlet(name, Vec::new()));
        (self.build)(place.clone(), (Outlets::new(unwired.collect()), siblings))
    }
}

impl Plan {
    /// As a stage of one worker that no file has.
    pub(crate) fn into_node(self, name: String, kind: Kind, worker: String) -> Node<Self> {
        Node {
            name,
            kind,
            worker,
            count: Count::Fixed(1),
            key: Vec::new(),
            fields: None,
            upstream: Upstream::default(),
            ordered: false,
            restart_limit: 100,
            host: None,
            signature: self.signature.clone(),
            resolved: self,
        }
    }

    pub(crate) fn new<W>(stage: Declaration<W>, inputs: Vec<NamedPort>, build: Build) -> Self {
        let Declaration {
            mut signature,
            refusals,
            outputs,
            blocking,
            watermark,
            max_ahead,
            max_lead,
            pure,
            binding,
            notes,
            pauses_at,
            companions,
            ..
        } = stage;
        let timing = Timing::new(signature.source.is_endless, watermark, max_ahead, max_lead);
        signature.source.can_be_late = timing.watermark != Watermark::AtEnd;
        let named = |name: &str| (!name.is_empty()).then(|| name.to_owned());
        for (name, port) in &inputs {
            signature.inputs.push(InputPort {
                name: named(name),
                item: port.shape(),
                key: port.key_source(),
            });
        }
        for (name, port) in &outputs {
            signature.outputs.push(OutputPort { name: named(name), item: port.shape() });
        }
        Self {
            signature,
            refusals,
            inputs,
            outputs,
            blocking,
            timing,
            pure,
            binding,
            notes,
            pauses_at,
            build,
            companions,
            fingerprint: 0,
            locate: None,
        }
    }
}

/// A worker, generator, call or sink that can be registered. [`worker!`](crate::worker) makes one.
pub struct Definition {
    kind: Kind,
    configure: Configure<Plan>,
    pub(crate) show: Show,
    schema: Box<dyn Fn() -> Value + Send + Sync>,
}

impl Definition {
    /// Generating or processing.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Its options as a JSON Schema. Without `JsonSchema` on its struct, that has only their names.
    pub fn schema(&self) -> Value {
        (self.schema)()
    }

    pub(super) fn with_schema(self, schema: impl Fn() -> Value + Send + Sync + 'static) -> Self {
        Self { schema: Box::new(schema), ..self }
    }

    pub(crate) fn plan_without_config(&self) -> Plan {
        self.plan(&Config::default()).expect("it is made by a closure, and refuses nothing")
    }

    pub(super) fn plan(&self, config: &Config) -> Checked<Plan> {
        let plan = Plan { fingerprint: config.fingerprint(), ..(self.configure)(config)? };
        let refuse = |(option, reason): &(String, String)| config.problem(option, reason);
        let problems: Vec<_> = plan.refusals.iter().map(refuse).collect();
        if problems.is_empty() { Ok(plan) } else { Err(problems) }
    }
}

/// A definition that still lacks what the macro finds out about its item types.
pub struct Draft<W, R> {
    configure: Configure<Factory<W>>,
    options: &'static [&'static str],
    role: PhantomData<R>,
}

#[allow(missing_docs)]
impl<W: Role<R>, R> Draft<W, R> {
    pub fn from_config() -> Self
    where
        W: DeserializeOwned,
    {
        let configure = |config: &Config| {
            config.deserialize::<W>()?;
            let config = config.clone();
            let make = move || match config.deserialize::<W>() {
                Ok(worker) => worker,
                Err(problems) => panic!("the config no longer fits: {problems:?}"),
            };
            Ok(Arc::new(make) as Factory<W>)
        };
        let options = option_names::<W>().unwrap_or_default();
        Self { configure: Box::new(configure), options, role: PhantomData }
    }

    pub fn from_fn(make: impl Fn() -> W + Send + Sync + 'static) -> Self {
        let make: Factory<W> = Arc::new(make);
        let configure = move |config: &Config| config.deserialize().map(|()| make.clone());
        Self { configure: Box::new(configure), options: &[], role: PhantomData }
    }

    pub fn probes(&self) -> (Probe<W>, Probe<W::In>, Probe<W::Out>) {
        (Probe(PhantomData), Probe(PhantomData), Probe(PhantomData))
    }

    pub fn define(self, input: ItemType<W::In>, output: ItemType<W::Out>) -> Definition {
        let Self { configure, options, .. } = self;
        let plan =
            move |config: &Config| Ok(W::plan(configure(config)?, input.clone(), output.clone()));
        let schema = move || {
            let names: Map<_, _> = options.iter().map(|name| ((*name).into(), json!({}))).collect();
            json!({ "type": "object", "properties": names })
        };
        Definition {
            kind: W::KIND,
            configure: Box::new(plan),
            show: W::SHOW,
            schema: Box::new(schema),
        }
    }
}
