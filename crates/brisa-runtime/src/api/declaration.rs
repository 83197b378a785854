//! What a worker says about itself when the topology is checked.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use brisa_topology::{Passage, Rule, Scope, Signature, Taken, Watch};

use super::{
    Context, Generator, Input, Item, KeyOf, Output, Result, Sink, Time, Watermark, Worker,
};
use crate::define::{Companion, Definition, NamedPort};
use crate::machine::{AnyInput, Broadcast, ByKey, Merge, Select};
use crate::tree::Pause;

type DeclaredInput<W> = (NamedPort, Box<dyn AnyInput<W>>);

/// What a worker takes, gives and needs, beyond what its trait's types say.
pub struct Declaration<W> {
    pub(crate) signature: Signature,
    pub(crate) refusals: Vec<(String, String)>,
    pub(crate) blocking: bool,
    pub(crate) watermark: Option<Watermark>,
    pub(crate) max_ahead: Option<Duration>,
    pub(crate) max_lead: Option<Duration>,
    pub(crate) pure: bool,
    pub(crate) binding: BTreeMap<String, String>,
    pub(crate) notes: BTreeMap<String, String>,
    pub(crate) pauses_at: Pause,
    pub(crate) inputs: Vec<DeclaredInput<W>>,
    pub(crate) outputs: Vec<NamedPort>,
    pub(crate) companions: Vec<Companion>,
    pub(crate) merge: Option<Box<dyn AnyInput<W>>>,
}

impl<W> Declaration<W> {
    pub(crate) fn new() -> Self {
        Self {
            signature: Signature::default(),
            refusals: Vec::new(),
            blocking: false,
            watermark: None,
            max_ahead: None,
            max_lead: None,
            pure: false,
            binding: BTreeMap::new(),
            notes: BTreeMap::new(),
            pauses_at: Pause::Generators,
            inputs: Vec::new(),
            outputs: Vec::new(),
            companions: Vec::new(),
            merge: None,
        }
    }

    /// It sleeps, waits for synchronous I/O, or computes for long in one call. Each worker of the
    /// stage gets a thread of its own, so that it holds up no other stage.
    pub fn blocking(&mut self) {
        self.blocking = true;
    }

    /// A stage can have only one of it.
    pub fn single(&mut self) {
        self.signature.single = true;
    }

    /// As a generator or a sink it works alike from any machine, so it may run on a cluster.
    pub fn portable(&mut self) {
        self.signature.is_portable = true;
    }

    /// It reads the file that `option` names, so no stage may write there.
    pub fn reads(&mut self, option: &str, path: &Path) {
        self.signature.reads.push((option.to_owned(), path.to_owned()));
    }

    /// It will read each file that appears and `matches`, so no stage may write to one.
    pub fn watches(&mut self, matches: impl Fn(&Path) -> bool + Send + Sync + 'static) {
        self.signature.watches = Some(Watch(Arc::new(matches)));
    }

    /// It writes the file that `option` names, so no other stage may use it. `-` is standard output.
    pub fn writes(&mut self, option: &str, path: &Path) {
        self.signature.writes.push((option.to_owned(), path.to_owned()));
    }

    /// It reads this field of its records, because `option` names it. If the input is known to lack
    /// it, the topology is refused or the run fails. If no record has it, the summary says so.
    pub fn needs_field(&mut self, option: &str, field: &str) {
        self.signature.needs.push((option.to_owned(), field.to_owned()));
    }

    /// Like [`needs_field`](Self::needs_field), for a field that only some of the stages that feed it
    /// may have.
    pub fn wants_field(&mut self, option: &str, field: &str) {
        self.signature.wants.push((option.to_owned(), field.to_owned()));
    }

    /// Tells the fields of the records that it emits, or `None` if those are not known beforehand.
    /// They are a CSV output's columns, and a misspelled one further on is refused at the check.
    pub fn emits_fields(
        &mut self,
        fields: impl Fn(Taken) -> Option<Vec<String>> + Send + Sync + 'static,
    ) {
        self.signature.gives = Some(Rule(Arc::new(fields)));
    }

    /// It emits its records with just the fields that they came with.
    pub fn keeps_fields(&mut self) {
        self.adds_fields([""; 0]);
    }

    /// It emits its records with the fields that they came with, and then `added`.
    pub fn adds_fields(&mut self, added: impl IntoIterator<Item: Into<String>>) {
        let added: Vec<String> = added.into_iter().map(Into::into).collect();
        self.changes_only(added.clone());
        self.emits_fields(move |taken| {
            let all = taken.all?;
            Some(
                all.iter()
                    .chain(added.iter().filter(|name| !all.contains(name)))
                    .cloned()
                    .collect(),
            )
        });
    }

    /// It gives new values to no other fields than these, so records that are in order by another key
    /// stay so.
    pub fn changes_only(&mut self, fields: impl IntoIterator<Item: Into<String>>) {
        self.signature.passage = Passage::Changing(fields.into_iter().map(Into::into).collect());
    }

    /// Its results depend on the order of a key's items. Where the stages before it do not fix that
    /// order, the topology is refused until the stage sets `ordered`.
    pub fn needs_order(&mut self) {
        self.signature.needs_order = true;
    }

    /// It adds up what it is given, so a window before it may not emit a row twice.
    pub fn accumulates(&mut self) {
        self.signature.accumulates = true;
    }

    /// Its saved state, or a generator's position, would be misread if `option` had another value. A
    /// restore is refused then. Checkpoints hold `value`, so give no secret.
    pub fn state_depends_on(&mut self, option: &str, value: impl Display) {
        self.binding.insert(option.to_owned(), value.to_string());
    }

    /// Has checkpoints hold a text that [`Worker::show`] needs, and that may change between runs.
    pub fn note_for_view(&mut self, name: &str, value: impl Display) {
        self.notes.insert(name.to_owned(), value.to_string());
    }

    /// Refuses the topology at `option` if `reason` gives one, once the stage's input is known.
    pub fn refuse_if(
        &mut self,
        option: &str,
        reason: impl Fn(Taken) -> Option<String> + Send + Sync + 'static,
    ) {
        self.signature.demands.push((option.to_owned(), Rule(Arc::new(reason))));
    }

    /// Refuses the topology, pointing at the value of `option`.
    pub fn refuse(&mut self, option: &str, reason: impl Display) {
        self.refusals.push((option.to_owned(), reason.to_string()));
    }
}

impl<G: Generator> Declaration<G> {
    /// Its input never ends by itself.
    pub fn endless(&mut self) {
        self.signature.source.is_endless = true;
    }

    /// Its items have no time but their arrival, which tells nothing, as for a file that is read flat out.
    pub fn untimed(&mut self) {
        self.signature.source.is_untimed = true;
    }

    /// What moves its watermark, in place of the default.
    pub fn watermark(&mut self, watermark: Watermark) {
        self.watermark = Some(watermark);
    }

    /// An item whose time is more than this past the present is a dead letter. On endless input the
    /// default is an hour, unless the watermark is [manual](Watermark::Manual).
    pub fn max_ahead(&mut self, ahead: Duration) {
        self.max_ahead = Some(ahead);
    }

    /// A worker waits while its watermark is more than this ahead of another's in the stage. What it sent meanwhile could
    /// only pile up in later stages' state. One whose watermark stands still holds up the others.
    pub fn max_lead(&mut self, lead: Duration) {
        self.max_lead = Some(lead);
    }

    /// What `stage`, which `option` names, emits for its items are its [answers](crate::Place::answers), and must stay
    /// true after a crash. So it logs each batch with its [cue](crate::Emitter::cue), and begins by
    /// [replaying](crate::Emitter::replay) those that follow its position.
    pub fn answered_by(&mut self, option: &str, stage: &str) {
        self.signature.answered_by = Some((option.to_owned(), stage.to_owned()));
    }

    /// Several of it can run in one stage, each taking its share by
    /// [`Place::index`](crate::Place::index). Otherwise a `count` above 1 is refused.
    pub fn shares_work(&mut self) {
        self.signature.single = false;
    }
}

impl<S: Sink> Declaration<S> {
    /// What it writes cannot be taken back, and a rerun might write something else. So its items wait in an
    /// outbox until a checkpoint holds them, and they bring that checkpoint forward. After a crash an item
    /// may come again, with the same [id](crate::Items::id).
    pub fn outbox(&mut self) {
        self.signature.has_outbox = true;
    }
}

impl<W: Worker> Declaration<W> {
    /// It has a further input, whose items have the same key as the main one's.
    pub fn input<T: Item>(
        &mut self,
        input: Input<T>,
        handler: impl Fn(&mut W, &T, &mut W::State, &mut Context<W>) -> Result + Send + Sync + 'static,
    ) where
        W::Key: KeyOf<T>,
    {
        let port = Box::new((input.item_type)().keyed_by::<W::Key>());
        self.inputs.push(((input.name, port), Box::new(ByKey::new(handler))));
    }

    /// It has a further input, whose items have no key. They come by `all`, and `handler` runs for
    /// each live key.
    pub fn broadcast_input<T: Item>(
        &mut self,
        input: Input<T>,
        handler: impl Fn(&mut W, &T, &mut W::State, &mut Context<W>) -> Result + Send + Sync + 'static,
    ) {
        let port = Box::new((input.item_type)());
        self.inputs.push(((input.name, port), Box::new(Broadcast::new(handler))));
    }

    /// Although it has a key, it keeps neither state nor timers, so any routing may feed it.
    pub fn stateless(&mut self) {
        assert!(size_of::<W::State>() == 0, "a stateless worker's `State` is `()`");
        self.signature.scope = Scope::Stateless;
    }

    /// It emits at most one item for each, which depends on that item alone, and it has no other
    /// effect. So copies of it may run on the threads of a `read` just before it, and it may be given
    /// an item twice.
    pub fn pure(&mut self) {
        self.pure = true;
    }

    /// It is [pure](Self::pure), and `process` only passes on the items for which `test` holds. On a
    /// `read`'s threads the others are then dropped where they lie, and none is copied.
    pub fn selects(
        &mut self,
        test: impl Fn(&W, &W::In, Time) -> Result<bool> + Send + Sync + 'static,
    ) {
        self.pure();
        self.inputs[0].1 = Box::new(Select(test));
    }

    /// It emits from timers or `finish`, with the key's fields, so only each key's items are in a fixed
    /// order.
    pub fn emits_by_key(&mut self) {
        self.signature.passage = Passage::ByKey;
    }

    /// Whether each item that it emits is a window's row, with a time just before that window's end.
    /// Unless it says, they are if its input is.
    pub fn emits_windows(&mut self, are_windows: bool) {
        self.signature.emits_windows = Some(are_windows);
    }

    /// A late item makes it emit a row again, unless `option` is set to false.
    pub fn revises_unless(&mut self, option: &str) {
        self.signature.revises = Some(option.to_owned());
    }

    /// It has a further output, which the topology must wire.
    pub fn output<T: Item>(&mut self, output: Output<T>) {
        self.outputs.push((output.name, Box::new((output.item_type)())));
    }

    /// It brings a stage along, called `STAGE:port`: a generator that feeds its further input of that name, or a sink
    /// that its further output feeds. They share its [lasting](crate::Place::lasting) values. Such a generator bears on
    /// no watermark and no order, and does not keep the run going.
    ///
    /// # Panics
    /// Unless `companion` is made from a closure, and the port is declared with the same type of item.
    pub fn companion(&mut self, port: &'static str, companion: &Definition) {
        self.signature.own_outputs.push(port.to_owned());
        self.companions.push(Companion {
            port,
            kind: companion.kind(),
            plan: companion.plan_without_config(),
        });
    }

    /// Its updates merge, so they can be combined before they cross between threads.
    ///
    /// `process` then runs beside each sender, on state that starts from `Default`, and `merge`
    /// adds that part to the key's real state. So `process` may only update its state: it must not
    /// rely on earlier values, emit, set timers or retire. `open`, `timer` and `finish` may.
    pub fn combine(&mut self, merge: impl Fn(&mut W::State, &W::State) + Send + Sync + 'static) {
        let merge = move |_: &mut W, part: &W::State, state: &mut W::State, _: &mut Context<W>| {
            merge(state, part);
            Ok(())
        };
        self.combine_in_context(merge, |_| 1);
    }

    /// [`combine`](Self::combine) for a worker whose merge sets timers or emits. It is given the part,
    /// then the real state, and must not fail. `process` still runs on the real state for items that
    /// are not combined, as no late one is; [`Place::is_combiner`](crate::Place::is_combiner) tells which.
    ///
    /// `cost` tells how many items a part must stand for to be worth its merge.
    pub fn combine_in_context(
        &mut self,
        merge: impl Fn(&mut W, &W::State, &mut W::State, &mut Context<W>) -> Result
        + Send
        + Sync
        + 'static,
        cost: fn(&W::State) -> usize,
    ) {
        self.merge = Some(Box::new(Merge { merge, cost }));
    }
}
