//! Tells the other sites this one's counts.

use std::sync::Arc;

use brisa_runtime::{Declaration, Items, Place, Result, Sink};

use super::News;
use super::link::{Channel, Link, Message, Shared};

pub(super) struct Publish {
    shared: Shared,
    running: Option<(Channel, Arc<Link>)>,
}

impl Publish {
    pub fn new(shared: Shared) -> Self {
        Self { shared, running: None }
    }
}

impl Sink for Publish {
    type In = News;
    type Position = ();

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.outbox();
    }

    async fn start(&mut self, (): &mut (), place: &Place) -> Result {
        self.running = Some((Channel::new(place), Link::of(place)));
        Ok(())
    }

    /// A retry may repeat some, which does no harm.
    async fn write(&mut self, items: &Items<'_, News>, (): &mut ()) -> Result {
        let (channel, link) = self.running.as_mut().expect("`start` runs first");
        let mut parts = Vec::from_iter(items.first().map(|_| 0..items.len()));
        while let Some(part) = parts.pop() {
            let counts = items[part.clone()].iter().map(|news| {
                (news.key.clone(), news.start, news.delta.version, news.delta.total.into())
            });
            let message = Message::Counts {
                author: items[0].author.clone(),
                terms: self.shared.terms.clone(),
                counts: counts.collect(),
            };
            match channel.send(&self.shared.server, &message).await {
                Err(error) if error.is_retry() || error.is_fatal() => return Err(error),
                Err(too_large) if part.len() == 1 => items.reject(part.start, too_large),
                Err(_) => parts.extend([
                    part.start + part.len() / 2..part.end,
                    part.start..part.start + part.len() / 2,
                ]),
                Ok(()) => {}
            }
        }
        items.iter().for_each(|news| link.release(&news.key));
        Ok(())
    }
}
