//! Brings in the other sites' counts, and their requests for all of this one's.

use std::sync::Arc;

use brisa_nats::{Bookmark, Event, Reader};
use brisa_runtime::{Emitter, Flow, Generator, Place, Result, Time};
use brisa_state::Delta;
use serde::{Deserialize, Serialize};

use super::link::{Channel, Count, Link, Message, Shared};
use super::{News, is_by};
use crate::nats::trouble;

pub(super) struct Peers {
    shared: Shared,
    running: Option<(Channel, Arc<Link>)>,
    reader: Option<Reader>,
    began: Time,
    has_warned: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Position {
    /// No count with this name leaves before a checkpoint holds it here.
    author: Option<Arc<str>>,
    bookmark: Bookmark,
    resends: u64,
    /// It has missed messages, and has yet to say so.
    must_ask: bool,
}

impl Peers {
    pub fn new(shared: Shared) -> Self {
        Self { shared, running: None, reader: None, began: Time::now(), has_warned: false }
    }

    async fn receive(&mut self, position: &mut Position, out: &mut Emitter<News>) -> Result {
        let (channel, link) = self.running.as_mut().expect("`start` runs first");
        // After a failure, the stream may be gone too.
        if !link.is_up() || self.reader.is_none() {
            self.reader = Some(Reader::new(
                channel.open(&self.shared.server).await?,
                &channel.stream,
                position.bookmark,
            ));
        }
        if position.must_ask {
            channel.send(&self.shared.server, &Message::Resend).await?;
            position.must_ask = false;
        }
        let reader = self.reader.as_mut().expect("it has just been made");
        reader.wait().await.map_err(trouble)?;
        while out.room() > 0
            && let Some(event) = reader.take()
        {
            let before = std::mem::replace(&mut position.bookmark, reader.bookmark());
            position.must_ask |= !matches!(event, Event::Message { .. })
                || position.bookmark.sequence != before.sequence + 1;
            let Event::Message { payload, .. } = event else { continue };
            match rmp_serde::from_slice(&payload) {
                Ok(Message::Resend) => position.resends += 1,
                Ok(Message::Counts { author, .. }) if Some(&author) == position.author.as_ref() => {
                }
                Ok(Message::Counts { author, terms, counts }) => {
                    let Shared { site, terms: own, .. } = &self.shared;
                    // Older ones may be from before a change, or before `--fresh`.
                    let is_live = Time::from_nanos(position.bookmark.stored_at) > self.began;
                    if is_live
                        && (terms != *own || is_by(&author, site))
                        && !std::mem::replace(&mut self.has_warned, true)
                    {
                        match terms == *own {
                            true => tracing::warn!(
                                "another process counts as the site `{site}` too, so a bound does not hold; give each its own name"
                            ),
                            false => tracing::warn!(
                                "{author} has {terms}, and this site {own}; a bound holds only if they agree"
                            ),
                        }
                    }
                    let news = |(key, start, version, total): Count| News {
                        author: author.clone(),
                        key,
                        start,
                        delta: Delta { version, total: total.into() },
                    };
                    out.extend(counts.into_iter().map(news));
                }
                Err(error) => out.reject(
                    &payload.escape_ascii().to_string(),
                    None,
                    format_args!("it is no site's message: {error}"),
                ),
            }
        }
        link.resends.send_replace(position.resends);
        Ok(())
    }
}

impl Generator for Peers {
    type Out = News;
    type Position = Position;

    async fn start(&mut self, position: &Position, place: &Place) -> Result {
        let link = Link::of(place);
        link.resends.send_replace(position.resends);
        self.running = Some((Channel::new(place), link));
        Ok(())
    }

    async fn generate(&mut self, position: &mut Position, out: &mut Emitter<News>) -> Result<Flow> {
        let link = Link::of(out.place());
        let Some(author) = &position.author else {
            position.author = Some(format!("{}/{:x}", self.shared.site, fastrand::u64(..)).into());
            return Ok(Flow::More);
        };
        link.author.get_or_init(|| author.clone());
        let outcome = self.receive(position, out).await;
        link.set_up(outcome.is_ok());
        outcome.map(|()| Flow::More)
    }
}

/// Has each key send its counts again, as often as `peers` has seen that asked for.
pub(super) struct Resend;

impl Generator for Resend {
    type Out = ();
    type Position = u64;

    async fn generate(&mut self, done: &mut u64, out: &mut Emitter<()>) -> Result<Flow> {
        let mut asked = Link::of(out.place()).resends.subscribe();
        *done = *asked.wait_for(|asked| asked > done).await?;
        out.emit(());
        Ok(Flow::More)
    }
}
