use brisa_record::Record;
use brisa_runtime::{Declaration, Emitter, Flow, Generator, Place, Result, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::pacer::{Pacer, Rate};

/// Counts from 0.
///
/// Emits `{n, time}`. Several workers share the numbers, and the rate.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Tick {
    /// How many records to emit. Without it, the stage is endless.
    limit: Option<u64>,
    /// Records a second. Without it, as many as the targets take.
    rate: Option<Rate>,
    #[serde(skip)]
    pacer: Option<Pacer>,
}

#[derive(Serialize)]
struct Row<'a> {
    n: u64,
    time: &'a str,
}

impl Generator for Tick {
    type Out = Record;
    /// How many this worker has emitted.
    type Position = u64;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.shares_work();
        stage.emits_fields(|_| Some(vec!["n".to_owned(), "time".to_owned()]));
        if self.limit.is_none() {
            stage.endless();
        }
    }

    async fn start(&mut self, _: &u64, place: &Place) -> Result {
        self.pacer = self.rate.map(|rate| Pacer::new(rate, place.index(), place.count()));
        Ok(())
    }

    async fn generate(&mut self, emitted: &mut u64, out: &mut Emitter<Record>) -> Result<Flow> {
        let (index, count) = (out.place().index() as u64, out.place().count() as u64);
        let share = self.limit.unwrap_or(u64::MAX).saturating_sub(index).div_ceil(count);
        let mut batch = share.saturating_sub(*emitted).min(out.room() as u64);
        if let Some(pacer) = self.pacer.as_mut().filter(|_| batch > 0) {
            batch = pacer.grant(batch as usize).await as u64;
        }
        let now = Time::now();
        let time = &now.to_string();
        let rows = (*emitted..*emitted + batch).map(|turn| Row { n: turn * count + index, time });
        for record in Record::serialize_each(&Vec::from_iter(rows)) {
            out.emit_at(now, record?);
        }
        *emitted += batch;
        if self.limit.is_some() {
            out.progress(*emitted, share);
        }
        Ok(if *emitted >= share { Flow::End } else { Flow::More })
    }
}
