//! One machine's part: it takes partitions up to its quota, and gives up those beyond it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use brisa_nats::{Connection, Server, token};
use brisa_runtime::{
    Checkpoints, Division, Master, MasterError, Monitor, Partition, Placement, Registry, Settings,
};
use brisa_topology::Topology;
use futures_util::{FutureExt, Stream, StreamExt};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::charter::Charter;
use crate::exchange::Streams;
use crate::head::Lease;
use crate::membership::{Heartbeat, Members};
use crate::names::Names;
use crate::shelf::Shelf;
use crate::{persist, unreachable};

const BEAT_EVERY: Duration = Duration::from_millis(250);
/// A node listens for so many beats before it acts on what it has heard.
const BEATS_TO_LISTEN: u32 = 4;
/// A partition that no node says it holds is taken over once its head has stayed the same for this long.
const LEASE: Duration = Duration::from_secs(4);
/// After an outage, the nodes that were running may take this long to be heard again.
const RECONNECTING: Duration = Duration::from_secs(6);

/// A member of a cluster, before it has joined.
pub struct Node {
    id: u64,
    label: String,
    placements: watch::Sender<Vec<Placement>>,
    names: Names,
    server: Server,
    registry: Registry,
    topology: Topology,
    division: Division,
    settings: Settings,
}

struct Holding {
    shelf: Arc<Shelf>,
    stop: watch::Sender<bool>,
    /// Set once it has been restored.
    monitor: Arc<OnceLock<Monitor>>,
}

/// A node that has joined.
struct Member {
    node: Arc<Node>,
    connection: Connection,
    charter: Charter,
    /// Each partition's name, and its segment with the partitions of that.
    partitions: Vec<(String, usize, Range<usize>)>,
    members: Members,
    held: BTreeMap<usize, Holding>,
    running: JoinSet<(usize, Result<(), MasterError>)>,
    /// For each partition that seems to have no owner: the number of its head, and since when that has been seen.
    watched: HashMap<usize, (u64, Instant)>,
}

impl Node {
    /// `name` is the cluster's, and `label` what people know this node by.
    ///
    /// It is refused if the topology cannot run on a cluster. Of `settings`, those about checkpoints' place are not used.
    pub fn new(
        name: &str,
        label: String,
        server: Server,
        registry: Registry,
        topology: Topology,
        settings: Settings,
    ) -> Result<Self, MasterError> {
        let division = registry.divide(&topology)?;
        Ok(Self {
            id: fastrand::u64(..),
            label,
            placements: watch::Sender::default(),
            names: Names::new(name),
            server,
            registry,
            topology,
            division,
            settings,
        })
    }

    /// Who has each partition, kept current while it runs.
    pub fn placements(&self) -> watch::Receiver<Vec<Placement>> {
        self.placements.subscribe()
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
        let charter = Charter::new(
            &self.division,
            partitions.iter().map(|(name, ..)| name.clone()).collect(),
        );
        let (members, held, running, watched) = Default::default();
        let mut member = Member {
            node: Arc::new(self),
            connection,
            partitions,
            charter,
            members,
            held,
            running,
            watched,
        };
        let has_rival =
            member.charter.has_rival(&member.connection, &member.node.names.state()).await?;
        if has_rival {
            tracing::info!(target: "cluster", "the cluster has run another topology; listening for nodes that still do");
        }
        tokio::time::sleep(if has_rival { RECONNECTING } else { BEAT_EVERY * BEATS_TO_LISTEN })
            .await;
        member.hear(&mut heartbeats);
        let has_stranger = member.members.has_stranger(member.node.division.fingerprint);
        member.charter.sign(&member.connection, &member.node.names.state(), has_stranger).await?;
        Ok((member, heartbeats))
    }

    async fn run_partition(
        self: Arc<Self>,
        partition: Partition,
        shelf: Arc<Shelf>,
        monitor: Arc<OnceLock<Monitor>>,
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
        let _ = monitor.set(master.monitor()?);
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
        let heartbeat = Heartbeat {
            node: self.node.id,
            label: self.node.label.clone(),
            fingerprint: self.node.division.fingerprint,
            held,
        };
        let payload = rmp_serde::to_vec_named(&heartbeat).expect("it is plain data");
        self.members.hear(heartbeat);
        let placements = self.partitions.iter().enumerate().map(|(index, (name, ..))| Placement {
            partition: name.clone(),
            node: self.members.owner_of(index).map(|(_, label)| label.to_owned()),
            monitor: self.held.get(&index).and_then(|holding| holding.monitor.get().cloned()),
        });
        self.node.placements.send_replace(placements.collect());
        self.connection.announce(&self.node.names.heartbeats(), payload.into()).await.is_ok()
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
                self.charter.confirm(&self.connection, &self.node.names.state()).await?;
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
            let (quota, newest) = (
                self.members.quota(self.node.id, segment),
                self.members.owner_of(partition).map(|(epoch, _)| epoch),
            );
            match self.held.get(&partition) {
                Some(Holding { shelf, stop, .. }) if newest > Some(shelf.epoch) => {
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
        let lease = match Lease::read(&self.connection, &self.node.names, &name).await {
            Ok(lease) => lease,
            Err(error) => {
                if let brisa_nats::Error::Misconfigured(reason) = error {
                    tracing::error!("{reason}");
                }
                self.watched.remove(&partition);
                return;
            }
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
        let monitor = Arc::<OnceLock<_>>::default();
        let running = self.node.clone().run_partition(
            Partition { segment, exchange: Arc::new(exchange) },
            shelf.clone(),
            monitor.clone(),
            stopped,
        );
        self.running.spawn(running.map(move |outcome| (partition, outcome)));
        self.held.insert(partition, Holding { shelf, stop, monitor });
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
