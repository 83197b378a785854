//! The window over a key's last few records.

use std::ops::Range;

use brisa_runtime::Time;
use brisa_state::{Merge, Slider};
use serde::{Deserialize, Serialize};

use crate::aggregate::Summary;

/// One key's. Each record is a step.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Recent(Slider<Stretch>);

#[derive(Clone, Serialize, Deserialize)]
struct Stretch {
    earliest: Time,
    latest: Time,
    summary: Summary,
}

impl Merge for Stretch {
    fn merge(&mut self, other: &Self) {
        (self.earliest, self.latest) =
            (self.earliest.min(other.earliest), self.latest.max(other.latest));
        self.summary.merge(&other.summary);
    }
}

impl Recent {
    /// Gives the earliest and latest time of the last `count`, and their summary.
    pub fn add(&mut self, count: i64, time: Time, sample: &Summary) -> (Range<Time>, Summary) {
        let step = self.0.newest().map_or(0, |newest| newest + 1);
        self.0.drop_before(step - count + 1);
        self.0.push(step, Stretch { earliest: time, latest: time, summary: sample.clone() });
        self.total().expect("it holds this record")
    }

    pub fn total(&self) -> Option<(Range<Time>, Summary)> {
        self.0.total().map(|total| (total.earliest..total.latest, total.summary))
    }
}
