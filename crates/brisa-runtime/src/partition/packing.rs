//! The two machines at a cut edge. They work on batches, so they need not know the items' type.

use std::any::Any;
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
        let job = Job::Pack {
            place,
            routing,
            partitions,
            announced: Time::MIN,
            next_at: Time::MIN,
            is_due: false,
        };
        Box::new(Crossing { port: own.boxed(), job, too_large: Vec::new() })
    })
}

pub(super) fn unpacker(port: &dyn Port) -> Plan {
    let own = port.boxed();
    plan(packets(), port.boxed(), move |_| {
        Box::new(Crossing { port: own.boxed(), job: Job::Unpack, too_large: Vec::new() })
    })
}

struct Crossing {
    port: Box<dyn Port>,
    job: Job,
    /// The items of the batch in hand that have yet to become dead letters.
    too_large: Vec<usize>,
}

enum Job {
    Unpack,
    Pack {
        place: Place,
        routing: Routing,
        partitions: usize,
        /// The last watermark that went to all, when the next may, and whether there is one.
        announced: Time,
        next_at: Time,
        is_due: bool,
    },
}

impl Crossing {
    fn pack(&mut self, batch: &dyn AnyBatch, env: &mut Env) -> Result<(), String> {
        let Job::Pack { place, routing, partitions, .. } = &self.job else {
            unreachable!("it is a packer")
        };
        let mut shares = vec![Vec::new(); *partitions];
        for index in 0..batch.len() {
            let hash = (routing.is_keyed() && *partitions > 1)
                .then(|| self.port.stable_hash(batch, index, &place.key));
            shares[hash.map_or(0, |hash| Hashing::owner(hash, *partitions))].push(index);
        }
        for (partition, share) in shares.iter().enumerate().filter(|(_, share)| !share.is_empty()) {
            let mut parts = vec![&share[..]];
            while let Some(part) = parts.pop() {
                let stamps = Vec::from_iter(part.iter().map(|&index| batch.stamp(index)));
                let items = Bytes::from(codec::encode(&(
                    stamps,
                    Bytes::from(self.port.save(batch, part)?),
                ))?);
                match part {
                    _ if items.len() < Packet::MOST_BYTES => {
                        let to = (*routing != Routing::All).then_some(partition);
                        env.outlets
                            .main()
                            .push(Packet { to, watermark: env.moment.watermark, items }, None);
                    }
                    [index] => self.too_large.push(*index),
                    _ => parts.extend([&part[part.len() / 2..], &part[..part.len() / 2]]),
                }
            }
        }
        env.handled += (batch.len() - self.too_large.len()) as u64;
        Ok(())
    }

    fn unpack(&self, packet: &Packet, env: &mut Env) -> Result<(), String> {
        let (stamps, items): (Vec<Stamp>, Bytes) = codec::decode(&packet.items)?;
        let mut batch = self.port.restore(&items, stamps)?;
        env.outlets.pass_on(Arc::get_mut(&mut batch).expect("it has just been made"));
        env.handled += 1;
        Ok(())
    }
}

impl Machine for Crossing {
    fn start(&mut self, _: &mut Env) -> Result<(), Mishap> {
        Ok(())
    }

    fn handle(&mut self, work: &mut Work, _: usize, env: &mut Env) -> Result<(), Mishap> {
        let fatal = |reason: String| Trouble::Error(Error::fatal(reason));
        if let Job::Unpack = self.job {
            work.cursor += 1;
            return Ok(guarded(|| self.unpack(&work.batch.typed().items[work.cursor - 1], env))
                .map_err(fatal)?);
        } else if self.too_large.is_empty() {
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
        match self.job {
            Job::Pack { next_at, is_due: true, .. } if clock == Clock::Wall => Some(next_at),
            _ => None,
        }
    }

    fn fire(&mut self, _: Clock, _: Time, _: usize, env: &mut Env) -> Result<(), Mishap> {
        if let Job::Pack { announced, next_at, is_due, .. } = &mut self.job {
            (*announced, *next_at, *is_due) =
                (env.moment.watermark, env.moment.now + WATERMARK_EVERY, false);
            env.outlets
                .main()
                .push(Packet { to: None, watermark: *announced, items: Bytes::new() }, None);
        }
        Ok(())
    }

    fn release(&mut self, env: &mut Env) {
        if let Job::Pack { announced, is_due, .. } = &mut self.job {
            *is_due = env.moment.watermark > *announced;
        }
    }

    fn finish(&mut self, _: usize, _: &mut Env) -> Result<usize, Mishap> {
        Ok(0)
    }

    fn stop(&mut self) {}

    fn live_keys(&self) -> usize {
        0
    }

    fn states(&self) -> &dyn Any {
        &()
    }
}
