//! How each of the four traits becomes a [`Plan`].

use std::sync::Arc;

use brisa_record::Field;
use brisa_topology::{KeySource, Kind, Scope};

use super::{Build, Combining, Factory, ItemType, NamedPort, Plan};
use crate::api::{Call, Declaration, Generator, Item, KeyOf, Sink, Worker};
use crate::checkpoint::Show;
use crate::flow::{AnyRoute, ToOwner};
use crate::machine::{AnyInput, ByKey, Combiner, Inputs, Keeper, Locate, Machine, locate, restore};
use crate::state::Hashing;
use crate::tasks::{CallTask, GeneratorTask, SinkTask};

/// Lets one macro take any of the four traits: `R` is inferred from the one that `Self` implements.
#[diagnostic::on_unimplemented(message = "`{Self}` is no `Worker`, `Generator`, `Call` or `Sink`")]
pub trait Role<R>: Sized + 'static {
    const KIND: Kind = Kind::Processing;
    const SHOW: Show = Show::NOTHING;
    type In: Item;
    type Out: Item;

    fn plan(make: Factory<Self>, input: ItemType<Self::In>, output: ItemType<Self::Out>) -> Plan;
}

pub struct AsGenerator;
pub struct AsWorker;
pub struct AsCall;
pub struct AsSink;

impl<G: Generator> Role<AsGenerator> for G {
    const KIND: Kind = Kind::Generating;
    const SHOW: Show = Show::position::<G::Position>();
    type In = ();
    type Out = G::Out;

    fn plan(make: Factory<G>, _: ItemType<()>, output: ItemType<G::Out>) -> Plan {
        let mut stage = Declaration::new();
        stage.single();
        stage.outputs.push(("", Box::new(output)));
        make().declare(&mut stage);
        let build = move |slot, outlets| GeneratorTask::build(make.clone(), slot, outlets);
        Plan::new(stage, Vec::new(), Build::Generator(Box::new(build)))
    }
}

impl<C: Call> Role<AsCall> for C {
    type In = C::In;
    type Out = C::Out;

    fn plan(make: Factory<C>, input: ItemType<C::In>, output: ItemType<C::Out>) -> Plan {
        let mut stage = Declaration::new();
        stage.outputs.push(("", Box::new(output)));
        make().declare(&mut stage);
        let build = move |slot, outlets| CallTask::build(make.clone(), slot, outlets);
        Plan::new(stage, vec![("", Box::new(input))], Build::Call(Box::new(build)))
    }
}

impl<S: Sink> Role<AsSink> for S {
    const SHOW: Show = Show::position::<S::Position>();
    type In = S::In;
    type Out = ();

    fn plan(make: Factory<S>, input: ItemType<S::In>, _: ItemType<()>) -> Plan {
        let mut stage = Declaration::new();
        make().declare(&mut stage);
        let build = move |slot, _| SinkTask::build(make.clone(), slot);
        Plan::new(stage, vec![("", Box::new(input))], Build::Sink(Box::new(build)))
    }
}

impl<W: Worker> Role<AsWorker> for W {
    const SHOW: Show = Show::keys::<W>();
    type In = W::In;
    type Out = W::Out;

    fn plan(make: Factory<W>, input: ItemType<W::In>, output: ItemType<W::Out>) -> Plan {
        let (stage, ports, inputs) = declare_worker(&make(), input, output);
        let combines = inputs.len() > ports.len();
        let keeper =
            move |place, hashing| Keeper::new(make.clone(), inputs.clone(), place, hashing);
        let combining = combines.then(|| {
            let keeper = keeper.clone();
            // Each has a seed of its own. Parts leave in hash order, and a table with the same seed
            // would take them all into one corner.
            let build = move |place, (unwired, siblings)| -> Box<dyn Machine> {
                Box::new(Combiner::new(keeper(place, Hashing::default()), unwired, siblings))
            };
            Combining { parts: Arc::new(parts_of::<W>()), build: Arc::new(build) }
        });
        let build = move |place, hashing| Box::new(keeper(place, hashing)) as Box<dyn Machine>;
        let locate = (stage.signature.scope != Scope::Stateless).then_some(locate::<W> as Locate);
        Plan {
            locate,
            ..Plan::new(stage, ports, Build::Worker(Arc::new(build), combining, restore::<W>))
        }
    }
}

/// Runs `declare`. Gives the declaration, the input types, and a handler for each of those and
/// then for merging.
pub(crate) fn declare_worker<W: Worker>(
    worker: &W,
    input: ItemType<W::In>,
    output: ItemType<W::Out>,
) -> (Declaration<W>, Vec<NamedPort>, Inputs<W>) {
    let mut stage = Declaration::new();
    let process: Box<dyn AnyInput<W>> = Box::new(ByKey::new(W::process));
    stage.inputs.push((("", Box::new(input.keyed_by::<W::Key>())), process));
    stage.outputs.push(("", Box::new(output)));
    stage.signature.has_key = <W::Key as KeyOf<W::In>>::SOURCE != KeySource::None;
    stage.signature.scope = match (size_of::<W::State>(), stage.signature.has_key) {
        (_, true) => Scope::PerKey,
        (0, false) => Scope::Stateless,
        (_, false) => Scope::PerWorker,
    };
    worker.declare(&mut stage);
    let (ports, mut handlers): (Vec<_>, Vec<_>) = stage.inputs.drain(..).unzip();
    handlers.extend(stage.merge.take());
    (stage, ports, handlers.into())
}

fn parts_of<W: Worker>() -> ItemType<(W::Key, W::State)> {
    // A part is never a dead letter, so this is only for weighing it.
    let render =
        |part: &(W::Key, W::State), out: &mut Vec<u8>| _ = serde_json::to_writer(out, part);
    ItemType::new(render).routed_by(KeySource::Type, |hashing, fields: Arc<[Field]>| {
        AnyRoute::new(ToOwner::new(hashing, fields, |hashing, part: &(W::Key, W::State), _| {
            hashing.of(&part.0)
        }))
    })
}
