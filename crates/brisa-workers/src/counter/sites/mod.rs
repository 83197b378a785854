//! A counter that several sites share.
//!
//! Each key has a **ledger**: what each site has counted. A timer emits this site's changed counts to the companion
//! `publish`, whose outbox lets out only what a checkpoint holds. The companion `peers` brings in the others'.

mod link;
mod peers;
mod publish;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use brisa_nats::{Server, Tls, Urls};
use brisa_record::RecordKey;
use brisa_runtime::{Context, Declaration, Input, Keyed, Output, Place, Result, Time, worker};
use brisa_state::{Delta, DeltaCounter};
use link::{Link, Shared};
use peers::{Peers, Resend};
use publish::Publish;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Counter;
use super::totals::Totals;
use crate::sparse::Sparse;

pub(super) const SEND_TIMER: &str = "send";
const SEND_EVERY: Duration = Duration::from_secs(1);
/// While it is cut off, each changed key tries again within this time.
const RETRY_WITHIN: Duration = Duration::from_secs(4);

const PEERS: Input<News> = Input::opaque("peers");
const RESEND: Input<()> = Input::opaque("resend");
const PUBLISH: Output<News> = Output::opaque("publish");

#[derive(Clone, Deserialize, JsonSchema)]
pub(super) struct Replicate {
    /// The NATS server, as for `nats`.
    #[schemars(with = "String")]
    url: Urls,
    /// This site's name.
    site: String,
    /// Those of all sites, this one included.
    sites: Vec<String>,
    /// A `.creds` file.
    credentials: Option<PathBuf>,
    /// PEM files, as for `nats`.
    tls: Option<Tls>,
}

/// One site's count for a key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct News {
    /// The site, a slash, and a number for the state that it counts in. So a site that starts over is a further one.
    author: Arc<str>,
    key: RecordKey,
    /// That of the period.
    start: Option<Time>,
    delta: Delta,
}

impl Keyed for News {
    type Key = RecordKey;

    fn key(&self) -> &RecordKey {
        &self.key
    }
}

impl Replicate {
    pub fn declare(&self, counter: &Counter, stage: &mut Declaration<Counter>) {
        let server = Server {
            urls: self.url.clone(),
            credentials: self.credentials.clone(),
            tls: self.tls.clone(),
        };
        if let Some((option, reason)) = server.fault() {
            stage.refuse("replicate", format_args!("`{option}`: {reason}"));
        } else if !self.sites.contains(&self.site) {
            stage.refuse(
                "replicate",
                format_args!("`sites` must hold this site, `{}`, too", self.site),
            );
        } else if self.all().len() < self.sites.len() {
            stage.refuse("replicate", "`sites` holds a name twice");
        }
        stage.refuse_if("replicate", |taken| {
            (!taken.upstream.is_endless).then(|| {
                "the input is finite, so the run would end before the sites agree".to_owned()
            })
        });
        stage.state_depends_on("replicate.site", &self.site);
        stage.input(PEERS, take_news);
        stage.broadcast_input(RESEND, resend);
        stage.output(PUBLISH);
        let shared = Shared {
            server,
            site: self.site.clone(),
            terms: format!(
                "sites {:?}, min {}, max {}, reset {}",
                self.all(),
                shown(&counter.min),
                shown(&counter.max),
                shown(&counter.reset)
            ),
        };
        let own = shared.clone();
        stage.companion("peers", &worker!(move || Peers::new(own.clone())));
        stage.companion("resend", &worker!(|| Resend));
        stage.companion("publish", &worker!(move || Publish::new(shared.clone())));
    }

    fn all(&self) -> BTreeSet<&String> {
        self.sites.iter().collect()
    }

    pub fn start(&self, place: &Place) -> Site {
        let rank = self.all().into_iter().take_while(|site| **site != self.site).count();
        Site {
            name: self.site.clone(),
            rank: rank as i128,
            sites: self.sites.len() as i128,
            link: Link::of(place),
        }
    }
}

fn shown(option: &Option<impl ToString>) -> String {
    option.as_ref().map_or("none".to_owned(), ToString::to_string)
}

/// Whether these counts are that site's, in this state or another.
fn is_by(author: &str, site: &str) -> bool {
    author.rsplit_once('/').is_some_and(|(own, _)| own == site)
}

pub(super) struct Site {
    name: String,
    /// Its place among the sites, by name.
    rank: i128,
    sites: i128,
    link: Arc<Link>,
}

impl Site {
    /// Counts a change, if this site's share of the bounds allows it.
    pub fn admit(
        &self,
        ledger: &mut Sparse<DeltaCounter>,
        period: Option<i64>,
        (change, bounds): (i128, RangeInclusive<i128>),
        context: &mut Context<Counter>,
    ) -> bool {
        let (counter, _) = ledger.entry(period.unwrap_or_default(), DeltaCounter::default);
        let earlier: i128 = counter
            .others()
            .filter(|(author, _)| is_by(author, &self.name))
            .map(|(_, count)| count)
            .sum();
        let (spent, was_sent) = (counter.own() + earlier + change, !counter.is_unsent());
        if (change > 0 && spent > self.share(*bounds.end()))
            || (change < 0 && spent < self.share(*bounds.start()))
        {
            return false;
        }
        counter.add(change);
        if was_sent && change != 0 {
            context.set_timer(SEND_TIMER, super::totals::until_next(SEND_EVERY, context.now()));
        }
        true
    }

    /// The shares add up to the bound, and differ by 1 at most.
    fn share(&self, bound: i128) -> i128 {
        bound.div_euclid(self.sites) + i128::from(self.rank < bound.rem_euclid(self.sites))
    }
}

impl Counter {
    fn site(&self) -> &Site {
        self.site.as_ref().expect("only a replicated counter has these ports and timers")
    }

    /// Emits the key's changed counts. If the link has no room, they stay in its state, where later changes join them.
    pub(super) fn send(&mut self, totals: &mut Totals, context: &mut Context<Self>) {
        let (link, calendar) = (
            &self.site().link,
            self.running.as_ref().and_then(|running| running.calendar.as_ref()),
        );
        for (period, counter) in
            totals.shared().1.iter_mut().filter(|(_, counter)| counter.is_unsent())
        {
            let Some(author) = link.reserve(context.key()) else {
                let within = if link.is_up() { SEND_EVERY } else { RETRY_WITHIN };
                return context.set_timer(SEND_TIMER, within.mul_f32(0.05 + fastrand::f32()));
            };
            let start = calendar.map(|calendar| calendar.start(period));
            context.emit_to(
                PUBLISH,
                News { author, key: context.key().clone(), start, delta: counter.take_whole() },
            );
        }
    }
}

fn take_news(
    counter: &mut Counter,
    news: &News,
    totals: &mut Totals,
    context: &mut Context<Counter>,
) -> Result {
    let running = counter.running();
    // A period that this site has forgotten is of no more use to it.
    let Ok(period) = running.period_of(news.start.unwrap_or(Time::MAX), context.watermark()) else {
        return Ok(());
    };
    let (sum, ledger) = totals.shared();
    let (entry, _) = ledger.entry(period.unwrap_or_default(), DeltaCounter::default);
    let before = entry.value();
    entry.merge(&news.author, news.delta);
    running.change(sum, period, context, |sum| sum.add(entry.value() - before));
    Ok(())
}

fn resend(_: &mut Counter, (): &(), totals: &mut Totals, context: &mut Context<Counter>) -> Result {
    totals.shared().1.iter_mut().for_each(|(_, counter)| counter.forget_sent());
    context.set_timer(SEND_TIMER, SEND_EVERY.mul_f32(fastrand::f32()));
    Ok(())
}
