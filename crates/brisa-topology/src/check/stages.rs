//! Checks of one stage by itself.

use std::collections::HashSet;

use super::Check;
use crate::diagnostics::Problem;
use crate::signature::{KeySource, Scope, Signature};
use crate::stage::{COUNTS, Count, Kind, RESTART_LIMITS, Stage};

impl Check<'_> {
    pub(super) fn find_worker(
        &mut self,
        stage: &Stage,
        workers: &[(Kind, &str)],
        hints: &[(String, String)],
    ) -> Option<usize> {
        let name = stage.worker.as_ref()?;
        let found = workers.iter().position(|worker| *worker == (stage.kind, &name.value));
        if found.is_none() {
            let problem = match workers.iter().find(|(_, other)| *other == name.value) {
                Some((kind, _)) => {
                    Problem::new(format!("`{}` is a {kind} worker", name.value), &name.span)
                        .help(format!("put it under `[{kind}.{}]`", stage.name.value))
                }
                None if let Some((_, help)) =
                    hints.iter().find(|(absent, _)| *absent == name.value) =>
                {
                    Problem::new(format!("this program has no worker `{}`", name.value), &name.span)
                        .help(help)
                }
                None => {
                    let of_kind = workers.iter().filter(|(kind, _)| *kind == stage.kind);
                    Problem::unknown("worker", name, of_kind.map(|(_, name)| *name))
                }
            };
            self.refuse(stage, problem);
        }
        found
    }

    pub(super) fn each_stage(&mut self) {
        let mut names = HashSet::new();
        for (index, stage) in self.stages.iter().enumerate() {
            let mut problems = limits(stage);
            if !names.insert(&stage.name.value) {
                problems.push(Problem::new("another stage has this name", &stage.name.span));
            }
            if stage.kind == Kind::Generating && stage.targets.is_empty() {
                let problem = Problem::new("a generator needs a target", &stage.name.span);
                problems.push(problem.help("add `targets = { NAME = \"random\" }`"));
            }
            if let (Kind::Generating, Some(ordered)) = (stage.kind, &stage.ordered) {
                let problem = Problem::new("a generator takes no items to order", &ordered.span);
                problems.push(problem.help("set `ordered` on the stage that needs the order"));
            }
            if let Some(signature) = &self.signatures[index] {
                problems.extend(count(stage, signature));
                problems.extend(key(stage, signature));
                problems.extend(held_items(stage, signature));
                problems.extend(unwired_outputs(stage, signature));
            }
            self.refuse_all(stage, problems);
        }
    }
}

fn limits(stage: &Stage) -> Vec<Problem> {
    let mut problems = Vec::new();
    if matches!(stage.count.value, Count::Fixed(count) if !COUNTS.contains(&count)) {
        let problem = Problem::new(format!("`count` is {}", stage.count.value), &stage.count.span);
        problems.push(problem.help("use 1 to 1024, or \"dynamic\" for a worker per key"));
    }
    let limit = &stage.restart_limit;
    if !RESTART_LIMITS.contains(&limit.value) {
        let problem = Problem::new(format!("`restart.limit` is {}", limit.value), &limit.span);
        problems.push(problem.help("use 1 to 65535"));
    }
    problems
}

fn count(stage: &Stage, signature: &Signature) -> Option<Problem> {
    let worker = stage.worker_name();
    let refuse = |message| Problem::new(message, &stage.count.span);
    // With no state, it matters little which worker gets a key, so `dynamic` does no harm.
    let is_routed_by_key = signature.scope == Scope::Stateless
        && !stage.key.value.is_empty()
        && signature.outputs.len() == 1;
    match stage.count.value {
        Count::Fixed(0 | 1) => None,
        _ if signature.single => {
            Some(refuse(format!("`{worker}` cannot share its work")).help("use `count = 1`"))
        }
        Count::Dynamic if !(signature.has_key || is_routed_by_key) => Some(
            refuse(format!("`{worker}` has no key, so it cannot be dynamic"))
                .help("give `count` a number"),
        ),
        _ => None,
    }
}

fn key(stage: &Stage, signature: &Signature) -> Option<Problem> {
    let takes_fields = signature.inputs.iter().any(|input| input.key == KeySource::Fields);
    (!takes_fields && !stage.key.value.is_empty()).then(|| {
        let message = format!("`{}` has no use for `key`", stage.worker_name());
        Problem::new(message, &stage.key.span)
            .help("`key` names fields of incoming records; other types name their key in Rust")
    })
}

fn held_items(stage: &Stage, signature: &Signature) -> Option<Problem> {
    let (holder, span) = match &stage.ordered {
        Some(ordered) if ordered.value => ("`ordered`", &ordered.span),
        _ if signature.has_outbox => ("its outbox", &stage.name.span),
        _ => return None,
    };
    let item = &signature.inputs.iter().find(|input| !input.item.can_be_saved)?.item.name;
    let message =
        format!("a checkpoint must save the items that {holder} holds, and cannot save `{item}`");
    Some(Problem::new(message, span).help("derive `Serialize` and `Deserialize` for it"))
}

fn unwired_outputs(stage: &Stage, signature: &Signature) -> Vec<Problem> {
    let wired: Vec<_> =
        stage.targets.iter().filter_map(|target| Some(&target.output.as_ref()?.value)).collect();
    let further = signature.outputs.iter().filter_map(|output| output.name.as_ref());
    let unwired = further
        .filter(|name| !wired.contains(name) && !signature.own_outputs.contains(name))
        .map(|name| {
            Problem::new(format!("the output `{name}` goes nowhere"), &stage.name.span).help(
                format!("add a target: `NAME = {{ routing = \"random\", output = \"{name}\" }}`"),
            )
        });
    unwired.collect()
}
