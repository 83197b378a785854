//! Which nodes are there, what they hold, and how much each should.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// A node that has not been heard for this long counts as gone.
const SILENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Heartbeat {
    pub node: u64,
    /// What people know it by.
    pub label: String,
    pub fingerprint: u32,
    /// The partitions that it runs, each with its epoch. `None` once it is leaving.
    pub held: Option<Vec<(usize, u64)>>,
}

#[derive(Default)]
pub(crate) struct Members(BTreeMap<u64, (Heartbeat, Instant)>);

impl Members {
    pub fn hear(&mut self, heartbeat: Heartbeat) {
        self.0.insert(heartbeat.node, (heartbeat, Instant::now()));
        self.0.retain(|_, (heartbeat, at)| heartbeat.held.is_some() && at.elapsed() < SILENCE);
    }

    pub fn has_stranger(&self, fingerprint: u32) -> bool {
        self.0.values().any(|(heartbeat, _)| heartbeat.fingerprint != fingerprint)
    }

    /// The newest epoch in which a node holds it, and that node's label.
    pub fn owner_of(&self, partition: usize) -> Option<(u64, &str)> {
        let owners = self.0.values().filter_map(|(heartbeat, _)| {
            let (_, epoch) = heartbeat.held.as_ref()?.iter().find(|(own, _)| *own == partition)?;
            Some((*epoch, &*heartbeat.label))
        });
        owners.max()
    }

    /// How many a node should hold of a segment's partitions, which are `partitions` among all. They are dealt round, so
    /// each segment is spread evenly, and so is the whole.
    pub fn quota(&self, node: u64, partitions: std::ops::Range<usize>) -> usize {
        let rank = self.0.keys().position(|own| *own == node);
        partitions.filter(|partition| Some(partition % self.0.len().max(1)) == rank).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quotas_add_up_and_are_even() {
        let mut members = Members::default();
        [7, 3, 9].into_iter().for_each(|node| {
            members.hear(Heartbeat {
                node,
                label: String::new(),
                fingerprint: 0,
                held: Some(Vec::new()),
            })
        });
        let quotas = |members: &Members| {
            [3, 7, 9].map(|node| [0..1, 1..5].map(|segment| members.quota(node, segment)))
        };
        assert_eq!(quotas(&members), [[1, 1], [0, 2], [0, 1]]);
        members.hear(Heartbeat { node: 7, label: String::new(), fingerprint: 0, held: None });
        assert_eq!(quotas(&members), [[1, 2], [0, 0], [0, 2]]);
    }
}
