//! What the kubelet has said, and when to ask it again.

use std::time::Duration;

use tokio::time::Instant;

/// The kubelet may spend two minutes asking the driver about the node before it reports.
const SILENCE_LIMIT: Duration = Duration::from_mins(3);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// From this many refusals in a row the health check fails, which shows on the Pod as upstream's crashes do.
const REFUSALS_UNTIL_UNHEALTHY: u32 = 5;

#[derive(Debug)]
pub(crate) struct Standing {
    /// Absent once the driver is registered.
    retry_at: Option<Instant>,
    refusals: u32,
    last_refusal: String,
}

impl Standing {
    pub fn new(now: Instant) -> Self {
        Self { retry_at: Some(now + SILENCE_LIMIT), refusals: 0, last_refusal: String::new() }
    }

    pub fn offered(&mut self, now: Instant) {
        self.retry_at = Some(now + SILENCE_LIMIT);
    }

    pub fn accepted(&mut self) {
        (self.retry_at, self.refusals) = (None, 0);
    }

    pub fn refused(&mut self, why: String, now: Instant) {
        let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.refusals)).min(LONGEST_PAUSE);
        *self = Self { retry_at: Some(now + pause), refusals: self.refusals.saturating_add(1), last_refusal: why };
    }

    pub fn is_due_for_retry(&self, now: Instant) -> bool {
        self.retry_at.is_some_and(|due| now >= due)
    }

    pub fn why_unregistered(&self) -> Option<String> {
        self.retry_at.map(|_| match self.refusals {
            0 => "the kubelet has not registered the driver yet".into(),
            _ => format!("the kubelet refused the driver: {}", self.last_refusal),
        })
    }

    pub fn why_unhealthy(&self) -> Option<String> {
        self.why_unregistered().filter(|_| self.refusals >= REFUSALS_UNTIL_UNHEALTHY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds_until_retry(standing: &Standing, now: Instant) -> Option<u64> {
        (0..1000).find(|seconds| standing.is_due_for_retry(now + Duration::from_secs(*seconds)))
    }

    #[test]
    fn silence_and_refusals_lead_to_retries_until_the_kubelet_accepts() {
        let now = Instant::now();
        let mut standing = Standing::new(now);
        assert_eq!(seconds_until_retry(&standing, now), Some(180));
        for (pause, unhealthy) in [(1, false), (2, false), (4, false), (8, false), (16, true), (32, true), (60, true)] {
            standing.refused("no".into(), now);
            assert_eq!(
                (seconds_until_retry(&standing, now), standing.why_unhealthy().is_some()),
                (Some(pause), unhealthy)
            );
        }
        standing.accepted();
        assert_eq!((seconds_until_retry(&standing, now), standing.why_unregistered()), (None, None));
    }
}
