//! Sessions: a record spans the gap after it, and spans that overlap are one session.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use brisa_runtime::{Error, Result, Time};
use brisa_state::Merge;
use serde::{Deserialize, Serialize};

use super::Emit;
use crate::aggregate::Summary;

/// One key's.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Sessions {
    /// From each one's start to its end and summary.
    open: BTreeMap<Time, (Time, Summary)>,
    /// The end of the last that closed, for as long as a record in it could start or join another.
    closed_until: Option<Time>,
}

impl Sessions {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.closed_until.is_none()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Range<Time>, &Summary)> {
        self.open.iter().map(|(start, (end, summary))| (*start..*end, summary))
    }

    /// Fails if the session of a record that is behind the watermark has closed.
    pub fn admit(&self, span: Range<Time>, watermark: Time) -> Result {
        let joins =
            self.open.range(..span.end).next_back().is_some_and(|(_, (end, _))| span.start < *end);
        if (joins || span.end > watermark) && self.closed_until <= Some(span.start) {
            return Ok(());
        }
        Err(Error::reject(format_args!(
            "too late: its session has closed, since the watermark is {watermark}; a greater `max_delay` waits longer"
        )))
    }

    /// Gives whether a session now starts where none did.
    #[inline]
    pub fn add(&mut self, span: Range<Time>, summary: &Summary) -> bool {
        match self.open.range_mut(..span.end).next_back() {
            Some((start, (end, own))) if *start <= span.start && span.start < *end => {
                *end = span.end.max(*end);
                own.merge(summary);
                return false;
            }
            Some((_, (end, _))) if span.start < *end => self.join(span, summary.clone()),
            _ => _ = self.open.insert(span.start, (span.end, summary.clone())),
        }
        true
    }

    fn join(&mut self, mut span: Range<Time>, mut summary: Summary) {
        while let Some((&start, &(end, _))) = self.open.range(..span.end).next_back()
            && span.start < end
            && let Some((_, mut other)) = self.open.remove(&start)
        {
            other.merge(&summary);
            (span, summary) = (span.start.min(start)..span.end.max(end), other);
        }
        self.open.insert(span.start, (span.end, summary));
    }

    pub fn next_due(&self, gap: Duration) -> Option<Time> {
        let first_end = self.open.first_key_value().map(|(_, (end, _))| *end);
        first_end.or(self.closed_until.map(|end| end + gap + gap))
    }

    /// Emits the sessions that end by `watermark`.
    pub(super) fn close(&mut self, gap: Duration, watermark: Time, emit: &mut dyn Emit) {
        while let Some(first) = self.open.first_entry().filter(|first| first.get().0 <= watermark) {
            let (start, (end, summary)) = first.remove_entry();
            emit(start..end, &summary, 0);
            self.closed_until = Some(end);
        }
        self.closed_until.take_if(|end| self.open.is_empty() && *end + gap + gap <= watermark);
    }
}
