//! Totals over any range of a ring's steps, for a key whose closed steps still change.

use std::ops::Range;

use brisa_state::{Merge, StepRing};

use crate::aggregate::Summary;

/// So many blocks of one level make one of the next.
const FAN: i64 = 8;

/// The ring's steps merged into ever larger blocks. Adding and reading cost the logarithm of the width.
pub(super) struct Blocks(Vec<StepRing<Summary>>);

/// Adds to a step of a ring. Gives whether that held anything.
pub(super) fn add_to(ring: &mut StepRing<Summary>, step: i64, summary: &Summary) -> bool {
    let was_filled = ring.get(step).is_some();
    let own = ring.entry(step, || summary.clone());
    if was_filled {
        own.merge(summary);
    }
    was_filled
}

impl Blocks {
    pub fn of(ring: &StepRing<Summary>, width: i64) -> Self {
        let mut blocks = Self(vec![StepRing::default(); width.ilog(FAN) as usize]);
        ring.range(i64::MIN..i64::MAX).for_each(|(step, summary)| blocks.add(step, summary));
        blocks
    }

    pub fn add(&mut self, mut step: i64, summary: &Summary) {
        for level in &mut self.0 {
            step = step.div_euclid(FAN);
            add_to(level, step, summary);
        }
    }

    /// A block that loses only some of its steps stays, and lies within no range that is asked for.
    pub fn drop_before(&mut self, mut step: i64) {
        for level in &mut self.0 {
            step = step.div_euclid(FAN);
            level.drop_before(step);
        }
    }

    pub fn total(&self, ring: &StepRing<Summary>, mut steps: Range<i64>) -> Option<Summary> {
        let (mut total, mut level) = (None::<Summary>, ring);
        let mut add = |level: &StepRing<Summary>, range| {
            for (_, summary) in level.range(range) {
                match &mut total {
                    Some(total) => total.merge(summary),
                    None => total = Some(summary.clone()),
                }
            }
        };
        for larger in &self.0 {
            let whole = (steps.start + FAN - 1).div_euclid(FAN)..steps.end.div_euclid(FAN);
            if whole.is_empty() {
                break;
            }
            add(level, steps.start..whole.start * FAN);
            add(level, whole.end * FAN..steps.end);
            (level, steps) = (larger, whole);
        }
        add(level, steps);
        total
    }
}
