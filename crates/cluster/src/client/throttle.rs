//! Decides when a request may go out.

use std::cell::Cell;
use std::time::Duration;

use tokio::sync::{Mutex, Semaphore, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::metrics::THROTTLED;

/// Leaves room for the watches under the API server's smallest limit of 100 streams on a connection.
const IN_FLIGHT: usize = 64;
/// A shorter gap between requests is only the workers waiting for the driver.
const LULL: Duration = Duration::from_millis(50);
/// How long a background request gives way before it goes regardless.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub per_second: f64,
    pub burst: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Priority {
    Foreground,
    Background,
    /// It has given way already. Counting it would make the next one wait for a new lull.
    InLull,
}

pub(super) struct Throttle {
    rate: Option<Rate>,
    /// When the bucket will be full again, counting the tokens already promised.
    full_at: Cell<Instant>,
    slots: Semaphore,
    foreground: watch::Sender<Traffic>,
    background_turn: Mutex<()>,
}

impl Throttle {
    pub fn new(rate: Option<Rate>) -> Self {
        Self {
            rate,
            full_at: Cell::new(Instant::now()),
            slots: Semaphore::new(IN_FLIGHT),
            foreground: watch::Sender::new(Traffic { requests: 0, lull_at: Instant::now() }),
            background_turn: Mutex::new(()),
        }
    }

    pub async fn admit<T>(&self, priority: Priority, request: impl Future<Output = T>) -> T {
        let _counted = (priority == Priority::Foreground).then(|| Counted::new(&self.foreground));
        let turn = match priority {
            Priority::Foreground | Priority::InLull => None,
            Priority::Background => Some(self.wait_for_lull().await),
        };
        let queued = Instant::now();
        let _slot = self.slots.acquire().await;
        self.take_token().await;
        THROTTLED.inc_by(queued.elapsed().as_secs_f64());
        drop(turn);
        request.await
    }

    pub async fn wait_for_lull(&self) -> impl Drop {
        let turn = self.background_turn.lock().await;
        let _ = timeout(PATIENCE, self.lull()).await;
        turn
    }

    async fn lull(&self) {
        let mut traffic = self.foreground.subscribe();
        loop {
            let _ = traffic.wait_for(|traffic| traffic.requests == 0).await;
            let lull_at = traffic.borrow().lull_at;
            if lull_at <= Instant::now() {
                return;
            }
            sleep_until(lull_at).await;
        }
    }

    async fn take_token(&self) {
        let Some(rate) = self.rate else { return };
        let (now, step) = (Instant::now(), Duration::from_secs_f64(1.0 / rate.per_second));
        let full_at = self.full_at.get().max(now) + step;
        self.full_at.set(full_at);
        let wait = (full_at - now).saturating_sub(step.saturating_mul(rate.burst));
        if !wait.is_zero() {
            sleep_until(now + wait).await;
        }
    }
}

struct Traffic {
    requests: usize,
    /// When the silence after the latest request becomes a lull.
    lull_at: Instant,
}

struct Counted<'a>(&'a watch::Sender<Traffic>);

impl<'a> Counted<'a> {
    fn new(traffic: &'a watch::Sender<Traffic>) -> Self {
        traffic.send_modify(|traffic| traffic.requests += 1);
        Self(traffic)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|traffic| {
            *traffic = Traffic { requests: traffic.requests - 1, lull_at: Instant::now() + LULL }
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::Priority::{Background, Foreground, InLull};
    use super::*;

    /// When each request went out, in milliseconds, if each takes `millis`.
    async fn departures(rate: Option<Rate>, priorities: &[Priority], millis: u64) -> Vec<u128> {
        let (throttle, began) = (Throttle::new(rate), Instant::now());
        let request = async || (began.elapsed().as_millis(), sleep(Duration::from_millis(millis)).await).0;
        join_all(priorities.iter().map(|priority| throttle.admit(*priority, request()))).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_rate_is_obeyed_after_its_burst() {
        let rate = Some(Rate { per_second: 5.0, burst: 2 });
        assert_eq!(departures(rate, &[Foreground; 5], 0).await, [0, 0, 200, 400, 600]);
    }

    #[tokio::test(start_paused = true)]
    async fn without_a_rate_only_requests_in_flight_are_bounded() {
        let times = departures(None, &[Foreground; IN_FLIGHT + 1], 30).await;
        assert_eq!(times.iter().filter(|time| **time == 0).count(), IN_FLIGHT);
        assert_eq!(times.iter().max(), Some(&30));
    }

    #[tokio::test(start_paused = true)]
    async fn background_gives_way_but_is_not_starved() {
        assert_eq!(departures(None, &[Foreground, Background, Foreground], 30).await, [0, 80, 0]);
        assert_eq!(departures(None, &[Foreground, Background, Background], 9000).await, [0, 1000, 2000]);
        assert_eq!(departures(None, &[InLull, Background], 30).await, [0, 0]);
    }
}
