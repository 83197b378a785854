//! Refuses an answering stage whose answers could be late, someone else's, or different after a crash.

use super::Check;
use crate::diagnostics::nearest;
use crate::graph::{Edge, leading_to};
use crate::signature::Passage;
use crate::stage::Kind;

impl Check<'_> {
    /// Gives whether each stage is on the way to an answer.
    pub(super) fn answers(&mut self, edges: &[Edge], is_sound: bool) -> Vec<bool> {
        let mut is_answering = vec![false; self.stages.len()];
        for (index, generator) in self.stages.iter().enumerate() {
            let signature = self.signatures[index].as_ref();
            let Some((option, name)) = signature.and_then(|own| own.answered_by.clone()) else {
                continue;
            };
            let refuse = |message: &str| generator.config.problem(&option, message);
            let Some(last) = self.stages.iter().position(|stage| stage.name.value == name) else {
                let names = Vec::from_iter(self.stages.iter().map(|stage| &*stage.name.value));
                let help = match nearest(&name, &names) {
                    Some(near) => format!("did you mean `{near}`?"),
                    None => "name the stage whose output is the reply".to_owned(),
                };
                self.refuse(generator, refuse(&format!("there is no stage `{name}`")).help(help));
                continue;
            };
            let path = leading_to(last, edges);
            match self.obstacle(index, last, &path).filter(|_| is_sound) {
                Some((message, help)) => self.refuse(generator, refuse(&message).help(help)),
                None => path.into_iter().for_each(|stage| is_answering[stage] = true),
            }
        }
        is_answering
    }

    fn obstacle(
        &self,
        generator: usize,
        last: usize,
        path: &[usize],
    ) -> Option<(String, &'static str)> {
        let name = |index: usize| &self.stages[index].name.value;
        if last == generator || !path.contains(&generator) {
            return Some((
                format!("`{}` is not fed by this generator", name(last)),
                "name a stage after it",
            ));
        }
        path.iter().filter(|&&index| index != generator).find_map(|&index| {
            let (stage, signature) = (&self.stages[index], self.signatures[index].as_ref()?);
            let (fault, help) = if stage.kind == Kind::Generating {
                (
                    format!("feeds `{}` too", name(last)),
                    "a stage that answers is fed by one generator alone",
                )
            } else if signature.outputs.is_empty() {
                ("emits nothing".to_owned(), "name the stage before it")
            } else if stage.is_ordered() {
                (
                    "is `ordered`, so its records wait for the watermark".to_owned(),
                    "remove `ordered`",
                )
            } else if matches!(signature.passage, Passage::ByKey) {
                let help =
                    "`counter` and `ttl` do with `emit = \"each\"`, and `window` with `last`";
                ("does not answer record by record".to_owned(), help)
            } else {
                return None;
            };
            Some((format!("`{}` {fault}", name(index)), help))
        })
    }
}
