use std::time::Duration;

use brisa_record::{Record, RecordKey};
use brisa_runtime::{Context, Declaration, Error, Place, Result, Time, Worker};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::doubts::{doubt_times, note_disorder};

/// Drops a key's repeats.
///
/// Emits a key's first record, and then none until that one is `within` old.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Dedupe {
    /// Such as "10m", in event time. On finite input it may be left out, for one record a key.
    #[schemars(with = "Option<String>")]
    within: Option<Duration>,
}

impl Dedupe {
    #[inline]
    fn later(&self, time: Time) -> Time {
        self.within.map_or(Time::MAX, |within| time + within)
    }
}

impl Worker for Dedupe {
    type In = Record;
    type Key = RecordKey;
    /// The time of the key's last record that passed.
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

    fn start(&mut self, place: &Place) -> Result {
        self.within.inspect(|_| doubt_times(place, "within"));
        Ok(())
    }

    #[inline]
    fn process(
        &mut self,
        record: &Record,
        passed_at: &mut Option<Time>,
        context: &mut Context<Self>,
    ) -> Result {
        let (time, watermark) = (context.time(), context.watermark());
        let later = |time: Time| self.later(time);
        match *passed_at {
            Some(passed_at) if time < passed_at && self.within.is_some() => {
                note_disorder(context.place())
            }
            Some(passed_at) if time < later(passed_at) => {}
            _ if later(time) < watermark => {
                return Err(Error::reject(format_args!(
                    "too late to tell whether it is a repeat: it is more than `within` behind the watermark, {watermark}; a greater `max_delay` waits longer"
                )));
            }
            _ => {
                *passed_at = Some(time);
                // Until then a record that is not too late could be a repeat of this one.
                if context.place().upstream().can_be_late {
                    context.set_event_timer("forget", later(later(time)));
                }
                context.emit(record.share());
            }
        }
        Ok(())
    }

    fn timer(
        &mut self,
        name: &str,
        passed_at: &mut Option<Time>,
        context: &mut Context<Self>,
    ) -> Result {
        // `within` may have grown since the timer was set.
        match passed_at.map(|time| self.later(self.later(time))).filter(|due| *due > context.time())
        {
            Some(due) => context.set_event_timer(name, due),
            None => *passed_at = None,
        }
        Ok(())
    }
}
