use std::time::Duration;

use brisa_record::{Record, RecordKey};
use brisa_runtime::{Context, Declaration, Result, Time, Worker};
use schemars::JsonSchema;
use serde::Deserialize;

/// Drops a key's repeats.
///
/// Emits a key's first record, and then none until that one is `within` old.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Dedupe {
    /// Such as "10m", in event time. On finite input it may be left out, for one record a key.
    #[schemars(with = "Option<String>")]
    within: Option<Duration>,
}

impl Worker for Dedupe {
    type In = Record;
    type Key = RecordKey;
    /// Until when the key's records are dropped.
    type State = Option<Time>;
    type Out = Record;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.needs_order();
        stage.keeps_fields();
        if self.within.is_none() {
            stage.refuse_if("within", |taken| {
                taken.upstream.is_endless.then(|| {
                    "on endless input it is required, or no key would ever be forgotten".to_owned()
                })
            });
        }
    }

    #[inline]
    fn process(
        &mut self,
        record: &Record,
        until: &mut Option<Time>,
        context: &mut Context<Self>,
    ) -> Result {
        // A late record counts from the watermark, or its key would be forgotten before its repeats came.
        let now = context.time().max(context.watermark());
        if until.is_none_or(|until| until <= now) {
            let until = *until.insert(self.within.map_or(Time::MAX, |within| now + within));
            if context.place().upstream().can_be_late {
                context.set_event_timer("forget", until);
            }
            context.emit(record.share());
        }
        Ok(())
    }

    fn timer(&mut self, _: &str, until: &mut Option<Time>, _: &mut Context<Self>) -> Result {
        *until = None;
        Ok(())
    }
}
