//! What a console looks at: one run, or the partitions that a cluster's node has just now.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use brisa_http::Refusal;
use brisa_runtime::{Monitor, Placement};
use hyper::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::history::{EVERY, History};

/// A run by itself is one partition with no name.
pub(crate) struct Subjects {
    placements: watch::Receiver<Vec<Placement>>,
    histories: Mutex<HashMap<String, Arc<History>>>,
}

pub(crate) struct Subject {
    pub partition: String,
    pub monitor: Monitor,
}

impl Subjects {
    pub fn new(placements: watch::Receiver<Vec<Placement>>) -> Self {
        Self { placements, histories: Mutex::default() }
    }

    pub async fn follow(&self) -> Infallible {
        loop {
            let here = self.here();
            self.histories
                .lock()
                .retain(|name, _| here.iter().any(|subject| subject.partition == *name));
            here.iter().for_each(|subject| self.history(subject).add(subject.monitor.snapshot()));
            tokio::time::sleep(EVERY).await;
        }
    }

    pub fn history(&self, subject: &Subject) -> Arc<History> {
        self.histories.lock().entry(subject.partition.clone()).or_default().clone()
    }

    pub fn here(&self) -> Vec<Subject> {
        let own = |placement: &Placement| {
            Some(Subject {
                partition: placement.partition.clone(),
                monitor: placement.monitor.clone()?,
            })
        };
        self.placements.borrow().iter().filter_map(own).collect()
    }

    /// Without a name, the first.
    pub fn named(&self, partition: Option<String>) -> Result<Subject, Refusal> {
        let found = self
            .here()
            .into_iter()
            .find(|subject| partition.as_ref().is_none_or(|name| subject.partition == *name));
        found.ok_or_else(|| {
            Refusal::busy(
                "this node does not have that partition just now; /api/cluster tells which does",
            )
        })
    }

    /// The named partition, or else all here that have the stage. There is at least one.
    pub fn with_stage(
        &self,
        partition: Option<String>,
        stage: &str,
    ) -> Result<Vec<Subject>, Refusal> {
        let mut here = self.here();
        if partition.is_some() || here.iter().any(|subject| subject.partition.is_empty()) {
            return Ok(vec![self.named(partition)?]);
        }
        here.retain(|subject| subject.monitor.has_stage(stage));
        let absent = || {
            Refusal::new(
                StatusCode::NOT_FOUND,
                format_args!("no partition of this node has a stage `{stage}`{}", self.elsewhere()),
            )
        };
        if here.is_empty() { Err(absent()) } else { Ok(here) }
    }

    /// Ends a message that something is not here.
    pub fn elsewhere(&self) -> &'static str {
        match self.placements.borrow().iter().all(|placement| placement.monitor.is_some()) {
            true => "",
            false => "; another node may have it, and /api/cluster lists them",
        }
    }

    /// Empty unless it is a cluster.
    pub fn describe(&self) -> Value {
        let all = self.placements.borrow();
        let named = all.iter().filter(|placement| !placement.partition.is_empty());
        named.map(|own| json!({ "partition": own.partition, "node": own.node, "is_here": own.monitor.is_some() })).collect()
    }
}
