//! One machine's part: it takes partitions up to its quota, and gives up those beyond it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brisa_nats::{Connection, Server, token};
use brisa_runtime::{Checkpoints, Division, Master, MasterError, Partition, Registry, Settings};
use brisa_topology::Topology;
use futures_util::{FutureExt, Stream, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::exchange::Streams;
use crate::head::Lease;
use crate::membership::{Heartbeat, Members};
use crate::names::Names;
use crate::persist;
use crate::shelf::Shelf;

const BEAT_EVERY: Duration = Duration::from_millis(250);
/// A node listens for so many beats before it acts on what it has heard.
const BEATS_TO_LISTEN: u32 = 4;
/// A partition that no node says it holds is taken over once its head has stayed the same for this long.
const LEASE: Duration = Duration::from_secs(4);

/// A member of a cluster, before it has joined.
pub struct Node {
    id: u64,
    names: Names,
    server: Server,
    registry: Registry,
    topology: Topology,
    division: Division,
    settings: Settings,
}

/// What the cluster runs.
#[derive(PartialEq, Serialize, Deserialize)]
struct Charter {
    fingerprint: u32,
    /// What saved state lies by: the partitions' names, and the edges between them.
    layout: (Vec<String>, Vec<String>),
}

struct Holding {
    shelf: Arc<Shelf>,
    stop: watch::Sender<bool>,
}

/// A node that has joined.
struct Member {
    node: Arc<Node>,
    connection: Connection,
    /// Each partition's name, and its segment with the partitions of that.
    partitions: Vec<(String, usize, Range<usize>)>,
    members: Members,
    held: BTreeMap<usize, Holding>,
    running: JoinSet<(usize, Result<(), MasterError>)>,
    /// For each partition that seems to have no owner: the number of its head, and since when that has been seen.
    watched: HashMap<usize, (u64, Instant)>,
}

fn unreachable(error: impl ToString) -> MasterError {
    MasterError::Storage(error.to_string())
}

impl Node {
    /// It is refused if the topology cannot run on a cluster. Of `settings`, those about checkpoints' place are not used.
    pub fn new(
        name: &str,
        server: Server,
        registry: Registry,
        topology: Topology,
        settings: Settings,
    ) -> Result<Self, MasterError> {
        let division = registry.divide(&topology)?;
        Ok(Self {
            id: fastrand::u64(..),
            names: Names::new(name),
            server,
            registry,
            topology,
            division,
            settings,
        })
    }

    /// Runs until `stop` is set or a partition fails, and then hands its partitions over.
    pub async fn run(self, mut stop: watch::Receiver<bool>) -> Result<(), MasterError> {
        let (mut member, mut heartbeats) = tokio::select! {
            joined = self.join() => joined?,
            _ = stop.wait_for(|stop| *stop) => return Ok(()),
        };
        let outcome = member.serve(&mut heartbeats, stop).await;
        member.leave().await.and(outcome)
    }

    async fn join(self) -> Result<(Member, impl Stream<Item = bytes::Bytes> + Unpin), MasterError> {
        let connection = persist(|| self.server.connect()).await.map_err(unreachable)?;
        persist(|| self.names.ensure(&connection, &self.division.cuts))
            .await
            .map_err(unreachable)?;
        let mut heartbeats =
            connection.listen(&self.names.heartbeats()).await.map_err(unreachable)?;
        let mut partitions = Vec::new();
        for (index, segment) in self.division.segments.iter().enumerate() {
            let all = partitions.len()..partitions.len() + segment.partitions;
            let name = if index == 0 { "input".to_owned() } else { token(&segment.stages[0]) };
            partitions.extend((0..segment.partitions).map(|own| {
                (
                    if index == 0 { name.clone() } else { format!("{name}-{own}") },
                    index,
                    all.clone(),
                )
            }));
        }
        let (members, held, running, watched) = Default::default();
        let mut member = Member {
            node: Arc::new(self),
            connection,
            partitions,
            members,
            held,
            running,
            watched,
        };
        tokio::time::sleep(BEAT_EVERY * BEATS_TO_LISTEN).await;
        member.hear(&mut heartbeats);
        member.sign_charter().await?;
        Ok((member, heartbeats))
    }

    async fn run_partition(
        self: Arc<Self>,
        partition: Partition,
        shelf: Arc<Shelf>,
        mut stop: watch::Receiver<bool>,
    ) -> Result<(), MasterError> {
        let settings = Settings {
            checkpoints: Checkpoints::Storage(shelf.clone()),
            partition: Some(partition),
            ..self.settings.clone()
        };
        let load = move || {
            let mut master =
                Master::start_with(self.registry.clone(), settings).map_err(unreachable)?;
            master.load(self.topology.clone()).map(|()| master)
        };
        let master = tokio::task::spawn_blocking(load).await.map_err(unreachable)??;
        tokio::select! {
            () = master.ended() => {}
            _ = stop.wait_for(|stop| *stop) => {}
        }
        master.stop().await?;
        shelf.give_up().await.map_err(unreachable)
    }
}

impl Member {
    fn hear(&mut self, heartbeats: &mut (impl Stream<Item = bytes::Bytes> + Unpin)) {
        while let Some(Some(payload)) = heartbeats.next().now_or_never() {
            rmp_serde::from_slice(&payload)
                .into_iter()
                .for_each(|heartbeat| self.members.hear(heartbeat));
        }
    }

    /// Gives whether it could be sent.
    async fn beat(&mut self, is_staying: bool) -> bool {
        let held = is_staying.then(|| {
            self.held.iter().map(|(partition, holding)| (*partition, holding.shelf.epoch)).collect()
        });
        let heartbeat =
            Heartbeat { node: self.node.id, fingerprint: self.node.division.fingerprint, held };
        let payload = rmp_serde::to_vec_named(&heartbeat).expect("it is plain data");
        self.members.hear(heartbeat);
        self.connection.announce(&self.node.names.heartbeats(), payload.into()).await.is_ok()
    }

    fn charter(&self) -> Charter {
        let (division, names) =
            (&self.node.division, self.partitions.iter().map(|(name, ..)| name.clone()));
        let mut layout = (
            Vec::from_iter(names),
            Vec::from_iter(division.cuts.iter().map(|cut| cut.name.clone())),
        );
        layout.0.sort();
        layout.1.sort();
        Charter { fingerprint: division.fingerprint, layout }
    }

    async fn read_charter(&self) -> Result<(u64, Option<Charter>), MasterError> {
        let place = self.node.names.state();
        let subject = place.subject("topology");
        let kept = persist(|| self.connection.fetch_last(&place.stream, &subject))
            .await
            .map_err(unreachable)?;
        let charter = kept
            .as_ref()
            .map(|kept| rmp_serde::from_slice(&kept.payload))
            .transpose()
            .map_err(unreachable)?;
        Ok((kept.map_or(0, |kept| kept.sequence), charter))
    }

    /// The topology can change only while no node runs the old one, and only if its partitions stay.
    async fn sign_charter(&self) -> Result<(), MasterError> {
        let (own, place) = (self.charter(), self.node.names.state());
        let (subject, payload) = (
            place.subject("topology"),
            bytes::Bytes::from(rmp_serde::to_vec_named(&own).expect("it is plain data")),
        );
        loop {
            match self.read_charter().await? {
                (_, Some(charter)) if charter == own => return Ok(()),
                _ if self.members.has_stranger(own.fingerprint) => return Err(different_topology()),
                (_, Some(Charter { layout, .. })) if layout != own.layout => {
                    return Err(MasterError::Declined(format!(
                        "the state in stream `{}` is of the partitions {:?} and the edges {:?}, and this topology has {:?} and {:?}\n  help: undo that; or start over, under another file name",
                        place.stream, layout.0, layout.1, own.layout.0, own.layout.1
                    )));
                }
                (sequence, _) => {
                    _ = persist(|| self.connection.store(&subject, payload.clone(), Some(sequence)))
                        .await
                        .map_err(unreachable)?
                }
            }
        }
    }

    async fn serve(
        &mut self,
        heartbeats: &mut (impl Stream<Item = bytes::Bytes> + Unpin),
        stop: watch::Receiver<bool>,
    ) -> Result<(), MasterError> {
        let (mut listened, mut last) = (0, Instant::now());
        while !*stop.borrow() {
            self.hear(heartbeats);
            // After a pause or an outage, the others' silence may be only its own deafness.
            let is_awake = self.beat(true).await
                && std::mem::replace(&mut last, Instant::now()).elapsed()
                    < BEAT_EVERY * BEATS_TO_LISTEN;
            listened = if is_awake { listened + 1 } else { 0 };
            while let Some(ended) = self.running.try_join_next() {
                self.note_end(ended.map_err(unreachable)?)?;
            }
            if self.members.has_stranger(self.node.division.fingerprint) {
                if self.read_charter().await?.1 != Some(self.charter()) {
                    return Err(different_topology());
                }
            } else if listened > 1 {
                // Heartbeats must go on while the streams have no leader. A claim that is cut short only costs a lease.
                let _ = tokio::time::timeout(BEAT_EVERY * 2, self.balance()).await;
            } else {
                self.watched.clear();
            }
            tokio::time::sleep(BEAT_EVERY).await;
        }
        Ok(())
    }

    fn note_end(
        &mut self,
        (partition, outcome): (usize, Result<(), MasterError>),
    ) -> Result<(), MasterError> {
        let name = &self.partitions[partition].0;
        if self.held.remove(&partition).is_some_and(|holding| holding.shelf.is_fenced()) {
            tracing::warn!("partition {name} has been taken over by another node");
            return Ok(());
        }
        outcome.inspect(|()| tracing::info!(target: "cluster", "gave up partition {name}"))
    }

    async fn balance(&mut self) {
        for partition in 0..self.partitions.len() {
            let segment = self.partitions[partition].2.clone();
            let kept = self
                .held
                .range(segment.clone())
                .filter(|(_, holding)| !*holding.stop.borrow())
                .count();
            let (quota, newest) =
                (self.members.quota(self.node.id, segment), self.members.epoch_of(partition));
            match self.held.get(&partition) {
                Some(Holding { shelf, stop }) if newest > Some(shelf.epoch) => {
                    shelf.fence();
                    stop.send_replace(true);
                }
                Some(Holding { stop, .. }) if kept > quota => _ = stop.send_replace(true),
                None if kept < quota && newest.is_none() => self.claim(partition).await,
                _ => _ = self.watched.remove(&partition),
            }
        }
    }

    async fn claim(&mut self, partition: usize) {
        let (name, segment, all) = self.partitions[partition].clone();
        let Ok(lease) = Lease::read(&self.connection, &self.node.names, &name).await else {
            self.watched.remove(&partition);
            return;
        };
        let seen = self.watched.entry(partition).or_insert((lease.sequence, Instant::now()));
        if seen.0 != lease.sequence {
            *seen = (lease.sequence, Instant::now());
        }
        if lease.head.owner.is_some_and(|owner| owner != self.node.id && seen.1.elapsed() < LEASE) {
            return;
        }
        let Ok(Some(shelf)) = Shelf::take_over(lease, self.node.id).await else { return };
        tracing::info!(target: "cluster", "took partition {name}");
        let exchange = Streams {
            connection: self.connection.clone(),
            names: self.node.names.clone(),
            index: partition - all.start,
        };
        let (shelf, (stop, stopped)) = (Arc::new(shelf), watch::channel(false));
        let running = self.node.clone().run_partition(
            Partition { segment, exchange: Arc::new(exchange) },
            shelf.clone(),
            stopped,
        );
        self.running.spawn(running.map(move |outcome| (partition, outcome)));
        self.held.insert(partition, Holding { shelf, stop });
    }

    async fn leave(mut self) -> Result<(), MasterError> {
        self.held.values().for_each(|holding| _ = holding.stop.send_replace(true));
        self.beat(false).await;
        let mut outcome = Ok(());
        while let Some(ended) = self.running.join_next().await {
            outcome =
                outcome.and(ended.map_err(unreachable).and_then(|ended| self.note_end(ended)));
        }
        outcome
    }
}

fn different_topology() -> MasterError {
    MasterError::Declined("the cluster's other nodes run a different topology, or have other values for its variables\n  help: stop them all, and then start the new one".to_owned())
}
