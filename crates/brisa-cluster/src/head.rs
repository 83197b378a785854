//! A partition's head, which is its lease and its fence.

use std::collections::BTreeMap;
use std::io;

use brisa_nats::{Connection, Error};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::names::{Names, Place};
use crate::persist;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    /// A node's id. `None` if it has been given up.
    pub owner: Option<u64>,
    /// Makes each writing of it differ from any other.
    nonce: u64,
    /// For each file, the numbers of the messages that hold it.
    pub files: BTreeMap<String, Vec<u64>>,
}

/// A partition's head as it was last read or written.
pub struct Lease {
    pub(crate) connection: Connection,
    pub(crate) place: Place,
    pub(crate) partition: String,
    /// 0 if there has been none.
    pub(crate) sequence: u64,
    pub(crate) head: Head,
}

impl Lease {
    /// Reads it, which takes nothing over.
    pub async fn read(
        connection: &Connection,
        names: &Names,
        partition: &str,
    ) -> Result<Self, Error> {
        let (place, partition) = (names.state(), partition.to_owned());
        let kept = connection
            .fetch_last(&place.stream, &place.subject(format_args!("head.{partition}")))
            .await?;
        let unreadable = |error| {
            Error::Misconfigured(format!(
                "the head of partition {partition} in stream `{}` does not read: {error}",
                place.stream
            ))
        };
        let head = kept
            .as_ref()
            .map(|kept| rmp_serde::from_slice(&kept.payload))
            .transpose()
            .map_err(unreadable)?;
        let sequence = kept.map_or(0, |kept| kept.sequence);
        Ok(Self {
            connection: connection.clone(),
            place,
            partition,
            sequence,
            head: head.unwrap_or_default(),
        })
    }

    /// Replaces the head, unless someone else has since it was read. Gives whether it did.
    pub(crate) async fn replace(&mut self, head: Head) -> io::Result<bool> {
        let head = Head { nonce: fastrand::u64(..), ..head };
        let payload = Bytes::from(rmp_serde::to_vec_named(&head).map_err(io::Error::other)?);
        let (connection, stream) = (&self.connection, &self.place.stream);
        let subject = &self.place.subject(format_args!("head.{}", self.partition));
        let attempt = || async {
            match connection.store(subject, payload.clone(), Some(self.sequence)).await? {
                // An earlier try may have been stored, and only its ack lost.
                None => Ok(connection
                    .fetch_last(stream, subject)
                    .await?
                    .filter(|last| last.payload == payload)
                    .map(|last| last.sequence)),
                stored => Ok(stored),
            }
        };
        let Some(sequence) =
            persist(attempt).await.map_err(|error| io::Error::other(error.to_string()))?
        else {
            return Ok(false);
        };
        (self.sequence, self.head) = (sequence, head);
        Ok(true)
    }
}
