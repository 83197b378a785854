//! Holds a stage's records to the fields that it needs, where the check could not know them.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use brisa_record::{Field, Record};
use brisa_topology::list_fields;

use super::AnyBatch;

/// An endless run has no summary for long, so it warns of a field after this many records.
const PATIENCE: usize = 1000;

/// One for each stage.
pub(crate) struct Audit {
    /// Each with whether a record has had it.
    needed: Vec<(Field, AtomicBool)>,
    /// How many of those, from the first, every CSV file must have.
    required: usize,
    /// How many records were searched for one.
    searched: AtomicUsize,
    warns: bool,
}

impl Audit {
    pub fn new<'a>(
        required: impl Iterator<Item = &'a String>,
        wanted: impl Iterator<Item = &'a String>,
        warns: bool,
    ) -> Self {
        let (required, wanted) = (BTreeSet::from_iter(required), BTreeSet::from_iter(wanted));
        let names = required.iter().chain(wanted.difference(&required));
        let needed = names.map(|name| (Field::new(name), AtomicBool::new(false))).collect();
        Self { needed, required: required.len(), searched: AtomicUsize::new(0), warns }
    }

    /// Fails if a CSV file's header lacks one.
    pub fn inspect(&self, batch: &dyn AnyBatch) -> Result<(), String> {
        let applies = batch.stages_ahead() == 0 && !self.needed.is_empty();
        let Some(batch) = batch.downcast::<Record>().filter(|_| applies) else {
            return Ok(());
        };
        for record in Record::one_of_each_shape(&batch.items) {
            if let Some(file) = record.header_of()
                && let Some((field, _)) = self.needed[..self.required]
                    .iter()
                    .find(|(field, _)| field.get(record).is_none())
            {
                let columns = list_fields(record.fields().map(|(name, _)| name));
                return Err(format!("{file} has no column `{}`; it has {columns}", field.name()));
            }
        }
        let mut any_unseen = false;
        for (field, seen) in self.needed.iter().filter(|(_, seen)| !seen.load(Relaxed)) {
            match batch.items.iter().any(|record| field.get(record).is_some()) {
                true => seen.store(true, Relaxed),
                false => any_unseen = true,
            }
        }
        if any_unseen {
            let before = self.searched.fetch_add(batch.items.len(), Relaxed);
            if self.warns && before < PATIENCE && before + batch.items.len() >= PATIENCE {
                self.unseen().for_each(|field| {
                    tracing::warn!("no record has had the field `{field}` so far")
                });
            }
        }
        Ok(())
    }

    /// The fields that no record has had, if there has been one.
    pub fn unseen(&self) -> impl Iterator<Item = &str> {
        let is_unseen = |seen: &AtomicBool| self.searched.load(Relaxed) > 0 && !seen.load(Relaxed);
        self.needed.iter().filter(move |(_, seen)| is_unseen(seen)).map(|(field, _)| field.name())
    }
}
