//! Where requests wait: first for the generator, and then for their answers and for the disk.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use brisa_http::Refusal;
use brisa_runtime::{Answers, Time};
use bytes::Bytes;
use hyper::StatusCode;
use parking_lot::{Condvar, Mutex};
use tokio::sync::{Notify, OwnedSemaphorePermit, oneshot};

use super::body::Decoded;
use super::keys::{Claim, Keys, Seen};

/// The body of a 200, with the memory that its request was granted.
pub(super) type Outcome = Result<(Bytes, OwnedSemaphorePermit), Refusal>;

pub(super) struct Request {
    pub decoded: Decoded,
    pub claim: Option<Claim>,
    /// `None` for one from the log.
    pub client: Option<Client>,
}

pub(super) struct Client {
    pub reply: oneshot::Sender<Outcome>,
    pub memory: OwnedSemaphorePermit,
}

/// Where the requests that the generator takes at one time go.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    /// The number of their entry in the log.
    pub entry: u64,
    /// That of their first record, if records are answered.
    pub first_record: Option<u64>,
    pub arrival: Time,
}

/// A request that has been taken, or that repeats one.
struct Ticket {
    /// It waits until so many entries are durable, and these records answered.
    entries: u64,
    records: Range<u64>,
    seen: Option<Arc<Seen>>,
    is_repeat: bool,
    reply: Bytes,
    client: Option<Client>,
}

#[derive(Default)]
pub(super) struct Desk {
    state: Mutex<State>,
    stirred: Notify,
    synced: Condvar,
}

#[derive(Default)]
struct State {
    /// Each with a number, by which it can be withdrawn.
    queue: VecDeque<(u64, Request)>,
    submitted: u64,
    unanswered: VecDeque<Ticket>,
    unsynced: VecDeque<Ticket>,
    /// How many entries have been made, and how many of those would outlast a crash.
    entries: u64,
    durable: u64,
    keys: Keys,
    /// Why it takes no more.
    closed: Option<String>,
}

impl Desk {
    pub fn begin_at(&self, entries: u64) {
        let mut state = self.state.lock();
        (state.entries, state.durable) = (entries, entries);
    }

    pub fn with_keys<T>(&self, work: impl FnOnce(&mut Keys) -> T) -> T {
        work(&mut self.state.lock().keys)
    }

    /// Gives its number.
    pub fn submit(&self, request: Request) -> Result<u64, Refusal> {
        let mut state = self.state.lock();
        if state.closed.is_some() {
            return Err(ending());
        }
        state.submitted += 1;
        let number = state.submitted;
        state.queue.push_back((number, request));
        if state.queue.len() == 1 {
            drop(state);
            self.stirred.notify_one();
        }
        Ok(number)
    }

    /// Gives whether the generator had yet to take it.
    pub fn withdraw(&self, number: u64) -> bool {
        let queue = &mut self.state.lock().queue;
        queue
            .binary_search_by_key(&number, |(own, _)| *own)
            .is_ok_and(|index| queue.remove(index).is_some())
    }

    /// Returns when there is a request to take, or with the reason that there will be none.
    pub async fn wait(&self) -> Result<(), String> {
        loop {
            match &*self.state.lock() {
                State { closed: Some(reason), .. } => return Err(reason.clone()),
                State { queue, .. } if !queue.is_empty() => return Ok(()),
                _ => {}
            }
            self.stirred.notified().await;
        }
    }

    /// Gives the next requests that are new, up to about `room` records.
    pub fn take(&self, room: usize, turn: Turn) -> Vec<Request> {
        let (mut state, mut taken, mut records) = (self.state.lock(), Vec::new(), 0);
        while records < room
            && let Some((_, mut request)) = state.queue.pop_front()
        {
            match state.judge(&request, turn.arrival) {
                Ok(None) => {
                    records += request.decoded.records.len();
                    state.admit(&mut request, turn, records);
                    taken.push(request);
                }
                Ok(seen) => {
                    let (entries, client) = (state.entries, request.client);
                    state.unanswered.push_back(Ticket {
                        entries,
                        records: 0..0,
                        seen,
                        is_repeat: true,
                        reply: Bytes::new(),
                        client,
                    });
                }
                Err(refusal) => request
                    .client
                    .into_iter()
                    .for_each(|client| _ = client.reply.send(Err(refusal.clone()))),
            }
        }
        state.settle(0, Vec::new());
        taken
    }

    /// Notes the keys of an entry that is being replayed, so that a repeat gets the answer that was given.
    pub fn retake(&self, requests: &mut [Request], turn: Turn) {
        let (mut state, mut records) = (self.state.lock(), 0);
        for request in requests {
            records += request.decoded.records.len();
            request.claim.take_if(|claim| state.keys.get(&claim.key).is_some());
            state.admit(request, turn, records);
        }
        state.settle(0, Vec::new());
    }

    /// For when the first `count` records have been answered.
    pub fn answer(&self, answers: &Answers, count: u64) {
        // Taking them under the lock keeps a checkpoint from settling a request whose answers are on their way.
        let mut state = self.state.lock();
        state.settle(count, answers.take(count));
    }

    /// How many entries have been made.
    pub fn entries(&self) -> u64 {
        self.state.lock().entries
    }

    pub fn made_durable(&self, entries: u64) {
        let mut state = self.state.lock();
        state.durable = state.durable.max(entries);
        let ready = state.take_ready();
        drop(state);
        self.synced.notify_all();
        ready.into_iter().for_each(Ticket::send);
    }

    /// Blocks until so many entries are durable.
    pub fn sync(&self, entries: u64) -> Result<(), String> {
        let mut state = self.state.lock();
        self.synced
            .wait_while(&mut state, |state| state.durable < entries && state.closed.is_none());
        state.closed.clone().filter(|_| state.durable < entries).map_or(Ok(()), Err)
    }

    /// Refuses the requests that wait, and all that come.
    pub fn fail(&self, reason: String) {
        let mut state = self.state.lock();
        state.closed.get_or_insert(reason);
        for client in state.queue.drain(..).filter_map(|(_, request)| request.client) {
            let _ = client.reply.send(Err(ending()));
        }
        state.unanswered.iter_mut().for_each(|ticket| ticket.client = None);
        state.unsynced.clear();
        self.stirred.notify_one();
        self.synced.notify_all();
    }
}

fn ending() -> Refusal {
    Refusal::busy("the run is ending; nothing of this request was taken")
}

impl State {
    /// Gives the request that this one repeats, if any.
    fn judge(&mut self, request: &Request, now: Time) -> Result<Option<Arc<Seen>>, Refusal> {
        let Some(claim) = &request.claim else { return Ok(None) };
        let has_room = self.keys.make_room(now);
        match self.keys.get(&claim.key) {
            Some(seen) if seen.claim.checksum != claim.checksum => Err(Refusal::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                "this `Idempotency-Key` has been used with another body",
            )),
            None if !has_room => Err(Refusal::busy(
                "there is no room for another `Idempotency-Key`; nothing of this request was taken",
            )),
            seen => Ok(seen),
        }
    }

    /// `records` counts those of its turn, up to its own last.
    fn admit(&mut self, request: &mut Request, turn: Turn, records: usize) {
        let end = turn.first_record.map(|first| first + records as u64);
        self.entries = self.entries.max(turn.entry + 1);
        self.unanswered.push_back(Ticket {
            entries: turn.entry + 1,
            records: end.map_or(0..0, |end| end - request.decoded.records.len() as u64..end),
            seen: request.claim.clone().map(|claim| self.keys.add(claim, turn.arrival)),
            is_repeat: false,
            reply: if turn.first_record.is_some() {
                Bytes::new()
            } else {
                receipt(request.decoded.records.len())
            },
            client: request.client.take(),
        });
    }

    /// `lines` answer the records before `count` that had no answer yet.
    fn settle(&mut self, count: u64, lines: Vec<(u64, Vec<u8>)>) {
        let mut lines = lines.into_iter().peekable();
        while let Some(mut ticket) =
            self.unanswered.pop_front_if(|ticket| ticket.records.end <= count)
        {
            let mut text = Vec::new();
            // Those are for records that were taken before there was an `answer`.
            while lines.next_if(|(record, _)| *record < ticket.records.start).is_some() {}
            while let Some((_, line)) = lines.next_if(|(record, _)| *record < ticket.records.end) {
                text.reserve(line.len() + 1);
                text.extend(line);
                text.push(b'\n');
            }
            if !text.is_empty() {
                ticket.reply = text.into_boxed_slice().into();
            }
            match &ticket.seen {
                Some(seen) if ticket.is_repeat => ticket.reply = seen.reply(),
                Some(seen) => self.keys.answer(seen, ticket.reply.clone()),
                None => {}
            }
            self.unsynced.push_back(ticket);
        }
        self.take_ready().into_iter().for_each(Ticket::send);
    }

    fn take_ready(&mut self) -> Vec<Ticket> {
        let ready =
            self.unsynced.iter().take_while(|ticket| ticket.entries <= self.durable).count();
        self.unsynced.drain(..ready).collect()
    }
}

/// The reply where no stage answers.
pub(super) fn receipt(records: usize) -> Bytes {
    format!("{{\"records\":{records}}}\n").into()
}

impl Ticket {
    fn send(self) {
        if let Some(Client { reply, memory }) = self.client {
            let _ = reply.send(Ok((self.reply, memory)));
        }
    }
}
