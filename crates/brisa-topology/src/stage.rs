//! One stage as it was written, before any check.

use std::fmt;
use std::ops::RangeInclusive;

use serde::Serialize;

use crate::config::{Config, Value};
use crate::diagnostics::{Located, Problem};

/// Whether a stage starts a stream or is fed by others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Brings items in.
    Generating,
    /// Is sent items.
    Processing,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Generating => "generating",
            Self::Processing => "processing",
        })
    }
}

/// Which workers of a target an item goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routing {
    /// Every worker. Where state is per key, every live key.
    All,
    /// One worker, evenly over time, passing over those that are backed up.
    Random,
    /// The one worker that owns the item's key.
    KeyHash,
    /// The key's own worker, in a dynamic stage.
    Dynamic,
}

impl Routing {
    pub(crate) const EACH: [Self; 4] = [Self::All, Self::Random, Self::KeyHash, Self::Dynamic];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::Random => "random",
            Self::KeyHash => "keyhash",
            Self::Dynamic => "dynamic",
        }
    }

    /// Whether the item's key picks the worker.
    pub fn is_keyed(self) -> bool {
        matches!(self, Self::KeyHash | Self::Dynamic)
    }
}

impl fmt::Display for Routing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How many workers a stage has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// This many, from 1 to 1024.
    Fixed(usize),
    /// One per key.
    Dynamic,
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(count) => count.fmt(f),
            Self::Dynamic => f.pad("dynamic"),
        }
    }
}

pub(crate) const COUNTS: RangeInclusive<usize> = 1..=1024;
pub(crate) const RESTART_LIMITS: RangeInclusive<usize> = 1..=u16::MAX as usize;

/// One entry of a stage's `targets`.
#[derive(Clone, Debug)]
pub struct Target {
    pub(crate) stage: Located<String>,
    /// `None` if the file names no routing that exists, which is already a problem.
    pub(crate) routing: Located<Option<Routing>>,
    pub(crate) output: Option<Located<String>>,
    pub(crate) input: Option<Located<String>>,
}

impl Target {
    /// Sends the main output to `stage`.
    pub fn new(stage: &str, routing: Routing) -> Self {
        Self::of(text(stage), Located::nowhere(Some(routing)))
    }

    pub(crate) fn of(stage: Located<String>, routing: Located<Option<Routing>>) -> Self {
        Self { stage, routing, output: None, input: None }
    }

    /// Sends the further output called `name` instead.
    #[must_use]
    pub fn output(self, name: &str) -> Self {
        Self { output: Some(text(name)), ..self }
    }

    /// Sends to the further input called `name`, rather than to the one that fits by type.
    #[must_use]
    pub fn input(self, name: &str) -> Self {
        Self { input: Some(text(name)), ..self }
    }
}

/// A named group of workers, with its config and its targets: one table of a topology file.
#[derive(Clone, Debug)]
pub struct Stage {
    pub(crate) name: Located<String>,
    pub(crate) kind: Kind,
    /// `None` if the file lacks it, which is already a problem.
    pub(crate) worker: Option<Located<String>>,
    pub(crate) count: Located<Count>,
    pub(crate) key: Located<Vec<String>>,
    pub(crate) targets: Vec<Target>,
    pub(crate) config: Config,
    pub(crate) restart_limit: Located<usize>,
    pub(crate) ordered: Option<Located<bool>>,
    pub(crate) problems: Vec<Problem>,
}

impl Stage {
    pub(crate) fn new(kind: Kind, name: Located<String>, worker: Option<Located<String>>) -> Self {
        Self {
            count: Located::new(Count::Fixed(1), &name.span),
            key: Located::new(Vec::new(), &name.span),
            config: Config::empty(&name.span),
            restart_limit: Located::nowhere(100),
            ordered: None,
            targets: Vec::new(),
            problems: Vec::new(),
            name,
            kind,
            worker,
        }
    }

    /// A stage of the generator that is registered as `worker`.
    pub fn generating(name: &str, worker: &str) -> Self {
        Self::new(Kind::Generating, text(name), Some(text(worker)))
    }

    /// A stage of the worker, call or sink that is registered as `worker`.
    pub fn processing(name: &str, worker: &str) -> Self {
        Self::new(Kind::Processing, text(name), Some(text(worker)))
    }

    /// Runs this many workers instead of one.
    #[must_use]
    pub fn count(mut self, count: usize) -> Self {
        self.count.value = Count::Fixed(count);
        self
    }

    /// Runs one worker per key.
    #[must_use]
    pub fn dynamic(mut self) -> Self {
        self.count.value = Count::Dynamic;
        self
    }

    /// Adds a field to the key that a stage of records goes by.
    #[must_use]
    pub fn key(mut self, field: &str) -> Self {
        self.key.value.push(field.to_owned());
        self
    }

    /// Sets one of the worker's options, to anything that TOML can hold.
    #[must_use]
    pub fn config(mut self, option: &str, value: impl Serialize) -> Self {
        match toml::Value::try_from(value) {
            Ok(value) => self.config.set(option, Value::from(value)),
            Err(error) => {
                self.problems.push(Problem::new(format!("option `{option}`: {error}"), &None));
            }
        }
        self
    }

    /// Sends the worker's main output to `stage`.
    #[must_use]
    pub fn target(self, stage: &str, routing: Routing) -> Self {
        self.wire(Target::new(stage, routing))
    }

    /// Adds a target, which may name an output or an input.
    #[must_use]
    pub fn wire(mut self, target: Target) -> Self {
        self.targets.push(target);
        self
    }

    /// How many panics in a row end the run. The default is 100.
    #[must_use]
    pub fn restart_limit(mut self, limit: usize) -> Self {
        self.restart_limit.value = limit;
        self
    }

    /// True makes items wait for the watermark, and reach the stage in time order. False says that any
    /// order will do, where the check would otherwise refuse a race.
    #[must_use]
    pub fn ordered(mut self, ordered: bool) -> Self {
        self.ordered = Some(Located::nowhere(ordered));
        self
    }

    pub(crate) fn is_ordered(&self) -> bool {
        self.ordered.as_ref().is_some_and(|ordered| ordered.value)
    }

    pub(crate) fn worker_name(&self) -> &str {
        self.worker.as_ref().map_or("", |worker| &worker.value)
    }
}

fn text(value: &str) -> Located<String> {
    Located::nowhere(value.to_owned())
}
