//! What the runtime takes from its surroundings: the clock, chance, and a thread that may block.
//!
//! The simulation replaces all three. It also needs each `select!` to be `biased`, and each `Instant`
//! to be tokio's.

use ahash::RandomState;

use crate::api::Time;

#[inline]
pub(crate) fn now() -> Time {
    #[cfg(test)]
    if let Some(now) = crate::simulation::now() {
        return now;
    }
    Time::now()
}

pub(crate) fn random_state() -> RandomState {
    #[cfg(test)]
    if let Some(seed) = crate::simulation::random() {
        return RandomState::with_seeds(seed, !seed, seed << 1, seed >> 1);
    }
    RandomState::new()
}

/// Runs `work` where it holds up no task, and passes its panic on.
pub(crate) async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    #[cfg(test)]
    if crate::simulation::now().is_some() {
        return work();
    }
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
