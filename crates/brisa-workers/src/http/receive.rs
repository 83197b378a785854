use std::sync::Arc;
use std::time::Duration;

use brisa_http::{Address, Gate, Token};
use brisa_record::Record;
use brisa_runtime::{Commit, Declaration, Emitter, Error, Flow, Generator, Place, Result, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::body::{Decoded, index_lines};
use super::desk::{Desk, Request, Turn};
use super::endpoint::Rules;
use super::keys::KEY_BYTES;
use super::log::{Entry, Logged, Replay};
use super::service::{Files, Service};
use crate::time_options::TimeOptions;

/// So much of the log brings a checkpoint forward, which bounds the disk and the replay.
const MOST_UNSAVED_BYTES: usize = 128 << 20;

/// Takes the records that are POSTed to `/`, and replies 200 once they are on disk.
///
/// A body is JSON Lines, one object or an array of them. One with a bad record gets a 400 that names the line, and
/// none of it is taken. A request that repeats an `Idempotency-Key` counts once, and gets the same reply.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Receive {
    /// A port, which is on loopback, or an IP address and a port such as "0.0.0.0:8080".
    #[schemars(with = "String")]
    listen: Address,
    /// Requests must have `Authorization: Bearer` and this. Any address but loopback needs one.
    #[schemars(with = "Option<String>")]
    token: Option<Token>,
    /// A stage. The reply is then the JSON lines that it emits for the request's records, and stays true after a
    /// crash. It must answer record by record, and be fed by this generator alone.
    answer: Option<String>,
    /// The field that holds each record's time. Without it, that is the record's arrival.
    time: Option<String>,
    /// "s", "ms", "us", "ns" or a strftime pattern. By default RFC 3339 and its relatives are read, and epoch
    /// numbers whose unit follows from their size.
    time_format: Option<String>,
    /// Where times without an offset are, such as "Europe/Oslo". By default UTC.
    timezone: Option<String>,
    /// How far out of order the times may be. The watermark follows them, that far behind. By default "1s".
    #[schemars(with = "Option<String>")]
    max_delay: Option<Duration>,
    /// A record whose time is more than this past the present is a dead letter. By default "1h".
    #[schemars(with = "Option<String>")]
    max_ahead: Option<Duration>,
    #[serde(skip)]
    running: Option<Running>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    /// The entry of the log that comes next, and how many of its records have been emitted.
    entry: u64,
    done: usize,
}

struct Running {
    desk: Arc<Desk>,
    files: Option<Arc<Files>>,
    is_answered: bool,
    /// Set until the log's end has been reached. Without a log there is nothing in it.
    replay: Option<Option<Replay>>,
    /// What is left of the entry at the position.
    in_hand: std::vec::IntoIter<(Time, Record)>,
    unsaved_bytes: usize,
}

impl Receive {
    fn time_options(&self) -> TimeOptions<'_> {
        TimeOptions {
            time: self.time.as_deref(),
            time_format: self.time_format.as_deref(),
            timezone: self.timezone.as_deref(),
            max_ahead: self.max_ahead,
        }
    }

    /// The error names its option.
    fn rules(&self) -> std::result::Result<Rules, (&'static str, String)> {
        let exposed = || {
            ("listen", "other machines can reach this address, so it needs a `token`".to_owned())
        };
        let gate = Gate::new(self.listen, self.token.clone()).ok_or_else(exposed)?;
        Ok(Rules { gate, time: self.time_options().field()?, is_answered: self.answer.is_some() })
    }
}

impl Generator for Receive {
    type Out = Record;
    type Position = Position;

    fn declare(&self, stage: &mut Declaration<Self>) {
        self.time_options().declare_endless(self.max_delay, stage);
        self.answer.iter().for_each(|name| stage.answered_by("answer", name));
        if let Err(("listen", reason)) = self.rules() {
            stage.refuse("listen", reason);
        }
    }

    async fn start(&mut self, position: &Position, place: &Place) -> Result {
        let (service, own_place, entry) = (Service::of(place), place.clone(), position.entry);
        let (own, span) = (service.clone(), tracing::Span::current());
        let files =
            tokio::task::spawn_blocking(move || span.in_scope(|| own.open(&own_place, entry)))
                .await??;
        let desk = service.desk.clone();
        if !place.run_has_checkpoints() {
            tracing::warn!(
                "the run keeps no state, so a 200 does not mean that the records outlast it"
            );
            desk.begin_at(entry);
            desk.made_durable(u64::MAX);
        }
        if let Some(answers) = place.answers() {
            let desk = desk.clone();
            tokio::spawn(async move {
                let mut count = 0;
                while let Some(more) = answers.beyond(count).await {
                    desk.answer(&answers, more);
                    count = more;
                }
            });
        }
        if !place.run_only_replays() {
            service.listen(self.rules().map_err(|(_, reason)| Error::fatal(reason))?).await?;
        }
        let replay = files
            .as_ref()
            .map(|files| Replay::new(files.log.journal.clone(), entry..desk.entries()));
        let (is_answered, in_hand) = (self.answer.is_some(), Default::default());
        self.running = Some(Running {
            desk,
            files,
            is_answered,
            replay: Some(replay),
            in_hand,
            unsaved_bytes: 0,
        });
        Ok(())
    }

    async fn generate(
        &mut self,
        position: &mut Position,
        out: &mut Emitter<Record>,
    ) -> Result<Flow> {
        let running = self.running.as_mut().expect("`start` runs first");
        if running.in_hand.len() == 0 {
            let records = match running.replay {
                Some(_) => running.replay(position, out).await?,
                None if out.place().run_only_replays() => std::future::pending().await,
                None => running.take(position, out).await?,
            };
            running.in_hand = records.into_iter();
        }
        running.emit(position, out);
        Ok(Flow::More)
    }

    fn checkpoint(position: &Position, place: &Place, commit: &mut Commit) {
        Service::of(place).checkpoint(place, position.entry, commit);
    }
}

impl Running {
    fn turn(&self, position: &Position, arrival: Time, out: &Emitter<Record>) -> Turn {
        Turn {
            entry: position.entry,
            first_record: self.is_answered.then(|| out.next_number()),
            arrival,
        }
    }

    async fn take(
        &mut self,
        position: &Position,
        out: &mut Emitter<Record>,
    ) -> Result<Vec<(Time, Record)>> {
        self.desk.wait().await.map_err(Error::fatal)?;
        // The connections that are ready go first, so that their requests share an entry.
        tokio::task::yield_now().await;
        let (cue, mut records, mut requests) = (out.cue(), Vec::new(), Vec::new());
        for mut request in self.desk.take(out.room(), self.turn(position, cue.arrival(), out)) {
            records.extend(timed(&mut request.decoded, cue.arrival()));
            let Request { decoded: Decoded { text, times, .. }, claim, .. } = request;
            self.unsaved_bytes +=
                text.len() + claim.as_ref().map_or(0, |claim| KEY_BYTES + claim.key.len());
            requests.push(Logged { claim, text, times });
        }
        // Without a log, the checkpoint is what makes them durable. And until one has seen a record, nothing keeps
        // the stage from being removed.
        if self.files.is_none() || position.entry == 0 || self.unsaved_bytes > MOST_UNSAVED_BYTES {
            self.unsaved_bytes = 0;
            out.checkpoint_soon();
        }
        if let Some(files) = self.files.as_ref().filter(|_| !requests.is_empty()) {
            files.log.append(Entry { cue, is_answered: self.is_answered, requests });
        }
        Ok(records)
    }

    async fn replay(
        &mut self,
        position: &Position,
        out: &mut Emitter<Record>,
    ) -> Result<Vec<(Time, Record)>> {
        out.behind();
        let entry = match &mut self.replay {
            Some(Some(replay)) => replay.next().await?,
            _ => None,
        };
        let Some(Entry { cue, is_answered, requests }) = entry else {
            self.replay = None;
            out.end_replay();
            return Ok(Vec::new());
        };
        out.replay(cue);
        let decode = |Logged { claim, text, times }| {
            let records =
                index_lines(str::from_utf8(&text)?).map_err(|(_, reason)| Error::fatal(reason))?;
            Ok(Request { decoded: Decoded { text, records, times }, claim, client: None })
        };
        let mut requests = requests.into_iter().map(decode).collect::<Result<Vec<_>>>()?;
        // The checkpoint that came in the midst of an entry has saved its keys.
        if position.done == 0 {
            let turn = self.turn(position, cue.arrival(), out);
            self.desk.retake(
                &mut requests,
                Turn { first_record: turn.first_record.filter(|_| is_answered), ..turn },
            );
        }
        Ok(requests
            .iter_mut()
            .flat_map(|request| timed(&mut request.decoded, cue.arrival()))
            .skip(position.done)
            .collect())
    }

    /// An entry goes a part at a time, so that a large one holds up no checkpoint. That takes a log to go on from, and
    /// no answer to be given.
    fn emit(&mut self, position: &mut Position, out: &mut Emitter<Record>) {
        let left = self.in_hand.len();
        let count = if self.is_answered || self.files.is_none() || left <= 8 * out.room() {
            left
        } else {
            out.room()
        };
        self.in_hand.by_ref().take(count).for_each(|(time, record)| out.emit_at(time, record));
        position.done += count;
        if count > 0 && count == left {
            *position = Position { entry: position.entry + 1, done: 0 };
        }
    }
}

fn timed(decoded: &mut Decoded, arrival: Time) -> impl Iterator<Item = (Time, Record)> {
    decoded
        .times
        .iter()
        .copied()
        .chain(std::iter::repeat(arrival))
        .zip(std::mem::take(&mut decoded.records))
}
