//! Checks of the wiring between two stages.

use std::collections::{HashMap, HashSet};

use super::Check;
use super::order::Arrow;
use crate::diagnostics::{Diagnostics, Problem, nearest};
use crate::graph::Edge;
use crate::signature::{InputPort, ItemShape, KeySource, Scope, Signature};
use crate::stage::{Count, Kind, Routing, Stage, Target};

impl<'a> Check<'a> {
    /// Every target that names a processing stage, and the edges of those that are sound.
    pub(super) fn edges(&mut self) -> (Vec<Arrow<'a>>, Vec<Edge>) {
        let arrows = self.arrows();
        let mut edges = Vec::new();
        for arrow in &arrows {
            match self.edge(arrow) {
                Ok(edge) => edges.extend(edge),
                Err(problem) => self.refuse(&self.stages[arrow.from], problem),
            }
        }
        self.keys_that_never_start(&arrows);
        self.inputs_passed_over(&arrows, &edges);
        (arrows, edges)
    }

    fn arrows(&mut self) -> Vec<Arrow<'a>> {
        let processing = self.stages.iter().enumerate().filter(|(_, s)| s.kind == Kind::Processing);
        let names: Vec<&str> = processing.clone().map(|(_, stage)| &*stage.name.value).collect();
        let by_name: HashMap<_, _> = processing.map(|(i, stage)| (&*stage.name.value, i)).collect();
        let mut arrows = Vec::new();
        // A misspelled target counts as feeding its stage: one slip, one problem.
        let mut fed = HashSet::new();
        for (from, stage) in self.stages.iter().enumerate() {
            let mut seen = HashSet::new();
            for target in &stage.targets {
                let name = &target.stage;
                let refuse = |what| Problem::new(format!("`{}` {what}", name.value), &name.span);
                if !seen.insert(&name.value) {
                    self.refuse(stage, refuse("is a target twice"));
                } else if let Some(&to) = by_name.get(&*name.value) {
                    fed.insert(&*name.value);
                    arrows.push(Arrow { from, to, target });
                } else if self.stages.iter().any(|stage| stage.name.value == name.value) {
                    self.refuse(stage, refuse("is a generator, so it cannot be a target"));
                } else if self.problems.len() >= Diagnostics::MOST_SHOWN {
                    // Each suggestion compares every name, and this one would not be shown.
                    self.refuse(stage, refuse("is no stage"));
                } else {
                    fed.extend(nearest(&name.value, &names));
                    self.refuse(stage, Problem::unknown("target", name, names.iter().copied()));
                }
            }
        }
        for stage in self.stages {
            let name = &stage.name;
            if stage.kind == Kind::Processing && !fed.contains(&*name.value) {
                let help = format!("add `{}` to another stage's `targets`", name.value);
                self.refuse(stage, Problem::new("nothing feeds it", &name.span).help(help));
            }
        }
        arrows
    }

    /// `None` if a problem elsewhere keeps the edge from being judged.
    fn edge(&self, &Arrow { from, to, target }: &Arrow) -> Result<Option<Edge>, Problem> {
        let receiver = &self.stages[to];
        let Some(routing) = target.routing.value else { return Ok(None) };
        // A `count` or `key` that could not be read would make the verdicts on routing false.
        let judge_routing = receiver.problems.is_empty();
        if judge_routing {
            fits_count(target, routing, receiver)?;
        }
        let (Some(gives), Some(takes)) = (&self.signatures[from], &self.signatures[to]) else {
            return Ok(None);
        };
        let output = output(&self.stages[from], gives, target)?;
        let item = &gives.outputs[output].item;
        let input = input(receiver, takes, target, item)?;
        if judge_routing {
            fits_key(target, routing, receiver, takes, &takes.inputs[input])?;
        }
        Ok(Some(Edge { from, output, to, input, routing }))
    }

    /// An input that is fed by nothing, while items that fit it go to another, is surely a slip.
    fn inputs_passed_over(&mut self, arrows: &[Arrow], edges: &[Edge]) {
        let fed: HashSet<_> = edges.iter().map(|edge| (edge.to, edge.input)).collect();
        let by_ends: HashMap<_, _> =
            edges.iter().map(|edge| ((edge.from, edge.to), edge)).collect();
        for Arrow { from, to, target } in arrows.iter().filter(|arrow| arrow.target.input.is_none())
        {
            let edge = by_ends.get(&(*from, *to));
            let (Some(edge), Some(gives), Some(takes)) =
                (edge, &self.signatures[*from], &self.signatures[*to])
            else {
                continue;
            };
            let item = &gives.outputs[edge.output].item;
            let mut unfed =
                takes.inputs.iter().enumerate().filter(|(index, _)| !fed.contains(&(*to, *index)));
            if let Some(name) =
                unfed.find_map(|(_, input)| input.name.as_ref().filter(|_| input.item.takes(item)))
            {
                let (stage, routing) = (&target.stage.value, edge.routing);
                let message = format!(
                    "its items also fit the input `{name}` of `{stage}`, which nothing feeds"
                );
                let help = format!(
                    "a stage feeds that with `{stage} = {{ routing = \"{routing}\", input = \"{name}\" }}`"
                );
                self.refuse(
                    &self.stages[*from],
                    Problem::new(message, &target.stage.span).help(help),
                );
            }
        }
    }

    /// `all` reaches only live keys, so a keyed stage with no other input would drop every item.
    fn keys_that_never_start(&mut self, arrows: &[Arrow]) {
        let is_all = |arrow: &&Arrow| arrow.target.routing.value == Some(Routing::All);
        let started: HashSet<_> = arrows.iter().filter(|a| !is_all(a)).map(|a| a.to).collect();
        for arrow in arrows.iter().filter(|arrow| !started.contains(&arrow.to)) {
            let (stage, span) = (&self.stages[arrow.to], &arrow.target.routing.span);
            let Some(signature) = &self.signatures[arrow.to] else { continue };
            if signature.all_visits_keys(stage.count.value, &stage.key.value) {
                let name = &stage.name.value;
                let message =
                    format!("`all` reaches the live keys of `{name}`, and nothing starts one");
                let help = format!("use `{}`, here or from another stage", keyed_routing(stage));
                self.refuse(&self.stages[arrow.from], Problem::new(message, span).help(help));
            }
        }
    }
}

fn keyed_routing(stage: &Stage) -> Routing {
    match stage.count.value {
        Count::Fixed(_) => Routing::KeyHash,
        Count::Dynamic => Routing::Dynamic,
    }
}

fn output(sender: &Stage, gives: &Signature, target: &Target) -> Result<usize, Problem> {
    let wanted = target.output.as_ref().map(|name| &name.value);
    let found = gives.outputs.iter().position(|output| output.name.as_ref() == wanted);
    let emits = |&index: &usize| gives.outputs[index].item.id != std::any::TypeId::of::<()>();
    found.filter(|index| wanted.is_some() || emits(index)).ok_or_else(|| match &target.output {
        Some(name) => {
            let further = gives.outputs.iter().filter_map(|output| output.name.as_deref());
            Problem::unknown("output", name, further)
        }
        None => {
            Problem::new(format!("`{}` emits nothing", sender.worker_name()), &target.stage.span)
        }
    })
}

/// The input that the target names, or else the first of the item's own type, or else the first that
/// serde can reach.
fn input(
    receiver: &Stage,
    takes: &Signature,
    target: &Target,
    item: &ItemShape,
) -> Result<usize, Problem> {
    let wanted = target.input.as_ref();
    let all = takes.inputs.iter().enumerate();
    let candidates =
        all.filter(|(_, input)| wanted.is_none_or(|name| input.name.as_ref() == Some(&name.value)));
    if let Some(name) = wanted.filter(|_| candidates.clone().next().is_none()) {
        return Err(Problem::unknown(
            "input",
            name,
            takes.inputs.iter().filter_map(|input| input.name.as_deref()),
        ));
    }
    let fitting = candidates.clone().filter(|(_, input)| input.item.takes(item));
    if let Some((index, _)) = fitting.min_by_key(|(_, input)| input.item.id != item.id) {
        return Ok(index);
    }
    let taken: Vec<_> = candidates.clone().map(|(_, input)| &*input.item.name).collect();
    let (name, taken) = (&receiver.name.value, taken.join("` or `"));
    let message = format!("it emits `{}`, but `{name}` takes `{taken}`", item.name);
    let problem = Problem::new(message, &target.stage.span);
    Err(if item.is_record {
        problem.help(
            "a worker can take records as a struct with named fields that derives `Deserialize`",
        )
    } else if candidates.clone().any(|(_, input)| input.item.is_record) {
        problem
            .help("only a struct with named fields that derives `Serialize` can stand for a record")
    } else {
        problem
    })
}

fn fits_count(target: &Target, routing: Routing, receiver: &Stage) -> Result<(), Problem> {
    let name = &receiver.name.value;
    let refuse = |what| {
        Problem::new(
            format!("`{routing}` routing into `{name}`, which {what}"),
            &target.routing.span,
        )
    };
    match (routing, receiver.count.value) {
        (Routing::Dynamic, Count::Fixed(_)) => Err(refuse("has a fixed count")
            .help(format!("use `keyhash`, or give `{name}` `count = \"dynamic\"`"))),
        (Routing::KeyHash | Routing::Random, Count::Dynamic) => {
            Err(refuse("is dynamic").help("use `dynamic` or `all`"))
        }
        _ => Ok(()),
    }
}

fn fits_key(
    target: &Target,
    routing: Routing,
    receiver: &Stage,
    takes: &Signature,
    input: &InputPort,
) -> Result<(), Problem> {
    let (name, item) = (&receiver.name.value, &input.item.name);
    let refuse = |message, help| Err(Problem::new(message, &target.routing.span).help(help));
    let no_key = format!("`{routing}` routing into `{name}` needs a key");
    match input.key {
        KeySource::None if takes.has_key && routing != Routing::All => {
            refuse(format!("`{name}` takes `{item}` only as a broadcast"), "use `all`".to_owned())
        }
        KeySource::None if routing.is_keyed() => refuse(
            no_key,
            format!("implement `Keyed` for `{item}`, or send a `(key, value)` tuple"),
        ),
        KeySource::Fields if routing.is_keyed() && receiver.key.value.is_empty() => {
            refuse(no_key, format!("add `key = \"FIELD\"` to `{name}`"))
        }
        _ if routing == Routing::Random
            && takes.scope == Scope::PerKey
            && receiver.count.value != Count::Fixed(1) =>
        {
            let message =
                format!("`random` would split a key's state over the workers of `{name}`");
            refuse(message, format!("use `keyhash`, or give `{name}` `count = 1`"))
        }
        _ => Ok(()),
    }
}
