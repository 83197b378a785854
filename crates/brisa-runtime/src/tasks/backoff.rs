//! Pauses between tries.

use std::time::Duration;

use super::Trouble;

const FIRST: Duration = Duration::from_millis(10);
const LONGEST: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Backoff {
    tries: u32,
}

impl Backoff {
    /// Logs the reason, ever more rarely, and gives the time to wait.
    pub fn next(&mut self, reason: &Trouble) -> Duration {
        self.tries = self.tries.saturating_add(1);
        if self.tries.is_power_of_two() {
            tracing::warn!("try {} failed, and will be repeated: {reason}", self.tries);
        }
        FIRST.saturating_mul(2u32.saturating_pow(self.tries - 1)).min(LONGEST)
    }

    /// Passes an outcome on, or waits and gives `None` if it asks for a retry.
    pub async fn unless_retry<T>(
        &mut self,
        outcome: Result<T, Trouble>,
    ) -> Option<Result<T, Trouble>> {
        match outcome {
            Err(reason) if reason.is_retry() => {
                tokio::time::sleep(self.next(&reason)).await;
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
    ($callback:expr) => {{
        let mut backoff = $crate::tasks::backoff::Backoff::default();
        loop {
            let outcome = $crate::tasks::guard::guard_async(async { $callback.await }).await;
            if let Some(outcome) = backoff.unless_retry(outcome).await {
                break outcome;
            }
        }
    }};
}

pub(super) use retrying;
