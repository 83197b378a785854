//! How a generator's watermark moves.

use std::time::Duration;

/// What moves a generator's watermark: the time up to which its input is taken as complete.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Watermark {
    /// Nothing before the end, so no item is ever late. It is the default for finite input.
    #[default]
    AtEnd,
    /// Its items' times, less this delay. It takes two in a row, so one wild time closes nothing. On
    /// endless input it never passes the present less the delay, and keeps the clock's pace while the
    /// input is quiet. There it is the default, with 1 s.
    Behind(Duration),
    /// Only [`Emitter::watermark`](crate::Emitter::watermark).
    Manual,
}

/// What a generator has declared about time, with the defaults filled in.
#[derive(Clone, Copy, Default)]
pub(crate) struct Timing {
    pub watermark: Watermark,
    pub max_ahead: Option<Duration>,
    pub max_lead: Option<Duration>,
}

impl Timing {
    pub fn new(
        is_endless: bool,
        watermark: Option<Watermark>,
        max_ahead: Option<Duration>,
        max_lead: Option<Duration>,
    ) -> Self {
        let usual = Watermark::Behind(Duration::from_secs(1));
        let watermark = watermark.or(is_endless.then_some(usual)).unwrap_or_default();
        let is_guarded = is_endless && watermark != Watermark::Manual;
        let max_ahead = max_ahead.or(is_guarded.then_some(Duration::from_hours(1)));
        Self { watermark, max_ahead, max_lead }
    }
}
