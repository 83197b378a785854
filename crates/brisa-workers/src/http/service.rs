//! What outlasts a reload: the socket with its connections, the requests in hand, and the files.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use brisa_http::{Address, Listener};
use brisa_runtime::{Commit, Place, Time};
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::desk::Desk;
use super::endpoint::{Endpoint, Rules};
use super::journal::{Journal, Writer};
use super::keys::Keys;
use super::log::Log;

const MOST_CONNECTIONS: usize = 1000;
/// How long the last replies get to leave.
const LAST_REPLIES: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Service {
    pub desk: Arc<Desk>,
    /// Set once it is open, if the run has a state folder.
    files: OnceLock<Arc<Files>>,
    listening: Mutex<Option<Listening>>,
}

pub(super) struct Files {
    pub log: Log,
    keys: (Journal, Mutex<Writer>),
    /// The entry that the last checkpoint goes on from.
    committed: Mutex<u64>,
}

struct Listening {
    endpoint: Arc<Endpoint>,
    /// With the port that it got.
    address: Address,
    task: JoinHandle<Infallible>,
}

impl Service {
    pub fn of(place: &Place) -> Arc<Self> {
        place.lasting(Self::default)
    }

    /// Blocks until the log is open and synced. The run goes on from `entry`.
    pub fn open(&self, place: &Place, entry: u64) -> io::Result<Option<Arc<Files>>> {
        let Some(folder) = place.folder()? else { return Ok(None) };
        if self.files.get().is_none() {
            let journal = Journal { folder: folder.clone(), extension: "keys" };
            let (writer, keys) = (journal.writer(0)?, Keys::load(&journal)?);
            self.desk.with_keys(|own| *own = keys);
            let log = Log::open(folder, entry, self.desk.clone())?;
            let _ = self.files.set(Arc::new(Files {
                log,
                keys: (journal, writer.into()),
                committed: 0.into(),
            }));
        }
        self.desk.sync(self.desk.entries()).map_err(io::Error::other)?;
        Ok(self.files.get().cloned())
    }

    /// Connections stay unless the address changes. If a reload names one that cannot be had, the old one goes on.
    pub async fn listen(&self, mut rules: Rules) -> io::Result<()> {
        let earlier = self.listening.lock().take();
        let (listener, endpoint) = match earlier {
            None => (
                Listener::bind(rules.gate.address())?,
                Arc::new(Endpoint::new(self.desk.clone(), rules.into())),
            ),
            Some(same) if same.endpoint.rules.read().gate.address() == rules.gate.address() => {
                *same.endpoint.rules.write() = rules.into();
                *self.listening.lock() = Some(same);
                return Ok(());
            }
            Some(Listening { endpoint, address, task }) => {
                // The new address may be the same port on more interfaces.
                task.abort();
                let _ = task.await;
                let listener = Listener::bind(rules.gate.address()).or_else(|error| {
                    tracing::error!("{error}; going on at {address}");
                    rules.gate = endpoint.rules.read().gate.clone();
                    Listener::bind(address)
                })?;
                *endpoint.rules.write() = rules.into();
                (listener, endpoint)
            }
        };
        let address = listener.address();
        tracing::info!(target: "listening", "taking records at http://{address}/");
        let task = tokio::spawn(listener.serve(endpoint.clone(), MOST_CONNECTIONS));
        *self.listening.lock() = Some(Listening { endpoint, address, task });
        Ok(())
    }

    /// For a checkpoint that goes on from `entry`.
    pub fn checkpoint(&self, place: &Place, entry: u64, commit: &mut Commit) {
        place.answers().inspect(|answers| self.desk.answer(answers, u64::MAX));
        let (desk, entries) = (self.desk.clone(), self.desk.entries());
        let Some(files) = self.files.get().cloned() else {
            return commit.after(move || desk.made_durable(entries));
        };
        let (unsaved, oldest) = desk.with_keys(|keys| {
            keys.make_room(Time::now());
            (keys.take_unsaved(), keys.first)
        });
        let own = files.clone();
        commit.before(move || {
            desk.sync(entries).map_err(io::Error::other)?;
            own.keys.1.lock().append(&Vec::from_iter(unsaved.iter().map(|seen| seen.to_save())))
        });
        // The checkpoint before this one is kept too, and needs its part of the log.
        commit.after(move || {
            files.log.journal.release(std::mem::replace(&mut files.committed.lock(), entry));
            files.keys.0.release(oldest);
        });
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.desk.fail("the run has ended".to_owned());
        let (Some(listening), began) = (self.listening.get_mut(), Instant::now()) else { return };
        while !listening.endpoint.is_idle() && began.elapsed() < LAST_REPLIES {
            std::thread::sleep(Duration::from_millis(1));
        }
        listening.task.abort();
    }
}
