//! Packets between partitions, through a stream for each cut edge.
//!
//! A sender numbers its packets for each receiver, which takes only the next. So a repeat is dropped however late it comes,
//! and no duplicate window matters.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use brisa_nats::{Bookmark, Connection, Event, Publication, Reader};
use brisa_runtime::{
    Commit, Cut, Declaration, Definition, Emitter, Error, Exchange, Flow, Generator, Items, Packet,
    Result, Sink, Time, Watermark, worker,
};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::names::{Names, Place};
use crate::sweeper::Sweeper;

/// Those of one partition.
pub(crate) struct Streams {
    pub connection: Connection,
    pub names: Names,
    /// Its place in its segment.
    pub index: usize,
}

#[derive(Clone)]
struct End {
    connection: Connection,
    place: Place,
    index: usize,
    cut: Cut,
}

impl Streams {
    fn end(&self, cut: &Cut) -> End {
        End {
            connection: self.connection.clone(),
            place: self.names.cut(cut),
            index: self.index,
            cut: cut.clone(),
        }
    }
}

impl Exchange for Streams {
    fn sender(&self, cut: &Cut) -> Definition {
        let end = self.end(cut);
        worker!(move || Sender(end.clone()))
    }

    fn receiver(&self, cut: &Cut) -> Definition {
        let end = self.end(cut);
        worker!(move || Receiver { end: end.clone(), reader: None, in_hand: None })
    }

    fn dead_letters(&self) -> (Definition, String) {
        let (connection, place) = (self.connection.clone(), self.names.dead_letters());
        let destination = format!("stream {}", place.stream);
        (worker!(move || Letters(connection.clone(), place.subject("letters"))), destination)
    }
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    sender: usize,
    number: u64,
    /// The server has acknowledged those before this one, so they are never sent again.
    acknowledged: u64,
    watermark: Time,
    items: Bytes,
}

struct Sender(End);

impl Sink for Sender {
    type In = Packet;
    /// How many packets each receiver has been sent.
    type Position = Vec<u64>;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.outbox();
    }

    fn largest_batch(&self) -> usize {
        Connection::MOST_IN_FLIGHT / self.0.cut.receivers
    }

    async fn write(&mut self, packets: &Items<'_, Packet>, sent: &mut Vec<u64>) -> Result {
        let End { connection, place, index, cut } = &self.0;
        sent.resize(cut.receivers, 0);
        let publish = async |(receiver, first): (usize, &u64)| {
            let own = packets.iter().filter(|packet| packet.to.is_none_or(|to| to == receiver));
            let encode = |(packet, number): (&Packet, u64)| {
                let envelope = Envelope {
                    sender: *index,
                    number,
                    acknowledged: *first,
                    watermark: packet.watermark,
                    items: packet.items.clone(),
                };
                Ok(Publication { payload: rmp_serde::to_vec(&envelope)?.into(), id: None })
            };
            let all = own.zip(*first..).map(encode).collect::<Result<Vec<_>>>()?;
            let next = first + all.len() as u64;
            match connection
                .publish(&place.subject(receiver), all)
                .await
                .map_err(Error::retry)?
                .pop()
            {
                Some((_, reason)) => Err(Error::fatal(format_args!(
                    "a cluster needs messages of 1 MiB, and {reason}"
                ))),
                None => Ok(next),
            }
        };
        let writes = Vec::from_iter(sent.iter().enumerate().map(publish));
        *sent = futures_util::future::try_join_all(writes).await?;
        Ok(())
    }
}

struct Receiver {
    end: End,
    reader: Option<Reader>,
    /// It waits for its watermark to be sent.
    in_hand: Option<Envelope>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Position {
    bookmark: Bookmark,
    /// For each sender, how many packets have come, and its watermark.
    senders: Vec<(u64, Time)>,
}

/// Deletes the packets from before the last checkpoint but one, which is kept too.
#[derive(Default)]
struct Committed {
    last: AtomicU64,
    sweeper: OnceLock<Sweeper>,
}

impl Generator for Receiver {
    type Out = Packet;
    type Position = Position;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.endless();
        stage.watermark(Watermark::Manual);
    }

    async fn generate(
        &mut self,
        position: &mut Position,
        out: &mut Emitter<Packet>,
    ) -> Result<Flow> {
        let End { connection, place, index, cut } = &self.end;
        let subject = place.subject(index);
        let reader = self.reader.get_or_insert_with(|| {
            let sweeper = || Sweeper::start(connection, &place.stream, &subject);
            out.place().lasting(Committed::default).sweeper.get_or_init(sweeper);
            Reader::new(connection.clone(), &place.stream, position.bookmark).of_subject(&subject)
        });
        if self.in_hand.is_none() {
            reader.wait().await.map_err(|error| match error {
                brisa_nats::Error::Misconfigured(reason) => Error::fatal(reason),
                other => Error::retry(other),
            })?;
        }
        position.senders.resize(cut.senders, (0, Time::MIN));
        while out.room() > 0 {
            let envelope = match self
                .in_hand
                .take()
                .map(Ok)
                .or_else(|| reader.take().map(|event| open(event, place)))
            {
                Some(envelope) => envelope?,
                None => break,
            };
            let least = |senders: &[(u64, Time)]| {
                senders.iter().map(|(_, watermark)| *watermark).min().unwrap_or(Time::MIN)
            };
            let before = least(&position.senders);
            if position
                .senders
                .get(envelope.sender)
                .is_some_and(|(next, _)| *next < envelope.acknowledged)
            {
                return Err(loss(place));
            }
            // One that comes too early follows a lost one, and its sender will repeat both.
            if let Some((_, watermark)) = position
                .senders
                .get_mut(envelope.sender)
                .filter(|(next, _)| *next == envelope.number)
            {
                *watermark = envelope.watermark.max(*watermark);
                if least(&position.senders) > before {
                    out.watermark(least(&position.senders));
                    self.in_hand = Some(envelope);
                    break;
                }
                position.senders[envelope.sender].0 += 1;
                out.extend((!envelope.items.is_empty()).then_some(Packet {
                    to: None,
                    watermark: envelope.watermark,
                    items: envelope.items,
                }));
            }
            position.bookmark = reader.bookmark();
        }
        Ok(Flow::More)
    }

    fn checkpoint(position: &Position, place: &brisa_runtime::Place, commit: &mut Commit) {
        let (committed, sequence) = (place.lasting(Committed::default), position.bookmark.sequence);
        commit.after(move || {
            let earlier = committed.last.swap(sequence, Relaxed);
            committed.sweeper.get().inspect(|sweeper| sweeper.keep(earlier, []));
        });
    }
}

fn open(event: Event, place: &Place) -> Result<Envelope> {
    match event {
        Event::Message { payload, .. } => Ok(rmp_serde::from_slice(&payload)?),
        _ => Err(loss(place)),
    }
}

fn loss(place: &Place) -> Error {
    Error::fatal(format_args!(
        "stream `{}` has lost records that were on their way between partitions",
        place.stream
    ))
}

struct Letters(Connection, String);

impl Sink for Letters {
    type In = Bytes;
    type Position = ();

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.outbox();
    }

    fn largest_batch(&self) -> usize {
        Connection::MOST_IN_FLIGHT
    }

    /// One that is too large is logged, since rejecting it would only make another.
    async fn write(&mut self, letters: &Items<'_, Bytes>, (): &mut ()) -> Result {
        let all = letters.iter().enumerate().map(|(index, letter)| Publication {
            payload: letter.clone(),
            id: Some(letters.id(index)),
        });
        for (index, reason) in
            self.0.publish(&self.1, Vec::from_iter(all)).await.map_err(Error::retry)?
        {
            tracing::error!(
                "a dead letter is kept only here, since {reason}: {}",
                String::from_utf8_lossy(&letters[index])
            );
        }
        Ok(())
    }
}
