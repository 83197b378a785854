//! The rows that a stateful worker makes: the key's fields, and then its own.

use std::time::Duration;

use brisa_record::{OwnedValue, Record, RecordKey, RowBuilder};
use brisa_runtime::{Context, Declaration, Place, Taken, Time, Worker};

/// The rows of one call share a chunk of at most about this size.
const CHUNK_BYTES: usize = 64 << 10;
const REMEMBERED_TIMES: usize = 509;

/// A worker that keeps state for each key of its records.
pub(crate) trait OnRecords: Worker<In = Record, Key = RecordKey, Out = Record> {}

impl<W: Worker<In = Record, Key = RecordKey, Out = Record>> OnRecords for W {}

/// Tells the check the fields of the rows, and refuses `option` if a name is there twice.
pub(crate) fn declare_rows<W>(
    stage: &mut Declaration<W>,
    option: &str,
    own: impl Fn(Taken) -> Vec<String> + Clone + Send + Sync + 'static,
) {
    let all = move |taken: Taken| [taken.key, &own(taken)].concat();
    let names = all.clone();
    stage.emits_fields(move |taken| Some(names(taken)));
    stage.refuse_if(option, move |taken| {
        let mut seen = ahash::AHashSet::new();
        let twice = all(taken).into_iter().find(|name| !seen.insert(name.clone()))?;
        Some(format!("its rows would have two fields called `{twice}`; rename one, a key with a `map` before it"))
    });
}

/// The time of a window's row.
pub(crate) fn just_before(end: Time) -> Time {
    end - Duration::from_nanos(1)
}

pub(crate) struct KeyedRows {
    builder: RowBuilder,
    /// Of the rows that wait in the builder.
    times: Vec<Time>,
    /// Every key has the same windows, so their bounds are spelled once.
    spelled: Vec<(Time, OwnedValue)>,
    values: Vec<OwnedValue>,
}

impl KeyedRows {
    pub fn new(place: &Place, own: &[String]) -> Self {
        let key = place.key_fields().iter().map(|field| field.name());
        Self {
            builder: RowBuilder::new(key.chain(own.iter().map(String::as_str))),
            times: Vec::new(),
            spelled: vec![(Time::MIN, Time::MIN.into()); REMEMBERED_TIMES],
            values: Vec::new(),
        }
    }

    /// Gives the row in the making its next value.
    #[inline]
    pub fn value(&mut self, value: impl Into<OwnedValue>) -> &mut Self {
        self.values.push(value.into());
        self
    }

    /// [`value`](Self::value) for a time that many rows share.
    #[inline]
    pub fn bound(&mut self, time: Time) -> &mut Self {
        let known = &mut self.spelled[time.as_nanos() as usize % REMEMBERED_TIMES];
        if known.0 != time {
            *known = (time, time.into());
        }
        self.values.push(known.1.clone());
        self
    }

    /// Completes the row. It may wait for [`emit`](Self::emit).
    pub fn end<W: OnRecords>(&mut self, time: Time, context: &mut Context<W>) {
        let own = self.values.iter().map(OwnedValue::borrow);
        self.builder.add(context.key().values().chain(own));
        self.values.clear();
        self.times.push(time);
        if self.builder.bytes() >= CHUNK_BYTES {
            self.emit(context);
        }
    }

    /// Each call that completes a row ends with this.
    #[inline]
    pub fn emit<W: OnRecords>(&mut self, context: &mut Context<W>) {
        if !self.times.is_empty() {
            for (time, row) in self.times.drain(..).zip(self.builder.take()) {
                context.emit_at(time, row);
            }
        }
    }
}
