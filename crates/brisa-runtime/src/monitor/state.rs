//! Live state as JSON. A worker is asked between two of its turns.

use std::sync::Arc;

use brisa_record::OwnedValue;

use super::Monitor;
use crate::api::Time;
use crate::checkpoint::guarded;
use crate::embed::MasterError;
use crate::machine::{Locate, Showing};
use crate::state::Hashing;
use crate::tree::{Stage, Unit};

/// Some of a stage's keys, in no order that means anything.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KeyPage {
    /// Where each worker has one state for itself, their indexes.
    pub keys: Vec<OwnedValue>,
    /// The cursor for the next page, which holds until a reload.
    pub next: Option<u64>,
}

impl Monitor {
    /// The state of the key with this text, as [`Worker::show`](crate::Worker::show) has it, if the key is live.
    pub async fn state(&self, stage: &str, key: &str) -> Result<Option<OwnedValue>, MasterError> {
        let (stage, locate) = self.keeping_state(stage)?;
        let hashes = guarded(|| Ok(locate(key, &stage.hashing))).map_err(MasterError::Declined)?;
        let owners = hashes.into_iter().map(|hash| Hashing::owner(hash, stage.workers.len()));
        let by_index = key.parse().ok().filter(|_| stage.layout.key.is_empty());
        for unit in owners.chain(by_index).filter_map(|index| stage.workers.get(index)) {
            let watermark = unit
                .slot
                .meter
                .watermark
                .lock()
                .unwrap_or(Time::MIN)
                .max(unit.slot.first_watermark);
            let state =
                look(unit, |keeper| keeper.state(key, &stage.layout.view(watermark))).await?;
            if state.is_some() {
                return Ok(state);
            }
        }
        Ok(None)
    }

    /// About `count` keys of one worker, from a cursor on. The first cursor is 0. A page may be empty and not the last.
    pub async fn keys(
        &self,
        stage: &str,
        cursor: u64,
        count: usize,
    ) -> Result<KeyPage, MasterError> {
        let ((stage, _), index) = (self.keeping_state(stage)?, cursor >> 32);
        let Some(unit) = stage.workers.get(index as usize) else {
            return Ok(KeyPage { keys: Vec::new(), next: None });
        };
        let (keys, rest) = look(unit, |keeper| keeper.keys(cursor as u32, count)).await?;
        let next_worker = (index + 1 < stage.workers.len() as u64).then_some((index + 1) << 32);
        Ok(KeyPage { keys, next: rest.map(|hash| index << 32 | u64::from(hash)).or(next_worker) })
    }

    fn keeping_state(&self, name: &str) -> Result<(Arc<Stage>, Locate), MasterError> {
        let stage = self.stage(name)?;
        let locate = stage
            .locate
            .ok_or_else(|| MasterError::Misuse(format!("stage `{name}` keeps no state")))?;
        Ok((stage, locate))
    }
}

async fn look<T>(unit: &Unit, at: impl FnOnce(&dyn Showing) -> T) -> Result<T, MasterError> {
    let task = unit.worker().expect("only a worker keeps state");
    let machine = task.machine().await;
    guarded(|| Ok(at(machine.showing().expect("it is no combiner")))).map_err(MasterError::Declined)
}
