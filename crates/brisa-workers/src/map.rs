use std::collections::BTreeMap;

use brisa_expression::Expression;
use brisa_record::{Field, OwnedValue, Record};
use brisa_runtime::{Context, Declaration, Error, NoKey, Place, Result, Worker};
use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::Deserialize;

/// Computes fields, and picks which to keep.
///
/// It applies `set`, then `keep`, then `drop`. Every expression sees the record as it came in.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Map {
    /// Names and their expressions, such as { kib = "bytes / 1024" }. A field of that name is
    /// replaced, and a new one comes last.
    #[serde(default)]
    #[schemars(with = "Option<BTreeMap<String, String>>")]
    set: IndexMap<String, Expression>,
    /// The only fields to keep, in this order. A dotted path picks a nested one, under that name.
    #[schemars(with = "Option<Vec<String>>")]
    keep: Option<IndexSet<String>>,
    /// Fields to remove. A dotted path removes a nested one.
    #[serde(default)]
    drop: Vec<String>,
    #[serde(skip)]
    kept: Vec<Field>,
}

impl Worker for Map {
    type In = Record;
    type Key = NoKey;
    type State = ();
    type Out = Record;

    fn declare(&self, stage: &mut Declaration<Self>) {
        stage.pure();
        stage.changes_only(self.set.keys());
        self.set
            .values()
            .flat_map(Expression::fields)
            .for_each(|field| stage.needs_field("set", field));
        let is_set = |name: &str| {
            [name, name.split('.').next().unwrap_or(name)]
                .iter()
                .any(|name| self.set.contains_key(*name))
        };
        let kept = self.keep.iter().flatten().map(|name| ("keep", name));
        for (option, name) in kept.chain(self.drop.iter().map(|name| ("drop", name))) {
            if !is_set(name) {
                stage.needs_field(option, name);
            }
        }
        if self.keep.as_ref().is_some_and(IndexSet::is_empty) {
            stage.refuse("keep", "it would keep no field");
        }
        let (set, keep, drop) =
            (Vec::from_iter(self.set.keys().cloned()), self.keep.clone(), self.drop.clone());
        stage.emits_fields(move |taken| {
            let fields =
                keep.clone().or_else(|| Some(taken.all?.iter().chain(&set).cloned().collect()))?;
            Some(fields.into_iter().filter(|name| !drop.contains(name)).collect())
        });
    }

    fn start(&mut self, _: &Place) -> Result {
        self.kept = self.keep.iter().flatten().map(|name| Field::new(name)).collect();
        Ok(())
    }

    fn process(&mut self, record: &Record, (): &mut (), context: &mut Context<Self>) -> Result {
        let mut changed = record.share();
        for (name, expression) in &self.set {
            let value = expression.value(record, context.time().as_nanos());
            changed.set(
                name,
                value.map_err(|error| Error::reject(format_args!("field `{name}`: {error}")))?,
            );
        }
        if self.keep.is_some() {
            let fields = self
                .kept
                .iter()
                .filter_map(|field| Some((field.name(), OwnedValue::from(field.get(&changed)?))));
            changed = Record::from_fields(fields);
        }
        self.drop.iter().for_each(|name| changed.remove(name));
        context.emit(changed);
        Ok(())
    }
}
