//! Tumbling and sliding windows. A window has the number of its last step.

use std::ops::Range;

use brisa_runtime::{Error, Result, Time};
use brisa_state::{Merge, Slider, StepRing};
use serde::{Deserialize, Serialize};

use super::Emit;
use super::blocks::{Blocks, add_to};
use crate::aggregate::Summary;
use crate::calendar::Calendar;
use crate::sparse::Sparse;

/// Later than any window.
const END: i64 = i64::MAX / 2;
/// At the end of input one step may yet slide through millions of windows.
const MOST_AT_ONCE: usize = 4096;

/// What all keys have in common.
pub(super) struct Grid {
    pub calendar: Calendar,
    /// How many steps a window spans.
    pub width: i64,
    pub history: i64,
    pub revises: bool,
}

impl Grid {
    fn first_open(&mut self, watermark: Time) -> i64 {
        if watermark == Time::MAX { END } else { self.calendar.step_of(watermark) }
    }

    fn first_step(&self, window: i64) -> i64 {
        window - self.width + 1
    }

    fn steps(&self, window: i64) -> Range<i64> {
        self.first_step(window)..window + 1
    }

    fn times(&self, window: i64) -> Range<Time> {
        self.calendar.start(self.first_step(window))..self.calendar.start(window + 1)
    }

    /// Whether the step has closed. It fails if a record for it is then of no use.
    pub fn is_late(&mut self, step: i64, watermark: Time) -> Result<bool> {
        let cause = match self.first_open(watermark) - step {
            ..=0 => return Ok(false),
            _ if !self.revises => "`revise` is false",
            age if age > self.history => "it is older than `history`",
            _ => return Ok(true),
        };
        Err(Error::reject(format_args!(
            "too late: its window closed at {}, the watermark is {watermark}, and {cause}; a greater `max_delay` waits longer",
            self.calendar.start(step + 1)
        )))
    }
}

/// One key's.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Steps {
    pub(super) open: Sparse<Summary>,
    closed: Option<Box<Closed>>,
}

#[derive(Serialize, Deserialize)]
struct Closed {
    ring: StepRing<Summary>,
    /// The last of each window that has been revised.
    revisions: StepRing<u64>,
    /// The windows before this one have been emitted.
    next: i64,
    /// It is made from the ring when needed.
    #[serde(skip)]
    totals: Option<Totals>,
}

/// What gives a window's total without going through its steps.
enum Totals {
    /// The steps of the next window. It costs the same at any width, but cannot take a late record.
    Sliding(Slider<Summary>),
    Revisable(Blocks),
}

impl Closed {
    fn new() -> Box<Self> {
        let (ring, revisions) = Default::default();
        Box::new(Self { ring, revisions, next: -END, totals: None })
    }
}

impl Steps {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.closed.is_none()
    }

    pub(super) fn history(&self) -> impl Iterator<Item = (i64, &Summary)> {
        self.closed.iter().flat_map(|closed| closed.ring.range(i64::MIN..i64::MAX))
    }

    /// Adds to an open step. Gives whether that was empty.
    #[inline(always)]
    pub fn add(&mut self, step: i64, summary: &Summary) -> bool {
        let (own, is_new) = self.open.entry(step, || summary.clone());
        if !is_new {
            own.merge(summary);
        }
        is_new
    }

    pub(super) fn next_due(&self, grid: &Grid) -> Option<Time> {
        let for_closed = self.closed.as_ref().and_then(|closed| {
            let newest = closed.ring.newest()?;
            let slides_on = newest >= grid.first_step(closed.next);
            Some(if slides_on { closed.next } else { newest + grid.history + grid.width - 1 })
        });
        let window = self.open.oldest().into_iter().chain(for_closed).min()?;
        Some(grid.calendar.start(window + 1))
    }

    /// Emits the windows that end by `watermark`, and drops the steps that are then too old to keep.
    pub(super) fn close(&mut self, grid: &mut Grid, watermark: Time, emit: &mut dyn Emit) {
        let first_open = grid.first_open(watermark);
        let first_kept = grid.first_step(first_open) - grid.history;
        if grid.width == 1 {
            while let Some((step, summary)) = self.open.pop_before(first_open) {
                emit(grid.times(step), &summary, 0);
                if step >= first_kept {
                    let closed = self.closed.get_or_insert_with(Closed::new);
                    closed.ring.entry(step, || summary);
                    closed.next = step + 1;
                }
            }
        } else if !self.slide(grid, first_kept..first_open, emit) {
            return;
        }
        self.closed.take_if(|closed| {
            closed.ring.drop_before(first_kept);
            if let Some(Totals::Revisable(blocks)) = &mut closed.totals {
                blocks.drop_before(first_kept);
            }
            closed.revisions.drop_before(first_open - grid.history);
            closed.ring.is_empty()
        });
    }

    /// Emits the windows before the end of `kept`. Gives false if it has left some for another call.
    fn slide(&mut self, grid: &Grid, kept: Range<i64>, emit: &mut dyn Emit) -> bool {
        let Closed { ring, next, totals, .. } = &mut **self.closed.get_or_insert_with(Closed::new);
        let totals = totals.get_or_insert_with(|| {
            let mut slider = Slider::default();
            ring.range(grid.first_step(*next)..END)
                .for_each(|(step, summary)| slider.push(step, summary.clone()));
            Totals::Sliding(slider)
        });
        for _ in 0..MOST_AT_ONCE {
            let newest =
                if let Totals::Sliding(slider) = totals { slider.newest() } else { ring.newest() };
            let window = if newest >= Some(grid.first_step(*next)) {
                Some(*next)
            } else {
                self.open.oldest()
            };
            let Some(window) = window.filter(|window| *window < kept.end) else { return true };
            let entering = self.open.pop_before(window + 1).map(|(_, summary)| summary);
            let total = match totals {
                Totals::Sliding(slider) => {
                    slider.drop_before(grid.first_step(window));
                    if let Some(summary) = entering {
                        if window >= kept.start {
                            add_to(ring, window, &summary);
                        }
                        slider.push(window, summary);
                    }
                    slider.total()
                }
                Totals::Revisable(blocks) => {
                    if let Some(summary) = entering {
                        add_to(ring, window, &summary);
                        blocks.add(window, &summary);
                    }
                    blocks.total(ring, grid.steps(window))
                }
            };
            emit(grid.times(window), &total.expect("the window holds a step"), 0);
            *next = window + 1;
        }
        false
    }

    /// Adds to a closed step, and emits each closed window that holds it. Those that were due by
    /// `watermark` have been emitted.
    pub(super) fn revise(
        &mut self,
        grid: &mut Grid,
        step: i64,
        summary: &Summary,
        watermark: Time,
        emit: &mut dyn Emit,
    ) {
        let first_open = grid.first_open(watermark);
        let Closed { ring, revisions, next, totals } =
            &mut **self.closed.get_or_insert_with(Closed::new);
        let mut blocks = match totals.take() {
            Some(Totals::Revisable(blocks)) => blocks,
            _ => Blocks::of(ring, grid.width),
        };
        let was_filled = add_to(ring, step, summary);
        blocks.add(step, summary);
        for window in step..first_open.min(step + grid.width) {
            let was_emitted = was_filled || ring.range(grid.steps(window)).nth(1).is_some();
            let revision = revisions.entry(window, || 0);
            *revision += u64::from(was_emitted);
            emit(
                grid.times(window),
                &blocks.total(ring, grid.steps(window)).expect("it holds this step"),
                *revision,
            );
        }
        (*next, *totals) = (first_open, Some(Totals::Revisable(blocks)));
    }
}
