//! Puts stages in the order that items flow, and finds the cycles that prevent it.

use super::Check;
use crate::diagnostics::Problem;
use crate::stage::Target;

/// A target whose stage exists, whether or not the edge is sound.
pub(super) struct Arrow<'a> {
    pub from: usize,
    pub to: usize,
    pub target: &'a Target,
}

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    OnPath,
    Done,
}

impl Check<'_> {
    /// Stages in file order, except that each comes after those that feed it.
    pub(super) fn order(&mut self, arrows: &[Arrow]) -> Vec<usize> {
        let mut feeding = vec![Vec::new(); self.stages.len()];
        for arrow in arrows.iter().rev() {
            feeding[arrow.to].push(arrow);
        }
        let mut visits = vec![Visit::NotYet; self.stages.len()];
        let mut order = Vec::new();
        for start in 0..self.stages.len() {
            let mut path = Vec::from_iter((visits[start] == Visit::NotYet).then_some(start));
            while let Some(&stage) = path.last() {
                visits[stage] = Visit::OnPath;
                match feeding[stage].pop() {
                    Some(arrow) if visits[arrow.from] == Visit::NotYet => path.push(arrow.from),
                    Some(arrow) if visits[arrow.from] == Visit::OnPath => self.cycle(arrow, &path),
                    Some(_) => {}
                    None => {
                        visits[stage] = Visit::Done;
                        order.extend(path.pop());
                    }
                }
            }
        }
        order
    }

    /// `path` runs against the flow, and ends at the stage that `closing` points to.
    fn cycle(&mut self, closing: &Arrow, path: &[usize]) {
        let between = path.iter().rev().take_while(|&&stage| stage != closing.from);
        let chain = [&closing.from].into_iter().chain(between).chain([&closing.from]);
        let names: Vec<_> = chain.map(|&stage| &*self.stages[stage].name.value).collect();
        let message = format!("the targets form a cycle: {}", names.join(" -> "));
        let problem = Problem::new(message, &closing.target.stage.span);
        self.problems.push(problem.help("items must flow one way: remove one of these targets"));
    }
}
