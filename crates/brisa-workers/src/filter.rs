use brisa_expression::Expression;
use brisa_record::Record;
use brisa_runtime::{Context, Declaration, NoKey, Result, Time, Worker};
use schemars::JsonSchema;
use serde::Deserialize;

/// Passes on the records that meet a condition.
///
/// A comparison with a missing value is false. A record that the condition cannot be worked out
/// for is a dead letter.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Filter {
    /// An expression, such as 'status == "ok" && bytes / 1024 > 8'.
    #[serde(rename = "where")]
    #[schemars(with = "String")]
    condition: Expression,
}

pub(crate) fn declare_condition<W>(
    stage: &mut Declaration<W>,
    option: &str,
    condition: &Expression,
) {
    condition.fields().for_each(|field| stage.needs_field(option, field));
    if !condition.may_be_condition() {
        stage.refuse(option, "it must be true or false, as a comparison is");
    }
}

impl Filter {
    #[inline]
    fn passes(&self, record: &Record, time: Time) -> Result<bool> {
        Ok(self.condition.test(record, time.as_nanos())?)
    }
}

impl Worker for Filter {
    type In = Record;
    type Key = NoKey;
    type State = ();
    type Out = Record;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.selects(Self::passes);
        declare_condition(stage, "where", &self.condition);
        if self.condition.is_constant() && self.condition.to_string().starts_with(['"', '\'']) {
            tracing::warn!(
                "`{}` reads no field; one whose name has spaces is written record[\"its name\"]",
                self.condition
            );
        }
        stage.keeps_fields();
    }

    #[inline]
    fn process(&mut self, record: &Record, (): &mut (), context: &mut Context<Self>) -> Result {
        if self.passes(record, context.time())? {
            context.emit(record.share());
        }
        Ok(())
    }
}
