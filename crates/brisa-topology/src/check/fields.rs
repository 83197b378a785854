//! Follows the names of fields through the stages that tell theirs, and finds those that are not there.

use std::collections::HashSet;
use std::sync::Arc;

use super::Check;
use crate::diagnostics::{Diagnostics, Problem, nearest};
use crate::graph::Edge;
use crate::signature::{Taken, Upstream};

/// `None` if they are not known.
pub(super) type Fields = Option<Arc<[String]>>;

/// Names for a message. Of very many it gives the first.
pub fn list_fields<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_LISTED: usize = 100;
    let mut names = names.into_iter();
    let listed = Vec::from_iter(names.by_ref().take(MOST_LISTED)).join("`, `");
    match names.count() {
        0 => format!("`{listed}`"),
        more => format!("`{listed}` and {more} more"),
    }
}

impl Check<'_> {
    /// The fields that each stage takes. `order` has each stage after those that feed it.
    pub(super) fn fields(
        &mut self,
        order: &[usize],
        feeding: &[Vec<Edge>],
        upstream: &[Upstream],
    ) -> Vec<Fields> {
        let (mut taken, mut given): (Vec<Fields>, Vec<Fields>) =
            (vec![None; feeding.len()], vec![None; feeding.len()]);
        for &index in order {
            let along = |edge: &Edge| given[edge.from].clone().filter(|_| edge.output == 0);
            let main = feeding[index].iter().filter(|edge| edge.input == 0);
            taken[index] = main.map(along).collect::<Option<_>>().and_then(union);
            let known = Taken {
                all: taken[index].as_deref(),
                key: &self.stages[index].key.value,
                upstream: upstream[index],
            };
            let gives =
                self.signatures[index].as_ref().and_then(|signature| signature.gives.as_ref());
            given[index] = gives.and_then(|gives| gives.0(known)).map(Arc::from);
            if let Some(fields) = known.all {
                self.refuse_absent(index, fields);
            }
            self.refuse_unmet_demands(index, known);
        }
        taken
    }

    fn refuse_unmet_demands(&mut self, index: usize, known: Taken) {
        let stage = &self.stages[index];
        let demands = self.signatures[index].iter().flat_map(|signature| &signature.demands);
        let unmet = demands
            .filter_map(|(option, rule)| Some(stage.config.problem(option, &rule.0(known)?)));
        let problems = unmet.collect();
        self.refuse_all(stage, problems);
    }

    fn refuse_absent(&mut self, index: usize, fields: &[String]) {
        let (stage, Some(signature)) = (&self.stages[index], &self.signatures[index]) else {
            return;
        };
        let names = Vec::from_iter(fields.iter().map(String::as_str));
        let known: HashSet<_> = names.iter().copied().collect();
        let is_absent = |field: &str| {
            !known.contains(field)
                && field.split_once('.').is_none_or(|(outer, _)| !known.contains(outer))
        };
        let in_key = stage.key.value.iter().map(|field| (None, field));
        let needed = in_key.chain(
            signature
                .needs
                .iter()
                .chain(&signature.wants)
                .map(|(option, field)| (Some(option), field)),
        );
        let absent = needed
            .filter(|(_, field)| is_absent(field))
            .take(Diagnostics::MOST_SHOWN)
            .map(|(option, field)| {
                let message = format!("its input has no field `{field}`");
                let problem = match option {
                    Some(option) => stage.config.problem(option, &message),
                    None => Problem::new(message, &stage.key.span),
                };
                let guess =
                    nearest(field, &names).map(|nearest| format!("did you mean `{nearest}`? "));
                problem.help(format!(
                    "{}it has {}",
                    guess.unwrap_or_default(),
                    list_fields(names.iter().copied())
                ))
            });
        let problems = absent.collect();
        self.refuse_all(stage, problems);
    }
}

fn union(lists: Vec<Arc<[String]>>) -> Fields {
    if lists.len() < 2 {
        return lists.into_iter().next();
    }
    let mut seen = HashSet::new();
    Some(
        lists
            .iter()
            .flat_map(|list| list.iter())
            .filter(|name| seen.insert(*name))
            .cloned()
            .collect(),
    )
}
