//! A partition's checkpoints, in the cluster's stream.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fmt, io};

use brisa_runtime::{Storage, Stored};
use bytes::Bytes;
use tokio::sync::Mutex;

use crate::head::{Head, Lease};
use crate::persist;
use crate::sweeper::Sweeper;

/// The server gives a message back in base 64, which must fit its usual limit of 1 MiB too.
const CHUNK_BYTES: usize = 512 << 10;

/// A sync counts only if nobody has taken the partition over. After one that does not, none does.
pub struct Shelf {
    name: String,
    /// The number of the head by which it was taken over. A later owner's is greater.
    pub(crate) epoch: u64,
    is_fenced: AtomicBool,
    held: Mutex<Held>,
    sweeper: Sweeper,
}

struct Held {
    lease: Lease,
    /// As the next sync will have them.
    files: BTreeMap<String, Vec<u64>>,
}

fn failure(error: impl fmt::Display) -> io::Error {
    io::Error::other(error.to_string())
}

impl Shelf {
    /// Takes the partition over, which fences its last owner. `None` if its head has changed since it was read.
    pub async fn take_over(mut lease: Lease, node: u64) -> io::Result<Option<Self>> {
        let mut head = lease.head.clone();
        head.owner = Some(node);
        if !lease.replace(head).await? {
            return Ok(None);
        }
        Ok(Some(Self {
            name: format!("stream {}, partition {}", lease.place.stream, lease.partition),
            epoch: lease.sequence,
            is_fenced: AtomicBool::new(false),
            sweeper: Sweeper::start(
                &lease.connection,
                &lease.place.stream,
                &lease.place.subject(format_args!("*.{}", lease.partition)),
            ),
            held: Mutex::new(Held { files: lease.head.files.clone(), lease }),
        }))
    }

    pub(crate) fn is_fenced(&self) -> bool {
        self.is_fenced.load(Relaxed)
    }

    /// For when another node says that it has taken over.
    pub(crate) fn fence(&self) {
        self.is_fenced.store(true, Relaxed);
    }

    /// Lets another node take it at once.
    pub(crate) async fn give_up(&self) -> io::Result<()> {
        let lease = &mut self.held.lock().await.lease;
        let mut head = lease.head.clone();
        head.owner = None;
        lease.replace(head).await.map(drop)
    }

    async fn commit(&self) -> io::Result<()> {
        let held = &mut *self.held.lock().await;
        let mut head: Head = held.lease.head.clone();
        head.files.clone_from(&held.files);
        if self.is_fenced() || !held.lease.replace(head).await? {
            self.fence();
            return Err(io::Error::other("another node has taken the partition over"));
        }
        self.sweeper.keep(held.lease.sequence, held.files.values().flatten().copied());
        Ok(())
    }
}

impl Storage for Shelf {
    fn list(&self) -> Stored<'_, Vec<String>> {
        Box::pin(async { Ok(self.held.lock().await.files.keys().cloned().collect()) })
    }

    fn read(&self, name: String) -> Stored<'_, Bytes> {
        Box::pin(async move {
            let (held, mut file) = (self.held.lock().await, Vec::new());
            let Lease { connection, place, .. } = &held.lease;
            for &sequence in held.files.get(&name).ok_or(io::ErrorKind::NotFound)? {
                let chunk =
                    persist(|| connection.fetch(&place.stream, sequence)).await.map_err(failure)?;
                file.extend(chunk.ok_or(io::ErrorKind::NotFound)?.payload);
            }
            Ok(file.into())
        })
    }

    fn create(&self, name: String, parts: Vec<Bytes>) -> Stored<'_> {
        Box::pin(async move {
            let (held, mut file) = (&mut *self.held.lock().await, Bytes::from(parts.concat()));
            if held.files.contains_key(&name) {
                return Err(io::ErrorKind::AlreadyExists.into());
            }
            let subject = held.lease.place.subject(format_args!("file.{}", held.lease.partition));
            let mut sequences = Vec::new();
            while !file.is_empty() {
                let chunk = file.split_to(file.len().min(CHUNK_BYTES));
                sequences.extend(
                    persist(|| held.lease.connection.store(&subject, chunk.clone(), None))
                        .await
                        .map_err(failure)?,
                );
            }
            held.files.insert(name, sequences);
            Ok(())
        })
    }

    fn sync(&self, _: String) -> Stored<'_> {
        Box::pin(self.commit())
    }

    fn remove(&self, name: String) -> Stored<'_> {
        Box::pin(async move {
            self.held
                .lock()
                .await
                .files
                .remove(&name)
                .map(drop)
                .ok_or(io::ErrorKind::NotFound.into())
        })
    }
}

impl fmt::Display for Shelf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
