//! A key's totals: their periods, and when each is emitted and forgotten.

use std::time::Duration;

use brisa_runtime::{Context, Error, Result, Time};
use brisa_state::DeltaCounter;
use serde::{Deserialize, Serialize};

use super::Counter;
use crate::calendar::Calendar;
use crate::keyed_rows::{KeyedRows, just_before};
use crate::sparse::Sparse;

pub(super) const EMIT_TIMER: &str = "emit";
const FORGET_TIMER: &str = "forget";

pub(super) struct Running {
    pub calendar: Option<Calendar>,
    /// For totals.
    pub rows: Option<KeyedRows>,
    /// Set if changed totals are emitted from here before the end.
    pub emit_every: Option<Duration>,
    /// Whether the watermark ends periods here.
    pub forgets: bool,
    /// A period is kept until this many have begun after it. That is 2, so that a late record still finds
    /// it, unless its one row is due as it ends.
    pub periods_kept: i64,
}

/// One key's.
#[derive(Default, Serialize, Deserialize)]
pub(crate) enum Totals {
    #[default]
    None,
    One(DeltaCounter),
    ByPeriod(Box<Sparse<DeltaCounter>>),
    /// For several sites: the sum of all, and for each period what each has counted.
    Shared(Box<(Totals, Sparse<DeltaCounter>)>),
}

/// The time to the clock's next multiple, so that setting a timer for it again never puts that off.
pub(super) fn until_next(every: Duration, now: Time) -> Duration {
    every - Duration::from_nanos((now.since(Time::default()).as_nanos() % every.as_nanos()) as u64)
}

impl Totals {
    #[cfg(feature = "nats")]
    pub fn shared(&mut self) -> (&mut Self, &mut Sparse<DeltaCounter>) {
        if let Self::None = self {
            *self = Self::Shared(Box::default());
        }
        let Self::Shared(shared) = self else {
            unreachable!("a restore refuses a change of `replicate`")
        };
        (&mut shared.0, &mut shared.1)
    }

    /// The period's counter, and whether it is new.
    #[inline(always)]
    fn counter(&mut self, period: Option<i64>) -> (&mut DeltaCounter, bool) {
        let is_new = matches!(self, Self::None);
        if is_new {
            *self = period
                .map_or(Self::One(DeltaCounter::default()), |_| Self::ByPeriod(Box::default()));
        }
        match self {
            Self::One(counter) => (counter, is_new),
            Self::ByPeriod(periods) => {
                periods.entry(period.unwrap_or_default(), DeltaCounter::default)
            }
            Self::None | Self::Shared(_) => {
                unreachable!("only a sum is changed, and it has just been made")
            }
        }
    }
}

impl Running {
    /// Changes the period's counter, and sees to the timers that this calls for.
    #[inline(always)]
    pub fn change<T>(
        &self,
        totals: &mut Totals,
        period: Option<i64>,
        context: &mut Context<Counter>,
        change: impl FnOnce(&mut DeltaCounter) -> T,
    ) -> T {
        let (counter, is_new) = totals.counter(period);
        if let Some(every) = self.emit_every
            && (is_new || !counter.has_delta())
        {
            context.set_timer(EMIT_TIMER, until_next(every, context.now()));
        }
        let result = change(counter);
        if is_new {
            self.schedule_forgetting(totals, context);
        }
        result
    }

    fn schedule_forgetting(&self, totals: &Totals, context: &mut Context<Counter>) {
        if let (true, Some(calendar), Totals::ByPeriod(periods)) =
            (self.forgets, &self.calendar, totals)
            && let Some(oldest) = periods.oldest()
        {
            context.set_event_timer(FORGET_TIMER, calendar.start(oldest + self.periods_kept));
        }
    }

    #[inline(always)]
    pub fn period_of(&mut self, time: Time, watermark: Time) -> Result<Option<i64>> {
        let Some(calendar) = &mut self.calendar else { return Ok(None) };
        let period = calendar.step_of(time);
        if time < watermark && calendar.start(period + self.periods_kept) <= watermark {
            return Err(Error::reject(format_args!(
                "too late: its period ended at {}, and the watermark is {watermark}; a greater `max_delay` waits longer",
                calendar.start(period + 1)
            )));
        }
        Ok(Some(period))
    }

    /// Makes a row of the total, if that is news.
    fn report(&mut self, period: i64, counter: &mut DeltaCounter, context: &mut Context<Counter>) {
        let Some(rows) = self.rows.as_mut().filter(|_| counter.take_delta().is_some()) else {
            return;
        };
        let mut time = context.time();
        if let Some(calendar) = &self.calendar {
            rows.bound(calendar.start(period));
            time = just_before(calendar.start(period + 1));
        }
        rows.value(counter.value()).end(time, context);
    }

    pub fn report_all(&mut self, totals: &mut Totals, context: &mut Context<Counter>) {
        match totals {
            Totals::None => {}
            Totals::Shared(shared) => self.report_all(&mut shared.0, context),
            Totals::One(counter) => self.report(0, counter, context),
            Totals::ByPeriod(periods) => periods
                .iter_mut()
                .for_each(|(period, counter)| self.report(period, counter, context)),
        }
        self.rows.iter_mut().for_each(|rows| rows.emit(context));
    }

    pub fn forget(&mut self, totals: &mut Totals, context: &mut Context<Counter>) {
        if let (Some(calendar), Totals::Shared(shared)) = (&mut self.calendar, &mut *totals) {
            while shared
                .1
                .pop_before(calendar.step_of(context.time()) - self.periods_kept + 1)
                .is_some()
            {}
            return self.forget(&mut shared.0, context);
        }
        let (Some(calendar), Totals::ByPeriod(periods)) = (&mut self.calendar, &mut *totals) else {
            return;
        };
        let first_kept = calendar.step_of(context.time()) - self.periods_kept + 1;
        while let Some((period, mut counter)) = periods.pop_before(first_kept) {
            self.report(period, &mut counter, context);
        }
        self.rows.iter_mut().for_each(|rows| rows.emit(context));
        self.schedule_forgetting(totals, context);
    }
}
