//! Samples of a stage's items.

use tokio::sync::mpsc;

use super::Monitor;
use crate::embed::MasterError;

/// Gets the items that a stage emits, or a sink takes, while it has room. The stage never waits for it.
pub struct Tap {
    monitor: Monitor,
    stage: String,
    sender: mpsc::Sender<Vec<u8>>,
    items: mpsc::Receiver<Vec<u8>>,
}

impl Monitor {
    /// A tap with room for so many items.
    pub fn tap(&self, stage: &str, room: usize) -> Result<Tap, MasterError> {
        let (sender, items) = mpsc::channel(room.max(1));
        let mut tap = Tap { monitor: self.clone(), stage: stage.to_owned(), sender, items };
        tap.attach().map(|()| tap)
    }
}

impl Tap {
    fn attach(&mut self) -> Result<(), MasterError> {
        self.monitor.0.mark_unchanged();
        let stage = self.monitor.stage(&self.stage)?;
        stage.workers[0].slot.place.common.watchers.add_tap(self.sender.clone());
        Ok(())
    }

    /// Waits for items, and takes the JSON of all that it holds. `None` means that the stage is gone.
    pub async fn take(&mut self) -> Option<Vec<Vec<u8>>> {
        let mut taken = Vec::new();
        loop {
            tokio::select! {
                biased;
                _ = self.items.recv_many(&mut taken, self.sender.max_capacity()) => return Some(taken),
                reloaded = self.monitor.0.changed() => reloaded.ok().and_then(|()| self.attach().ok())?,
            }
        }
    }
}
