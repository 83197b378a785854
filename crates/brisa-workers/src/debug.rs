use std::time::Duration;

use brisa_expression::Expression;
use brisa_record::{Record, RecordKey};
use brisa_runtime::{Context, Declaration, Result, Worker};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::filter::declare_condition;

/// Shows where routing sends each record.
///
/// Emits each record plus `worker`: the worker's index, or its key in a dynamic stage.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Debug {
    /// How long to sleep for each record, such as "1ms", to stand in for a slow stage.
    #[schemars(with = "Option<String>")]
    delay: Option<Duration>,
    /// A condition. The worker panics on a record that meets it, to show supervision at work.
    #[schemars(with = "Option<String>")]
    panic_if: Option<Expression>,
}

impl Worker for Debug {
    type In = Record;
    type Key = RecordKey;
    type State = ();
    type Out = Record;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.stateless();
        stage.adds_fields(["worker"]);
        if let Some(condition) = &self.panic_if {
            declare_condition(stage, "panic_if", condition);
        }
        if self.delay.is_some() {
            stage.blocking();
        }
    }

    fn process(&mut self, record: &Record, (): &mut (), context: &mut Context<Self>) -> Result {
        if let Some(delay) = self.delay {
            std::thread::sleep(delay);
        }
        if let Some(condition) = &self.panic_if
            && condition.test(record, context.time().as_nanos())?
        {
            panic!("`{condition}` holds");
        }
        let place = context.place();
        context.emit(match place.is_dynamic() {
            true => record.share().with("worker", context.key()),
            false => record.share().with("worker", place.index()),
        });
        Ok(())
    }
}
