//! What a later stage has emitted for a generator's items.

use std::sync::Arc;

use futures_util::future::join_all;
use tokio::sync::{oneshot, watch};

use super::Place;
use crate::flow::Message;
use crate::tasks::Slot;

/// The output of the stage that [answers](crate::Declaration::answered_by) a generator's items. Those are known by
/// their [numbers](crate::Emitter::next_number), and must be emitted with [`emit_at`](crate::Emitter::emit_at).
pub struct Answers {
    /// The workers of each stage on the way, each stage after those that feed it.
    path: Vec<Vec<Arc<Slot>>>,
    /// How many items the generator has sent. `None` once its run is over.
    pub(crate) sent: watch::Sender<Option<u64>>,
}

impl Place {
    /// For a generator that has declared a stage to answer it.
    pub fn answers(&self) -> Option<Arc<Answers>> {
        self.common.answers.get().cloned()
    }

    /// Whether this run is only there to replay a log under the topology that first ran it. A generator that is
    /// answered takes no new input then.
    pub fn run_only_replays(&self) -> bool {
        self.whole.catch_up.is_some()
    }
}

impl Answers {
    pub(crate) fn new(path: Vec<Vec<Arc<Slot>>>) -> Self {
        let answers = Self { path, sent: watch::Sender::new(Some(0)) };
        answers.last().place.common.watchers.keep_answers();
        answers
    }

    fn last(&self) -> &Slot {
        &self.path.last().expect("it ends with the stage that answers")[0]
    }

    /// Waits until more than `count` items have been answered, and gives how many have. `None` means that no more
    /// will be. While a checkpoint is being taken, all have been.
    pub async fn beyond(&self, count: u64) -> Option<u64> {
        let mut sent = self.sent.subscribe();
        let sent = (*sent.wait_for(|sent| sent.is_none_or(|sent| sent > count)).await.ok()?)?;
        for stage in &self.path {
            let probes = stage.iter().map(|slot| {
                let (done, passed) = oneshot::channel();
                slot.inbox.send(Message::Probe(done));
                passed
            });
            join_all(probes).await.into_iter().collect::<Result<(), _>>().ok()?;
        }
        // A stage drops the records that it has failed the run over.
        (!self.last().board.status().is_broken()).then_some(sent)
    }

    /// Takes the JSON of what was emitted for the first `count` items, in order, each with its item's number.
    pub fn take(&self, count: u64) -> Vec<(u64, Vec<u8>)> {
        self.last().place.common.watchers.take_answers(count)
    }
}
