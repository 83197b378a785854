//! Flags a user who opens many different pages in a short time. Each user's state is a TTL map of the
//! pages, and a ring of clicks by the minute, which the alert shows.
//!
//!     cargo run --release --example crawlers -- run examples/crawlers/crawlers.toml

use std::time::Duration;

use brisa::state::{Ring, Slot, TtlMap, Update};
use brisa::{Context, Declaration, Error, Record, RecordKey, Result, Worker, worker};
use serde::{Deserialize, Serialize};

const MINUTES: usize = 5;

#[derive(Deserialize)]
struct Crawlers {
    pages: usize,
    within: Duration,
}

#[derive(Serialize, Deserialize)]
struct Visitor {
    pages: TtlMap<String, ()>,
    clicks: Ring<u32>,
    /// The one at the ring's index 0.
    minute: i64,
}

impl Default for Visitor {
    fn default() -> Self {
        let clicks = Ring::new(MINUTES, Update::Sum).expect("it is short");
        Self { pages: TtlMap::default(), clicks, minute: i64::MIN }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Alert {
    user: String,
    /// Newest first.
    clicks_by_minute: Vec<u32>,
}

impl Worker for Crawlers {
    type In = Record;
    type Key = RecordKey;
    type State = Visitor;
    type Out = Alert;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.needs_order();
    }

    fn process(
        &mut self,
        click: &Record,
        visitor: &mut Visitor,
        context: &mut Context<Self>,
    ) -> Result {
        let page = click.get("page").ok_or_else(|| Error::reject("it has no `page`"))?.to_string();
        let (now, Visitor { pages, clicks, minute }) = (context.time(), visitor);
        let own = now.as_nanos().div_euclid(60_000_000_000);
        if own > *minute {
            clicks.push_many(own.abs_diff(*minute), Slot::Empty)?;
            *minute = own;
        }
        clicks.update(minute.abs_diff(own) as usize, 1)?;

        pages.clean(now);
        let before = pages.len();
        pages.put(page, (), self.within, now);
        if before < self.pages && pages.len() == self.pages {
            let clicks_by_minute = clicks.iter().map(|slot| slot.number().unwrap_or(0)).collect();
            context.emit(Alert { user: context.key().to_string(), clicks_by_minute });
        }
        context
            .set_event_timer("forget", now + self.within.max(Duration::from_mins(MINUTES as u64)));
        Ok(())
    }

    fn timer(&mut self, _: &str, _: &mut Visitor, context: &mut Context<Self>) -> Result {
        context.retire();
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    brisa::main(workers())
}

fn workers() -> brisa::Registry {
    brisa::builtins().with("crawlers", worker!(Crawlers))
}

#[test]
fn only_pages_that_are_recent_count_and_an_idle_user_is_forgotten() -> Result {
    use brisa::{TestKit, Time};

    let mut kit =
        TestKit::keyed_by(Crawlers { pages: 2, within: Duration::from_secs(30) }, &["user"]);
    for (second, page) in [(0, "/a"), (10, "/a"), (120, "/b"), (125, "/c")] {
        kit.send_at(Time::from_secs(second), Record::new().with("user", "u1").with("page", page))?;
    }
    assert_eq!(kit.emitted(), [Alert { user: "u1".into(), clicks_by_minute: vec![2, 0, 2, 0, 0] }]);
    kit.watermark(Time::from_secs(425))?;
    assert_eq!(kit.live_keys(), 0);
    Ok(())
}

#[test]
fn its_topology_is_sound() {
    let topology = brisa::Topology::parse(include_str!("crawlers.toml")).unwrap();
    assert_eq!(workers().check(&topology).unwrap().nodes.len(), 3);
}
