//! Follows what generators and windows set going, down to the stages that it bears on.

use super::Check;
use crate::graph::Edge;
use crate::signature::Upstream;

impl Check<'_> {
    /// That of each stage. `order` has each stage after those that feed it.
    pub(super) fn upstream(&self, order: &[usize], feeding: &[Vec<Edge>]) -> Vec<Upstream> {
        let mut taken = vec![Upstream::default(); feeding.len()];
        let mut given = taken.clone();
        for &index in order {
            let Some(signature) = &self.signatures[index] else { continue };
            let inputs = feeding[index].iter().map(|edge| given[edge.from]);
            let all = inputs.reduce(|a, b| Upstream {
                is_endless: a.is_endless || b.is_endless,
                can_be_late: a.can_be_late || b.can_be_late,
                is_untimed: a.is_untimed || b.is_untimed,
                is_windows: a.is_windows && b.is_windows,
            });
            let own = all.unwrap_or(signature.source);
            taken[index] = own;
            given[index] =
                Upstream { is_windows: signature.emits_windows.unwrap_or(own.is_windows), ..own };
        }
        taken
    }

    /// Refuses a stage whose revised rows would reach one that adds up what it is given.
    pub(super) fn revisions(
        &mut self,
        order: &[usize],
        feeding: &[Vec<Edge>],
        upstream: &[Upstream],
    ) {
        // For each stage, one at or after it that would count a revision of its input twice.
        let mut counted_by = vec![None; feeding.len()];
        for &index in order.iter().rev() {
            let (stage, Some(signature)) = (&self.stages[index], &self.signatures[index]) else {
                continue;
            };
            let further: Option<usize> = counted_by[index];
            let own = signature.accumulates.then_some(index).or(further);
            for edge in &feeding[index] {
                counted_by[edge.from] = counted_by[edge.from].or(own);
            }
            if let (Some(option), Some(counter)) = (&signature.revises, further)
                && upstream[index].can_be_late
                && !stage.is_ordered()
            {
                let counter = &self.stages[counter].name.value;
                let message = format!(
                    "a late record makes it emit a row again, which `{counter}` would count twice"
                );
                let help =
                    format!("set `{option} = false`, which makes a late record a dead letter");
                self.refuse(stage, stage.config.problem(option, &message).help(help));
            }
        }
    }
}
