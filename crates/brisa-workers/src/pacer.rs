//! Holds a generator to its `rate`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

/// Lateness up to this is made up for. Making up for more would be a burst.
const SLACK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub(crate) struct Rate(f64);

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(per_second: f64) -> Result<Self, Self::Error> {
        match (1e-6..=1e12).contains(&per_second) {
            true => Ok(Self(per_second)),
            false => Err("a rate is records a second, from 0.000001 to 1e12"),
        }
    }
}

pub(crate) struct Pacer {
    per_second: f64,
    origin: Instant,
    granted: u64,
}

impl Pacer {
    /// Paces worker `index` of `count`, which take turns.
    pub fn new(Rate(rate): Rate, index: usize, count: usize) -> Self {
        let origin = Instant::now() + Duration::from_secs_f64(index as f64 / rate);
        Self { per_second: rate / count as f64, origin, granted: 0 }
    }

    /// Waits until a record is due, and gives how many are, up to `most`.
    pub async fn grant(&mut self, most: usize) -> usize {
        let due = self.origin + Duration::from_secs_f64(self.granted as f64 / self.per_second);
        if due > Instant::now() {
            tokio::time::sleep_until(due).await;
        }
        let late = due.elapsed();
        self.origin += late.saturating_sub(SLACK);
        let count = (1 + (late.min(SLACK).as_secs_f64() * self.per_second) as usize).min(most);
        self.granted += count as u64;
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn paces_evenly_and_does_not_burst_after_a_stall() {
        let (began, mut pacer) = (Instant::now(), Pacer::new(Rate(500.0), 0, 1));
        let mut granted = 0;
        while began.elapsed() < Duration::from_secs(1) {
            granted += pacer.grant(1000).await;
        }
        assert_eq!(granted, 501);
        tokio::time::sleep(Duration::from_secs(60)).await;
        assert_eq!(pacer.grant(1000).await, 6);
        assert_eq!(pacer.grant(1000).await, 1);
    }
}
