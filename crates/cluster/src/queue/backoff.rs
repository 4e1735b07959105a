//! How long to wait after a failure.

use std::time::Duration;

/// Even a configured wait of zero must not become a hot loop.
const FLOOR: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub start: Duration,
    pub max: Duration,
}

impl Backoff {
    /// Doubles with each earlier failure. Up to a quarter is taken off at random, so that objects that failed
    /// together do not retry together.
    pub fn delay(self, earlier_failures: u32) -> Duration {
        let full = self.start.max(FLOOR).saturating_mul(2_u32.saturating_pow(earlier_failures));
        full.min(self.max.max(FLOOR)).mul_f64(1.0 - fastrand::f64() / 4.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_the_cap_with_jitter() {
        fastrand::seed(1);
        let backoff = Backoff { start: Duration::from_secs(1), max: Duration::from_mins(5) };
        for (failures, full) in [(0, 1.0), (1, 2.0), (8, 256.0), (9, 300.0), (u32::MAX, 300.0)] {
            let delays = [(); 20].map(|()| backoff.delay(failures).as_secs_f64());
            assert!(delays.iter().all(|delay| (0.75 * full..=full).contains(delay)), "{delays:?}");
            assert!(delays.iter().any(|delay| (delay - delays[0]).abs() > full / 100.0), "{delays:?}");
        }
    }
}
