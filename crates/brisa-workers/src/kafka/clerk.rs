//! Asks the brokers where a topic's partitions end, and tells them the group's offsets. Those calls block, so they
//! have a thread, and a client whose connections no fetch holds up.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use brisa_runtime::{Error, Result};
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::client::Troubles;

const TIMEOUT: Duration = Duration::from_secs(5);
/// How long a stop waits for the last commit.
const FAREWELL: Duration = Duration::from_secs(2);

/// How far one partition has been read.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    pub next: i64,
    /// The greatest timestamp so far, which tells where to go on if the offsets start over.
    pub millis: i64,
}

/// How the consumer stands to the bookmarks.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Footing {
    /// It reads on from them.
    Assigned,
    /// It has yet to be put there.
    Unassigned,
    /// A broker has said that one of them is not in its partition.
    OutOfRange,
}

/// Each list has an offset for each partition.
pub(super) struct Survey {
    pub ends: Vec<i64>,
    /// Where to read from, unless the consumer is assigned.
    pub starts: Option<Vec<i64>>,
}

struct Request {
    bookmarks: Vec<Bookmark>,
    footing: Footing,
    reply: oneshot::Sender<Result<Survey>>,
}

pub(super) struct Clerk {
    requests: Option<mpsc::Sender<Request>>,
    checkpointed: Arc<Mutex<Vec<Bookmark>>>,
    /// It is closed when the thread has let its client go.
    finished: Mutex<mpsc::Receiver<()>>,
}

impl Clerk {
    pub fn start(config: &ClientConfig, topic: &str) -> Result<Self> {
        let (troubles, checkpointed) = (Troubles::default(), Arc::<Mutex<_>>::default());
        let desk = Desk {
            client: troubles.client(config)?,
            topic: topic.to_owned(),
            troubles,
            checkpointed: checkpointed.clone(),
            committed: Vec::new(),
        };
        let ((requests, queue), (finishing, finished)) = (mpsc::channel(), mpsc::channel());
        std::thread::Builder::new().name("brisa-kafka".into()).spawn(move || {
            desk.serve(queue);
            drop(finishing);
        })?;
        Ok(Self { requests: Some(requests), checkpointed, finished: finished.into() })
    }

    pub fn survey(
        &self,
        bookmarks: &[Bookmark],
        footing: Footing,
    ) -> oneshot::Receiver<Result<Survey>> {
        let (reply, answer) = oneshot::channel();
        let request = Request { bookmarks: bookmarks.to_vec(), footing, reply };
        self.requests.as_ref().inspect(|requests| _ = requests.send(request));
        answer
    }

    /// They go to the group with the next survey, or at the end.
    pub fn commit(&self, bookmarks: Vec<Bookmark>) {
        *self.checkpointed.lock() = bookmarks;
    }
}

impl Drop for Clerk {
    fn drop(&mut self) {
        self.requests = None;
        let _ = self.finished.get_mut().recv_timeout(FAREWELL);
    }
}

/// A list of the partitions from 0 on, with these offsets.
pub(super) fn list(
    topic: &str,
    offsets: impl IntoIterator<Item = Offset>,
) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    (0..)
        .zip(offsets)
        .try_for_each(|(index, offset)| list.add_partition_offset(topic, index, offset))?;
    Ok(list)
}

struct Desk {
    client: BaseConsumer<Troubles>,
    topic: String,
    troubles: Troubles,
    checkpointed: Arc<Mutex<Vec<Bookmark>>>,
    committed: Vec<Bookmark>,
}

impl Desk {
    fn serve(mut self, queue: mpsc::Receiver<Request>) {
        for Request { bookmarks, footing, reply } in queue {
            let survey = self.survey(&bookmarks, footing);
            // Logs end a poll only when its time is up.
            while self.client.poll(Duration::from_millis(1)).is_some() {}
            if survey.is_ok() {
                self.troubles.all_is_well();
                self.commit();
            }
            let _ = reply.send(survey.map_err(|error| self.explain(&error)));
        }
        // Closing the client waits for it.
        self.commit();
    }

    fn explain(&self, error: &KafkaError) -> Error {
        let topic = &self.topic;
        match error.rdkafka_error_code() {
            Some(Code::UnknownTopicOrPartition) => {
                Error::retry(format_args!("there is no topic `{topic}` yet"))
            }
            Some(code) => {
                self.troubles.explain(format_args!("cannot read topic `{topic}`: {code}"))
            }
            None => Error::fatal(error),
        }
    }

    fn commit(&mut self) {
        let latest = self.checkpointed.lock().clone();
        if self.troubles.commit_has_failed() || latest != self.committed {
            let offsets = list(&self.topic, latest.iter().map(|read| Offset::Offset(read.next)));
            if offsets.and_then(|offsets| self.client.commit(&offsets, CommitMode::Async)).is_ok() {
                self.committed = latest;
            }
        }
    }

    fn survey(&self, bookmarks: &[Bookmark], footing: Footing) -> KafkaResult<Survey> {
        let ends = self.look_up(vec![Offset::End; self.count_partitions()?])?;
        if footing == Footing::Assigned {
            return Ok(Survey { ends, starts: None });
        }
        let mut starts = self.look_up(vec![Offset::Beginning; ends.len()])?;
        for (index, (read, &end)) in bookmarks.iter().zip(&ends).enumerate() {
            // The end alone is no proof, since Tansu understates it.
            starts[index] = if footing == Footing::OutOfRange && read.next > end {
                let newer = self.look_up(vec![Offset::Offset(read.millis + 1); index + 1])?[index];
                if newer < 0 { end } else { newer }
            } else {
                read.next.max(starts[index])
            };
        }
        Ok(Survey { ends, starts: Some(starts) })
    }

    fn count_partitions(&self) -> KafkaResult<usize> {
        let metadata = self.client.fetch_metadata(Some(&self.topic), TIMEOUT)?;
        let topic = metadata.topics().first();
        let count = topic.map_or(0, |topic| topic.partitions().len());
        match topic.and_then(|topic| topic.error()) {
            Some(code) => Err(KafkaError::MetadataFetch(code.into())),
            None if count == 0 => Err(KafkaError::MetadataFetch(Code::UnknownTopicOrPartition)),
            None => Ok(count),
        }
    }

    /// For each partition, its beginning, its end, or the first offset from a timestamp on, which is negative if
    /// there is none.
    fn look_up(&self, places: Vec<Offset>) -> KafkaResult<Vec<i64>> {
        let found = self.client.offsets_for_times(list(&self.topic, places)?, TIMEOUT)?;
        let partitions = found.elements();
        partitions
            .iter()
            .map(|one| one.error().map(|()| one.offset().to_raw().unwrap_or(-1)))
            .collect()
    }
}
