//! A `read` at work: its threads, and what they have ready.

use std::sync::Arc;
use std::time::Duration;

use brisa_input::InOrder;
use brisa_record::Record;
use brisa_runtime::{Emitter, Error, Flow, Place, Result, Time};

use super::delivery::Delivery;
use super::position::Position;
use super::{Beginning, Read};
use crate::input::{Decoder, Files, Follower, Input, Jobs, News, OpenPipe, Pipe, Step};
use crate::pacer::Pacer;

/// Ctrl-C ends a pipe's writer too. The stop must come first, or the end of input would close the open windows.
const SIGNAL_GRACE: Duration = Duration::from_millis(500);

enum Ready {
    Delivery(Box<Delivery>),
    News(News),
}

pub(super) struct Reading {
    ready: InOrder<std::result::Result<Ready, String>>,
    in_hand: Option<Box<Delivery>>,
    total_bytes: Option<u64>,
    pacer: Option<Pacer>,
    has_times: bool,
    pipe: Option<Arc<OpenPipe>>,
    is_caught_up: bool,
    /// A follower stops when this goes.
    _wanted: Arc<()>,
}

impl Reading {
    pub fn start(config: &Read, input: Input, position: &Position, place: &Place) -> Result<Self> {
        let (input, wanted, bookmark) = (Arc::new(input), Arc::new(()), position.bookmark.clone());
        let pipe = input.is_pipe().then(|| OpenPipe::of(place));
        let (own_input, own_place) = (input.clone(), place.clone());
        let steps: Box<dyn Iterator<Item = _> + Send> = if pipe.is_some() {
            let pipe =
                Pipe::open(own_input, config.follow, own_place, bookmark).map_err(|error| {
                    Error::fatal(format!("cannot read {}: {error}", input.path.display()))
                })?;
            Box::new(pipe.all().map(|job| job.map(Step::Chunk)))
        } else if config.follow {
            let roster = position.roster();
            let at_end = roster.is_none() && config.from == Some(Beginning::End);
            Box::new(
                Follower::new(
                    own_input,
                    own_place,
                    Arc::downgrade(&wanted),
                    roster.unwrap_or_default(),
                    at_end,
                )
                .all(),
            )
        } else {
            Box::new(
                Files::new(own_input, own_place, bookmark).all().map(|job| job.map(Step::Chunk)),
            )
        };
        // A rate counts the records that are read, so none may be filtered out before it.
        let (mut decoder, mut head_start) =
            (Decoder::new(input.clone()), config.rate.is_none().then(|| place.head_start()));
        let work = move |step: std::result::Result<Step, String>| match step? {
            Step::Chunk(job) => {
                Ok(Ready::Delivery(Delivery::new(decoder.decode(job)?, head_start.as_mut()).into()))
            }
            Step::News(news) => Ok(Ready::News(news)),
        };
        Ok(Self {
            ready: InOrder::spawn(place.threads(), steps, work)?,
            in_hand: None,
            total_bytes: input.total_bytes().filter(|_| !config.follow),
            pacer: config.rate.map(|rate| Pacer::new(rate, 0, 1)),
            has_times: config.time.is_some(),
            pipe,
            is_caught_up: false,
            _wanted: wanted,
        })
    }

    pub async fn emit(
        &mut self,
        position: &mut Position,
        out: &mut Emitter<Record>,
    ) -> Result<Flow> {
        let delivery = match &mut self.in_hand {
            Some(delivery) if !delivery.records.is_empty() => delivery,
            done => {
                // A pipe cannot tell, but one with a backlog is not waited for.
                if !self.is_caught_up && self.pipe.is_none() {
                    out.behind();
                }
                match self.ready.next().await?.transpose().map_err(Error::fatal)? {
                    Some(Ready::Delivery(next)) => done.insert(next),
                    Some(Ready::News(news)) => {
                        self.take_in(news, position, out);
                        return Ok(Flow::More);
                    }
                    None => {
                        if out.place().run_has_checkpoints() && out.place().upstream().is_endless {
                            tokio::time::sleep(SIGNAL_GRACE).await;
                        }
                        return Ok(Flow::End);
                    }
                }
            }
        };
        self.is_caught_up = false;
        out.behind();
        // Records that are a small part of their chunk get copied out of it, so it goes whole if it can.
        let left = delivery.records.len();
        let mut count = if left <= 8 * out.room() { left } else { out.room() };
        if let Some(pacer) = self.pacer.as_mut().filter(|_| count > 0) {
            count = pacer.grant(count).await;
            if !self.has_times {
                delivery.records.retime(count, Time::now());
            }
        }
        let bookmark = delivery.emit(count, out);
        self.pipe.iter().for_each(|pipe| pipe.delivered(&bookmark));
        position.advance(bookmark);
        if let Some(total) = self.total_bytes {
            out.progress(delivery.bytes_done, total);
        }
        Ok(Flow::More)
    }

    fn take_in(&mut self, news: News, position: &mut Position, out: &mut Emitter<Record>) {
        match news {
            News::Files(changes) => {
                // After a crash, a file that no checkpoint knows of could be rotated away unread.
                out.checkpoint_soon();
                position.change_files(changes);
            }
            News::Backlogs(has_several) => {
                out.hold_watermark(if has_several { Time::MIN } else { Time::MAX })
            }
            News::CaughtUp => self.is_caught_up = true,
        }
    }
}
