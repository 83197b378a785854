use std::time::Duration;

use brisa_record::{Record, RecordKey};
use brisa_runtime::{Context, Declaration, Result, Worker};
use schemars::JsonSchema;
use serde::Deserialize;

/// Shows where routing sends each record.
///
/// Emits each record plus `worker`: the worker's index, or its key in a dynamic stage.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Debug {
    /// How long to sleep for each record, such as "1ms", to stand in for a slow stage.
    #[schemars(with = "Option<String>")]
    delay: Option<Duration>,
}

impl Worker for Debug {
    type In = Record;
    type Key = RecordKey;
    type State = ();
    type Out = Record;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.stateless();
        if self.delay.is_some() {
            stage.blocking();
        }
    }

    fn process(&mut self, record: &Record, (): &mut (), context: &mut Context<Self>) -> Result {
        if let Some(delay) = self.delay {
            std::thread::sleep(delay);
        }
        let place = context.place();
        context.emit(match place.is_dynamic() {
            true => record.share().with("worker", context.key()),
            false => record.share().with("worker", place.index()),
        });
        Ok(())
    }
}
