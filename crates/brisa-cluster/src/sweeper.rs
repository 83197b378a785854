//! Deletes the messages that a checkpoint has left behind.
//!
//! It deletes them one by one. A purge would be quicker, but a server of 2.9.17 or before that restarts in a cluster replays
//! any purge as one of the whole stream.

use std::collections::BTreeSet;
use std::time::Duration;

use brisa_nats::{Bookmark, Connection, Error, Reader};
use futures_util::{StreamExt, stream};
use tokio::sync::watch;

const SWEEP_EVERY: Duration = Duration::from_secs(1);
const MOST_IN_FLIGHT: usize = 64;
/// The code by which JetStream says that it is not available just now.
const NO_LEADER: u32 = 10008;

/// By their numbers in the stream.
#[derive(Clone, Default)]
struct Needed {
    from: u64,
    earlier: BTreeSet<u64>,
}

/// It works in the background, until it is dropped.
pub(crate) struct Sweeper(watch::Sender<Needed>);

impl Sweeper {
    pub fn start(connection: &Connection, stream: &str, subject: &str) -> Self {
        let (sender, needed) = watch::channel(Needed::default());
        let reader = Reader::new(connection.clone(), stream, Bookmark::default());
        let listing = reader.of_subject(subject).without_bodies();
        tokio::spawn(sweep(connection.clone(), stream.to_owned(), listing, needed));
        Self(sender)
    }

    /// Of the subject's messages before the one numbered `from`, only `earlier` will ever be needed again.
    pub fn keep(&self, from: u64, earlier: impl IntoIterator<Item = u64>) {
        self.0.send_replace(Needed { from, earlier: earlier.into_iter().collect() });
    }
}

/// The listing finds what a crashed owner has left, too. Whatever fails is tried in the next round.
async fn sweep(
    connection: Connection,
    stream: String,
    mut listing: Reader,
    mut news: watch::Receiver<Needed>,
) {
    let mut stored = BTreeSet::new();
    while news.changed().await.is_ok() {
        let Needed { from, earlier } = news.borrow_and_update().clone();
        let list = async {
            while listing.bookmark().sequence < from && listing.wait().await.is_ok() {
                while listing.take().is_some() {
                    stored.insert(listing.bookmark().sequence);
                }
            }
        };
        let _ = tokio::time::timeout(SWEEP_EVERY * 10, list).await;
        let delete = async |sequence| (sequence, connection.delete(&stream, sequence).await);
        let unneeded = stored.range(..from).filter(|sequence| !earlier.contains(sequence));
        let mut deletions = stream::iter(Vec::from_iter(unneeded.copied()))
            .map(delete)
            .buffer_unordered(MOST_IN_FLIGHT);
        while let Some((sequence, outcome)) = deletions.next().await {
            match outcome {
                Err(Error::Unavailable(_) | Error::Refused(NO_LEADER, _)) => break,
                _ => _ = stored.remove(&sequence),
            }
        }
        tokio::time::sleep(SWEEP_EVERY).await;
    }
}
