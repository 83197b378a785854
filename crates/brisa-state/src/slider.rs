//! The total of a sliding window, for values that cannot be subtracted.

use serde::{Deserialize, Serialize};

/// A value that others can be added to, such as a maximum. The grouping must not matter.
pub trait Merge: Clone {
    /// Adds `other`, which may be earlier or later.
    fn merge(&mut self, other: &Self);
}

/// A queue of values by step, with their total. A value costs three merges in all, however many the
/// queue holds.
///
/// ```
/// use brisa_state::{Merge, Slider};
///
/// #[derive(Clone)]
/// struct Peak(u32);
///
/// impl Merge for Peak {
///     fn merge(&mut self, other: &Self) {
///         self.0 = self.0.max(other.0);
///     }
/// }
///
/// let mut last_two = Slider::default();
/// let peaks = (0..).zip([9, 2, 4, 1]).map(|(step, value)| {
///     last_two.push(step, Peak(value));
///     last_two.drop_before(step - 1);
///     last_two.total().unwrap().0
/// });
/// assert!(peaks.eq([9, 9, 4, 4]));
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Slider<T> {
    /// The older values, oldest last. Each has been merged with those that are newer here.
    leaving: Vec<(i64, T)>,
    /// The newer values as they came, oldest first.
    entered: Vec<(i64, T)>,
    entered_total: Option<T>,
}

impl<T> Default for Slider<T> {
    fn default() -> Self {
        Self { leaving: Vec::new(), entered: Vec::new(), entered_total: None }
    }
}

impl<T: Merge> Slider<T> {
    /// How many values it holds.
    pub fn len(&self) -> usize {
        self.leaving.len() + self.entered.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The step of the last value.
    pub fn newest(&self) -> Option<i64> {
        self.entered.last().or(self.leaving.first()).map(|(step, _)| *step)
    }

    /// Adds a value, whose step is no earlier than the last one's.
    pub fn push(&mut self, step: i64, value: T) {
        match &mut self.entered_total {
            Some(total) => total.merge(&value),
            none => *none = Some(value.clone()),
        }
        self.entered.push((step, value));
    }

    /// Drops the values of earlier steps than this.
    pub fn drop_before(&mut self, step: i64) {
        while self.leaving.pop_if(|(held, _)| *held < step).is_some() {}
        if self.entered.first().is_some_and(|(held, _)| *held < step) {
            self.entered_total = None;
            for (held, mut value) in self.entered.drain(..).rev().filter(|(held, _)| *held >= step)
            {
                self.leaving.last().into_iter().for_each(|(_, newer)| value.merge(newer));
                self.leaving.push((held, value));
            }
        }
    }

    /// All its values, merged.
    pub fn total(&self) -> Option<T> {
        let older = self.leaving.last().map(|(_, total)| total);
        let mut parts = older.into_iter().chain(&self.entered_total);
        let mut total = parts.next()?.clone();
        parts.for_each(|newer| total.merge(newer));
        Some(total)
    }
}
