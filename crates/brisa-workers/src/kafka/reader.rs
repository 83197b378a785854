//! Reads a topic from its bookmarks, and keeps up with what becomes of its partitions.

use std::sync::Arc;
use std::time::Duration;

use brisa_record::{OwnedValue, Record, Value};
use brisa_runtime::{Emitter, Error, Result, Source, Time};
use futures_util::{FutureExt, StreamExt};
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message, Offset};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::clerk::{Bookmark, Clerk, Footing, Survey, list};
use super::client::Troubles;
use super::partitions::Progress;
use crate::messages::Messages;

const SURVEY_EVERY: Duration = Duration::from_millis(250);
/// With no news of the brokers for this long, the input is cut off rather than quiet.
const STALE: Duration = Duration::from_secs(1);

pub(super) struct Reader {
    consumer: StreamConsumer<Troubles>,
    topic: String,
    clerk: Arc<Clerk>,
    asked: Option<oneshot::Receiver<Result<Survey>>>,
    /// When the last survey came back, if that went well.
    surveyed: Option<Instant>,
    footing: Footing,
    intake: Intake,
}

/// What becomes of each message.
struct Intake {
    partitions: Vec<Partition>,
    /// With each its partition and key.
    messages: Messages<(usize, OwnedValue)>,
    key_field: Option<String>,
    /// Since the last survey.
    has_had_message: bool,
}

struct Partition {
    source: Source,
    progress: Progress,
    /// It has a backlog while its bookmark is before this.
    end: i64,
}

impl Reader {
    pub fn new(
        config: &ClientConfig,
        topic: &str,
        clerk: Arc<Clerk>,
        messages: Messages<(usize, OwnedValue)>,
        key_field: Option<String>,
    ) -> Result<Self> {
        Ok(Self {
            consumer: Troubles::default().client(config)?,
            topic: topic.to_owned(),
            clerk,
            asked: None,
            surveyed: None,
            footing: Footing::Unassigned,
            intake: Intake { partitions: Vec::new(), messages, key_field, has_had_message: false },
        })
    }

    /// Takes a batch of messages or a survey, or returns with neither after a while.
    pub async fn read(
        &mut self,
        bookmarks: &mut Vec<Bookmark>,
        out: &mut Emitter<Record>,
    ) -> Result {
        let is_assigned = self.footing == Footing::Assigned;
        let age = self.surveyed.filter(|_| is_assigned).map_or(Duration::MAX, |at| at.elapsed());
        if self.asked.is_none() && age >= SURVEY_EVERY {
            self.asked = Some(self.clerk.survey(bookmarks, self.footing));
        }
        let partitions = self.intake.partitions.iter();
        if age > STALE || partitions.zip(&*bookmarks).any(|(one, read)| read.next < one.end) {
            out.behind();
        }
        let pause = SURVEY_EVERY.checked_sub(age).unwrap_or(SURVEY_EVERY);
        let (asked, mut stream) = (self.asked.as_mut(), self.consumer.stream());
        let news = tokio::select! {
            biased;
            Some(survey) = async { asked?.await.ok() } => Ok(survey),
            first = stream.next(), if is_assigned => {
                let mut next = first;
                while let Some(Ok(message)) = &next {
                    self.intake.take(message, bookmarks, out);
                    let has_room = self.intake.messages.has_room(out);
                    next = has_room.then(|| stream.next().now_or_never()?).flatten();
                }
                self.intake.emit(out);
                Err(next.and_then(|message| message.err()))
            }
            () = tokio::time::sleep(pause) => Err(None),
        };
        drop(stream);
        let outcome = match news {
            Ok(survey) => self.heed(survey, bookmarks, out),
            Err(error) => error.map_or(Ok(()), |error| self.stumble(&error)),
        };
        let ceilings = self.intake.partitions.iter().map(|one| one.progress.ceiling());
        out.hold_watermark(ceilings.min().unwrap_or(Time::MIN));
        outcome
    }

    fn stumble(&mut self, error: &KafkaError) -> Result {
        let code = error.rdkafka_error_code();
        // The client connects again by itself, and a survey tells if it cannot.
        if let Some(Code::BrokerTransportFailure | Code::AllBrokersDown | Code::Resolve) = code {
            return Ok(());
        }
        // The client has stopped reading that partition, or would skip what it could not read.
        self.footing = match code {
            Some(Code::AutoOffsetReset) => Footing::OutOfRange,
            _ => Footing::Unassigned,
        };
        self.asked = None;
        Err(self.consumer.context().explain(format_args!("cannot read topic `{}`", self.topic)))
    }

    fn heed(
        &mut self,
        survey: Result<Survey>,
        bookmarks: &mut Vec<Bookmark>,
        out: &mut Emitter<Record>,
    ) -> Result {
        (self.asked, self.surveyed) = (None, Some(Instant::now()));
        let is_flowing = std::mem::take(&mut self.intake.has_had_message);
        let Survey { ends, starts } = match survey {
            Ok(survey) => survey,
            Err(error) => {
                self.surveyed = None;
                self.intake
                    .partitions
                    .iter_mut()
                    .for_each(|one| one.progress.look(false, SURVEY_EVERY));
                // A pause for one partition's sake would hold up the others.
                return if is_flowing { Ok(()) } else { Err(error) };
            }
        };
        self.consumer.context().all_is_well();
        match starts {
            Some(starts) => self.assign(&starts, bookmarks, out)?,
            None if ends.len() != bookmarks.len() => self.footing = Footing::Unassigned,
            None => self.pass_markers(bookmarks, &ends),
        }
        for ((partition, read), end) in self.intake.partitions.iter_mut().zip(bookmarks).zip(ends) {
            partition.end = end;
            partition.progress.look(read.next >= end, SURVEY_EVERY);
        }
        Ok(())
    }

    /// A transaction ends in a marker, which takes an offset and is never delivered.
    fn pass_markers(&self, bookmarks: &mut [Bookmark], ends: &[i64]) {
        let Ok(positions) = self.consumer.position() else { return };
        for position in positions.elements() {
            let index = position.partition() as usize;
            if position.offset() == Offset::Offset(ends[index]) {
                bookmarks[index].next = bookmarks[index].next.max(ends[index]);
            }
        }
    }

    /// Moves the bookmarks and the consumer to `starts`, and reports what that passes over.
    fn assign(
        &mut self,
        starts: &[i64],
        bookmarks: &mut Vec<Bookmark>,
        out: &mut Emitter<Record>,
    ) -> Result {
        let (topic, partitions) = (&self.topic, &mut self.intake.partitions);
        let offsets = list(topic, starts.iter().map(|&start| Offset::Offset(start)));
        offsets.and_then(|offsets| self.consumer.assign(&offsets)).map_err(Error::retry)?;
        let is_unmoved = bookmarks.iter().map(|read| &read.next).eq(starts);
        if std::mem::replace(&mut self.footing, Footing::Assigned) == Footing::OutOfRange
            && is_unmoved
        {
            let reason = format_args!(
                "a partition of topic `{topic}` lost its end and has grown again, so messages may be lost"
            );
            out.reject("", None, reason);
        }
        partitions.truncate(starts.len());
        partitions.extend((partitions.len()..starts.len()).map(|index| Partition {
            source: out.place().source(&format!("topic {topic} partition {index}")),
            progress: Progress::NONE,
            end: 0,
        }));
        for (index, &Bookmark { next, .. }) in bookmarks.iter().enumerate() {
            let what = format_args!("partition {index} of topic `{topic}`");
            match starts.get(index) {
                Some(&start) if start == next => {}
                Some(&start) if start > next => {
                    out.place().tally("offsets dropped by the topic before they were read", start.abs_diff(next));
                    let origin = partitions[index].source.line(next.unsigned_abs());
                    let last = start - 1;
                    out.reject("", Some(origin), format_args!("{what} has dropped offsets {next} to {last} before they were read"));
                }
                _ => out.reject("", None, format_args!("{what} has been made anew or has lost its end, so messages may be lost; going on with those that are newer than the last one read")),
            }
        }
        bookmarks.resize(starts.len(), Bookmark::default());
        bookmarks.iter_mut().zip(starts).for_each(|(read, start)| read.next = *start);
        Ok(())
    }
}

impl Intake {
    fn take(
        &mut self,
        message: &BorrowedMessage,
        bookmarks: &mut [Bookmark],
        out: &mut Emitter<Record>,
    ) {
        let (index, offset) = (message.partition() as usize, message.offset());
        let millis = message.timestamp().to_millis();
        let read = &mut bookmarks[index];
        *read = Bookmark { next: offset + 1, millis: read.millis.max(millis.unwrap_or(0)) };
        self.has_had_message = true;
        let origin = self.partitions[index].source.line(offset.unsigned_abs());
        let Some(payload) = message.payload() else {
            return out.place().tally("messages with a null value skipped", 1);
        };
        let key = match message.key().filter(|_| self.key_field.is_some()).map(str::from_utf8) {
            None => Value::NULL.into(),
            Some(Ok(key)) => key.into(),
            Some(Err(_)) => {
                let text = payload.escape_ascii().to_string();
                return out.reject(&text, Some(origin), "the message's key is not valid UTF-8");
            }
        };
        let time = millis.map_or_else(Time::now, Time::from_millis);
        self.messages.add(payload, origin, time, (index, key), out);
    }

    fn emit(&mut self, out: &mut Emitter<Record>) {
        let latest = out.latest_time();
        self.messages.emit(out, |record, time, (index, key)| {
            if time <= latest {
                self.partitions[index].progress.observe(time);
            }
            self.key_field.as_ref().inspect(|name| record.set(name, key));
        });
    }
}
