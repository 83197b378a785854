//! The two machines at a cut edge. They work on batches, so they need not know the items' type.

use std::sync::Arc;
use std::time::Duration;

use brisa_topology::Routing;
use bytes::Bytes;

use super::Packet;
use crate::api::{Declaration, Error, Place, Time};
use crate::checkpoint::{codec, guarded};
use crate::define::{Build, ItemType, Plan, Port};
use crate::flow::{AnyBatch, Stamp, Work};
use crate::machine::{Env, Machine, Mishap};
use crate::state::{Clock, Hashing};
use crate::tasks::Trouble;

/// A watermark with no items costs each partition a message and its sender a checkpoint.
const WATERMARK_EVERY: Duration = Duration::from_millis(250);
/// A message costs the server as much as hundreds of items do, so a packet waits this long to fill.
const LINGER: Duration = Duration::from_millis(20);

fn packets() -> Box<dyn Port> {
    let mut item = ItemType::<Packet>::plain().saving();
    // A packet is never a dead letter here, so this is only for weighing it.
    item.render = |packet, out| out.extend_from_slice(&packet.items);
    Box::new(item)
}

fn plan(
    input: Box<dyn Port>,
    output: Box<dyn Port>,
    build: impl Fn(Place) -> Box<dyn Machine> + Send + Sync + 'static,
) -> Plan {
    let mut stage = Declaration::<()>::new();
    stage.outputs.push(("", output));
    Plan::new(
        stage,
        vec![("", input)],
        Build::Worker(Arc::new(move |place, _| build(place)), None, |_, _| Ok(0)),
    )
}

pub(super) fn packer(port: &dyn Port, routing: Routing, partitions: usize) -> Plan {
    let own = port.boxed();
    plan(port.boxed(), packets(), move |place| {
        Box::new(Packer {
            port: own.boxed(),
            place,
            routing,
            filling: std::iter::repeat_with(Filling::default).take(partitions).collect(),
            send_at: None,
            seen: Time::MIN,
            announced: Time::MIN,
            announce_at: Time::MIN,
            too_large: Vec::new(),
        })
    })
}

pub(super) fn unpacker(port: &dyn Port) -> Plan {
    let own = port.boxed();
    plan(packets(), port.boxed(), move |_| Box::new(Unpacker(own.boxed())))
}

fn fatal(reason: String) -> Trouble {
    Trouble::Error(Error::fatal(reason))
}

/// The packet for one partition.
#[derive(Default)]
struct Filling {
    /// As it stood before the first part.
    watermark: Option<Time>,
    /// Each has the stamps and the items of one batch's share.
    parts: Vec<Bytes>,
    bytes: usize,
}

struct Packer {
    port: Box<dyn Port>,
    place: Place,
    routing: Routing,
    filling: Vec<Filling>,
    send_at: Option<Time>,
    /// Its own watermark, the last that went to all, and when the next may.
    seen: Time,
    announced: Time,
    announce_at: Time,
    /// The items of the batch in hand that have yet to become dead letters.
    too_large: Vec<usize>,
}

impl Packer {
    fn pack(&mut self, batch: &dyn AnyBatch, env: &mut Env) -> Result<(), String> {
        let (partitions, watermark) = (self.filling.len(), env.moment.watermark);
        let mut shares = vec![Vec::new(); partitions];
        for index in 0..batch.len() {
            let hash = (self.routing.is_keyed() && partitions > 1)
                .then(|| self.port.stable_hash(batch, index, &self.place.key));
            shares[hash.map_or(0, |hash| Hashing::owner(hash, partitions))].push(index);
        }
        for (partition, share) in shares.iter().enumerate().filter(|(_, share)| !share.is_empty()) {
            let mut parts = vec![&share[..]];
            while let Some(part) = parts.pop() {
                let stamps = Vec::from_iter(part.iter().map(|&index| batch.stamp(index)));
                // A late item must follow the watermark that makes it so.
                let is_late = stamps.iter().any(|stamp| stamp.time < watermark);
                let encoded = codec::encode(&(stamps, Bytes::from(self.port.save(batch, part)?)))?;
                let (bytes, held) = (encoded.len() + size_of::<u64>(), &self.filling[partition]);
                match part {
                    _ if bytes < Packet::MOST_BYTES => {
                        if held.bytes + bytes >= Packet::MOST_BYTES
                            || (is_late && held.watermark < Some(watermark))
                        {
                            self.send(partition, env);
                        }
                        let filling = &mut self.filling[partition];
                        filling.watermark.get_or_insert(watermark);
                        filling.parts.push(encoded.into());
                        filling.bytes += bytes;
                    }
                    [index] => self.too_large.push(*index),
                    _ => parts.extend([&part[part.len() / 2..], &part[..part.len() / 2]]),
                }
            }
        }
        self.send_at.get_or_insert(env.moment.now + LINGER);
        env.handled += (batch.len() - self.too_large.len()) as u64;
        Ok(())
    }

    fn send(&mut self, partition: usize, env: &mut Env) {
        if let Filling { watermark: Some(watermark), parts, .. } =
            std::mem::take(&mut self.filling[partition])
        {
            let items = codec::encode(&parts).expect("they are plain bytes").into();
            let to = (self.routing != Routing::All).then_some(partition);
            env.outlets.main().push(Packet { to, watermark, items }, None);
        }
    }

    fn send_all(&mut self, env: &mut Env) {
        self.send_at = None;
        (0..self.filling.len()).for_each(|partition| self.send(partition, env));
    }
}

impl Machine for Packer {
    fn handle(&mut self, work: &mut Work, _: usize, env: &mut Env) -> Result<(), Mishap> {
        if self.too_large.is_empty() {
            guarded(|| self.pack(&*work.batch, env)).map_err(fatal)?;
        }
        let refused = self.too_large.pop();
        if self.too_large.is_empty() {
            work.cursor = work.batch.len();
        }
        refused.map_or(Ok(()), |index| {
            let reason = "it is too large to cross between machines, at over 960 KiB";
            Err(Mishap {
                letter: Some(work.batch.letter(index, reason.into()).into()),
                ..Trouble::Error(Error::reject(reason)).into()
            })
        })
    }

    fn next_timer(&self, clock: Clock) -> Option<Time> {
        let announce_at = (self.seen > self.announced).then_some(self.announce_at);
        self.send_at.into_iter().chain(announce_at).min().filter(|_| clock == Clock::Wall)
    }

    fn fire(&mut self, _: Clock, now: Time, _: usize, env: &mut Env) -> Result<(), Mishap> {
        self.send_all(env);
        if self.seen > self.announced && self.announce_at <= now {
            (self.announced, self.announce_at) = (self.seen, env.moment.now + WATERMARK_EVERY);
            env.outlets
                .main()
                .push(Packet { to: None, watermark: self.seen, items: Bytes::new() }, None);
        }
        Ok(())
    }

    /// Packets go on filling through a watermark.
    fn before_watermark(&mut self, env: &mut Env) {
        self.seen = env.moment.watermark;
    }

    fn release(&mut self, env: &mut Env) {
        self.seen = env.moment.watermark;
        self.send_all(env);
    }
}

struct Unpacker(Box<dyn Port>);

impl Machine for Unpacker {
    fn handle(&mut self, work: &mut Work, _: usize, env: &mut Env) -> Result<(), Mishap> {
        let packet: &Packet = &work.batch.typed().items[work.cursor];
        work.cursor += 1;
        let unpack = || {
            for part in codec::decode::<Vec<Bytes>>(&packet.items)? {
                let (stamps, items): (Vec<Stamp>, Bytes) = codec::decode(&part)?;
                let mut batch = self.0.restore(&items, stamps)?;
                env.outlets.pass_on(Arc::get_mut(&mut batch).expect("it has just been made"));
            }
            env.handled += 1;
            Ok(())
        };
        Ok(guarded(unpack).map_err(fatal)?)
    }
}
