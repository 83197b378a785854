//! Finds the stages that depend on an order which their input does not have.

use super::Check;
use crate::diagnostics::Problem;
use crate::graph::Edge;
use crate::signature::{KeySource, Passage, Scope, Signature};
use crate::stage::{Count, Stage};

/// Items that agree on these fields come from one worker, in the same order in every run. With no
/// field that holds for all items, and with `None` for none.
type Sequence<'a> = Option<&'a [String]>;

const WHOLE: Sequence = Some(&[]);

impl<'a> Check<'a> {
    /// `order` has each stage after those that feed it.
    pub(super) fn races(&mut self, order: &[usize], feeding: &[Vec<Edge>], is_answering: &[bool]) {
        let mut given: Vec<Sequence<'a>> = vec![WHOLE; feeding.len()];
        for &index in order {
            let (stage, Some(signature)) = (&self.stages[index], &self.signatures[index]) else {
                continue;
            };
            let taken = match &feeding[index][..] {
                _ if stage.is_ordered() => WHOLE,
                [] => WHOLE,
                [edge] => given[edge.from],
                _ => None,
            };
            let by_key = feeding[index].iter().all(|edge| edge.routing.is_keyed());
            given[index] = passed_on(taken, stage, signature, by_key);
            let has_state = signature.needs_order || signature.scope != Scope::Stateless;
            let (message, help) = match is_answering[index] {
                // Several senders also leave it to chance which watermark a record meets.
                true if has_state && taken != WHOLE => (
                    "takes its records from several workers, so its answers could differ after a crash",
                    "give the stages before it `count = 1`, on one path",
                ),
                false
                    if signature.needs_order
                        && stage.ordered.is_none()
                        && !orders_each_key(taken, stage) =>
                {
                    (
                        "depends on the order of a key's records, which the stages before it do not fix",
                        "set `ordered = true` to take them in time order, or `ordered = false` to take them as they come",
                    )
                }
                _ => continue,
            };
            if stage.problems.is_empty() {
                let message = format!("`{}` {message}", stage.worker_name());
                self.refuse(stage, Problem::new(message, &stage.name.span).help(help));
            }
        }
    }
}

fn orders_each_key(taken: Sequence, stage: &Stage) -> bool {
    taken.is_some_and(|fields| fields.iter().all(|field| stage.key.value.contains(field)))
}

fn passed_on<'a>(
    taken: Sequence<'a>,
    stage: &'a Stage,
    signature: &Signature,
    by_key: bool,
) -> Sequence<'a> {
    let (is_single, key) = (stage.count.value == Count::Fixed(1), &stage.key.value[..]);
    let own_key = (!key.is_empty() && (by_key || is_single)).then_some(key);
    let handled = match is_single {
        true => taken,
        false => own_key.filter(|_| orders_each_key(taken, stage)),
    };
    match &signature.passage {
        Passage::InOrder => handled.filter(|fields| fields.is_empty()),
        Passage::Changing(changed) => handled.filter(|fields| {
            !fields.iter().any(|field| changed.iter().any(|other| overlap(field, other)))
        }),
        Passage::ByKey => {
            let has_own_keys = signature.inputs.iter().any(|input| input.key == KeySource::Type);
            own_key.or(WHOLE.filter(|_| is_single && !has_own_keys))
        }
    }
}

/// Whether two names are the same field, or one is a path into the other.
fn overlap(a: &str, b: &str) -> bool {
    a.split('.').zip(b.split('.')).all(|(a, b)| a == b)
}
