//! The record of which topology a cluster runs.

use brisa_nats::Connection;
use brisa_runtime::{Division, MasterError};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::names::Place;
use crate::{persist, unreachable};

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Charter {
    fingerprint: u32,
    /// Saved state lies by these two, which are sorted.
    partitions: Vec<String>,
    edges: Vec<String>,
}

fn different_topology() -> MasterError {
    let reason = "the cluster's other nodes run a different topology, or have other values for its variables";
    MasterError::Declined(format!("{reason}\n  help: stop them all, and then start the new one"))
}

impl Charter {
    pub fn new(division: &Division, mut partitions: Vec<String>) -> Self {
        let mut edges = Vec::from_iter(division.cuts.iter().map(|cut| cut.name.clone()));
        partitions.sort();
        edges.sort();
        Self { fingerprint: division.fingerprint, partitions, edges }
    }

    async fn read(
        connection: &Connection,
        place: &Place,
    ) -> Result<(u64, Option<Self>), MasterError> {
        let subject = place.subject("topology");
        let kept = persist(|| connection.fetch_last(&place.stream, &subject))
            .await
            .map_err(unreachable)?;
        let charter = kept
            .as_ref()
            .map(|kept| rmp_serde::from_slice(&kept.payload))
            .transpose()
            .map_err(unreachable)?;
        Ok((kept.map_or(0, |kept| kept.sequence), charter))
    }

    /// Whether the cluster has another.
    pub async fn has_rival(
        &self,
        connection: &Connection,
        place: &Place,
    ) -> Result<bool, MasterError> {
        Ok(Self::read(connection, place).await?.1.is_some_and(|charter| charter != *self))
    }

    /// Fails unless it is still the cluster's.
    pub async fn confirm(&self, connection: &Connection, place: &Place) -> Result<(), MasterError> {
        (Self::read(connection, place).await?.1.as_ref() == Some(self))
            .then_some(())
            .ok_or_else(different_topology)
    }

    /// Makes it the cluster's. That can change only while no node runs another, and only if the partitions stay.
    pub async fn sign(
        &self,
        connection: &Connection,
        place: &Place,
        has_stranger: bool,
    ) -> Result<(), MasterError> {
        let (subject, payload) = (
            place.subject("topology"),
            Bytes::from(rmp_serde::to_vec_named(self).expect("it is plain data")),
        );
        loop {
            match Self::read(connection, place).await? {
                (_, Some(charter)) if charter == *self => return Ok(()),
                _ if has_stranger => return Err(different_topology()),
                (_, Some(Self { partitions, edges, .. }))
                    if (&partitions, &edges) != (&self.partitions, &self.edges) =>
                {
                    return Err(MasterError::Declined(format!(
                        "the state in stream `{}` is of the partitions {partitions:?} and the edges {edges:?}, and this topology has {:?} and {:?}\n  help: undo that; or start over, under another file name",
                        place.stream, self.partitions, self.edges
                    )));
                }
                (sequence, _) => {
                    _ = persist(|| connection.store(&subject, payload.clone(), Some(sequence)))
                        .await
                        .map_err(unreachable)?
                }
            }
        }
    }
}
