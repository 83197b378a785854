//! Pauses between tries.

use std::time::Duration;

use tokio::time::Instant;

use super::{Slot, Trouble};
use crate::api::Severity;

const FIRST: Duration = Duration::from_millis(10);
const LONGEST: Duration = Duration::from_secs(5);
/// With pauses this long, a checkpoint no longer waits for it.
const STUCK: Duration = Duration::from_millis(500);
const LOG_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Backoff {
    tries: u32,
}

impl Backoff {
    /// Gives the time to wait. It logs the reason, unless this worker has done so lately.
    pub fn next(&mut self, slot: &Slot, reason: &Trouble) -> Duration {
        self.tries = self.tries.saturating_add(1);
        let text = slot.place.whole.secrets.mask(reason);
        let mut logged = slot.meter.retry_logged.lock();
        if logged.is_none_or(|logged| logged.elapsed() >= LOG_EVERY) {
            *logged = Some(Instant::now());
            tracing::warn!("try {} failed, and will be repeated: {text}", self.tries);
        }
        *slot.meter.last_retry.lock() = Some(text);
        let mut pause = FIRST.saturating_mul(2u32.saturating_pow(self.tries - 1)).min(LONGEST);
        if let Trouble::Error(error) = reason
            && let Severity::Retry(least) = error.severity()
        {
            pause = pause.max(least);
        }
        if pause >= STUCK {
            *slot.meter.stuck_until.lock() = Some(Instant::now() + pause);
        }
        pause
    }

    /// Passes an outcome on, or waits and gives `None` if it asks for a retry.
    pub async fn unless_retry<T>(
        &mut self,
        slot: &Slot,
        outcome: Result<T, Trouble>,
    ) -> Option<Result<T, Trouble>> {
        match outcome {
            Err(reason) if reason.is_retry() => {
                tokio::time::sleep(self.next(slot, &reason)).await;
                None
            }
            outcome => {
                self.tries = 0;
                Some(outcome)
            }
        }
    }
}

/// Awaits a user's callback under a guard, again for as long as it asks for a retry.
// An async closure would say this better, but its future cannot be required to be `Send`.
macro_rules! retrying {
    ($slot:expr, $callback:expr) => {{
        let mut backoff = $crate::tasks::backoff::Backoff::default();
        loop {
            let outcome = $crate::tasks::guard::guard_async(async { $callback.await }).await;
            if let Some(outcome) = backoff.unless_retry(&$slot, outcome).await {
                break outcome;
            }
        }
    }};
}

pub(super) use retrying;
