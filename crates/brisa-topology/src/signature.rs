//! What the check needs to know about a stage's worker.

use std::any::TypeId;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::stage::Count;

/// What a configured worker takes, gives and needs.
#[derive(Clone, Debug, Default)]
pub struct Signature {
    /// The types that it takes, the main one first.
    pub inputs: Vec<InputPort>,
    /// What it emits, the main output first.
    pub outputs: Vec<OutputPort>,
    /// Whom its state belongs to.
    pub scope: Scope,
    /// Whether it can run as one worker per key.
    pub has_key: bool,
    /// Whether a stage can have only one of it.
    pub single: bool,
    /// The files that it reads, each with the option that names it.
    pub reads: Vec<(String, PathBuf)>,
    /// Tells the files that it will read if they appear.
    pub watches: Option<Watch>,
    /// The files that it writes, each with the option that names it.
    pub writes: Vec<(String, PathBuf)>,
    /// The fields that it reads from the records of its main input, each with the option that names it.
    pub needs: Vec<(String, String)>,
    /// Those that it reads where they are, so that only one of the stages that feed it need have each.
    pub wants: Vec<(String, String)>,
    /// The fields of the records of its main output, if it can tell.
    pub gives: Option<Rule<Option<Vec<String>>>>,
    /// Each gives a reason to refuse its option, if the input calls for one.
    pub demands: Vec<(String, Rule<Option<String>>)>,
    /// For a generator, what it sets going.
    pub source: Upstream,
    /// Whether what it emits are windows. Unless it says, they are if its input is.
    pub emits_windows: Option<bool>,
    /// Whether its results depend on the order of a key's items.
    pub needs_order: bool,
    /// What becomes of its items' order.
    pub passage: Passage,
    /// The option that keeps it from emitting a row again, revised, when a late item comes.
    pub revises: Option<String>,
    /// Whether it would count both a row and that row's revision.
    pub accumulates: bool,
    /// Whether its items wait in an outbox, which checkpoints hold.
    pub has_outbox: bool,
    /// For a generator or a sink, whether it works alike from any machine.
    pub is_portable: bool,
    /// The outputs that lead to stages of its own, so that the topology does not wire them.
    pub own_outputs: Vec<String>,
    /// For a generator: an option, and the stage that it names, whose output answers its items.
    pub answered_by: Option<(String, String)>,
}

/// Works something out from what a stage takes.
#[derive(Clone)]
pub struct Rule<T>(pub Arc<dyn Fn(Taken) -> T + Send + Sync>);

impl<T> fmt::Debug for Rule<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rule")
    }
}

/// A test of a file's path.
#[derive(Clone)]
pub struct Watch(pub Arc<dyn Fn(&Path) -> bool + Send + Sync>);

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Watch")
    }
}

/// What is known of the items that a stage takes, before any has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Taken<'a> {
    /// The records' fields, if every stage that feeds this one tells.
    pub all: Option<&'a [String]>,
    /// The fields that the stage's `key` names.
    pub key: &'a [String],
    /// What the stages before it are like.
    pub upstream: Upstream,
}

/// What follows for a stage from all the stages before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Upstream {
    /// A generator never ends by itself.
    pub is_endless: bool,
    /// The watermark can move before the end, so an item can be late.
    pub can_be_late: bool,
    /// The items of a generator have no time that means anything.
    pub is_untimed: bool,
    /// Every item is a window's row, whose time is just before that window's end.
    pub is_windows: bool,
}

/// How the order of a worker's items carries over to what it emits.
#[derive(Clone, Debug, Default)]
pub enum Passage {
    /// It emits in the order that it takes, and may change any field.
    #[default]
    InOrder,
    /// Likewise, but it changes only these fields.
    Changing(Vec<String>),
    /// Each key's items leave in a fixed order and with that key, and the keys in any order.
    ByKey,
}

/// Whom a worker's managed state belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    /// It has none.
    #[default]
    Stateless,
    /// Each worker has its own.
    PerWorker,
    /// Each key has its own.
    PerKey,
}

/// A type of item that a worker takes.
#[derive(Clone, Debug)]
pub struct InputPort {
    /// `None` for the main input.
    pub name: Option<String>,
    /// The type.
    pub item: ItemShape,
    /// Where an item's key comes from.
    pub key: KeySource,
}

/// A stream of items that a worker emits.
#[derive(Clone, Debug)]
pub struct OutputPort {
    /// `None` for the main output.
    pub name: Option<String>,
    /// The type.
    pub item: ItemShape,
}

/// Where an item's key comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeySource {
    /// It has none.
    None,
    /// Its Rust type names it.
    Type,
    /// The fields that the stage's `key` names.
    Fields,
}

/// A Rust type on an edge.
#[derive(Clone, Debug)]
pub struct ItemShape {
    /// Its identity.
    pub id: TypeId,
    /// Its name, for messages.
    pub name: String,
    /// Whether it is the record type.
    pub is_record: bool,
    /// Whether serde can turn it into a record.
    pub to_record: bool,
    /// Whether serde can make it from a record.
    pub from_record: bool,
    /// Whether a checkpoint can hold it.
    pub can_be_saved: bool,
}

impl Signature {
    pub(crate) fn would_read(&self, path: &Path) -> bool {
        self.watches.as_ref().is_some_and(|watch| watch.0(path))
    }

    /// Whether an item routed by `all` visits each live key, rather than each worker once.
    ///
    /// Records with no `key` make one group per worker, which needs no other item to start it.
    pub fn all_visits_keys(&self, count: Count, key: &[String]) -> bool {
        let has_keys = !key.is_empty() || self.inputs.iter().any(|i| i.key == KeySource::Type);
        count == Count::Dynamic || (self.scope == Scope::PerKey && has_keys)
    }
}

impl ItemShape {
    /// Whether `given` is this type, or serde can convert it to this type.
    pub(crate) fn takes(&self, given: &Self) -> bool {
        self.id == given.id
            || (self.is_record && given.to_record)
            || (given.is_record && self.from_record)
    }
}
