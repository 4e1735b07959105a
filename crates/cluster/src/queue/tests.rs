use std::cell::Cell;

use anyhow::anyhow;
use tokio::time::sleep;

use super::*;

#[derive(Default)]
struct Rig {
    /// Tests share the registry, so one that reads metrics needs a queue name of its own.
    name: &'static str,
    stopping: Cell<bool>,
    paused: Cell<bool>,
    changed: Notify,
    /// The name and starting second of each pass.
    passes: RefCell<Vec<(String, u64)>>,
}

impl Conditions for Rig {
    fn backoff(&self) -> Backoff {
        Backoff { start: seconds(100), max: seconds(1000) }
    }

    fn is_stopping(&self) -> bool {
        self.stopping.get()
    }

    fn may_work(&self) -> bool {
        !self.paused.get()
    }

    fn changed(&self) -> LocalBoxFuture<'_, ()> {
        self.changed.notified().boxed_local()
    }

    fn warn(&self, _: Subject, _: &'static str, _: String) {}
}

impl Rig {
    /// Runs `script` beside a queue whose passes take two seconds, then stops the queue.
    async fn play(
        &self,
        workers: usize,
        result: impl Fn(&Pass) -> Result<(), Setback>,
        script: impl AsyncFnOnce(&Queue),
    ) -> Vec<(String, u64)> {
        let (queue, began, result) = (Queue::new(self.name), Instant::now(), &result);
        let reconcile = |pass: Pass| {
            self.passes.borrow_mut().push((pass.key.name().into(), began.elapsed().as_secs()));
            let result = result(&pass);
            sleep(seconds(2)).map(|()| result).boxed_local()
        };
        let direct = async {
            script(&queue).await;
            self.stopping.set(true);
            self.changed.notify_one();
        };
        tokio::join!(biased; direct, queue.dispatch(self, workers, &reconcile));
        self.passes.take()
    }
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn key(name: &str) -> Id {
    Id::new("", name, "uid")
}

fn passes<const N: usize>(expected: [(&str, u64); N]) -> Vec<(String, u64)> {
    expected.map(|(name, second)| (name.into(), second)).into()
}

#[tokio::test(start_paused = true)]
async fn fresh_work_goes_ahead_of_the_backlog_within_the_worker_limit() {
    let script = async |queue: &Queue| {
        for name in ["a", "b", "c", "d"] {
            queue.add(&key(name), Urgency::Backlog);
        }
        queue.add(&key("new"), Urgency::Fresh);
        queue.add(&key("d"), Urgency::Fresh);
        sleep(seconds(10)).await;
    };
    let seen = Rig::default().play(2, |_| Ok(()), script).await;
    assert_eq!(seen, passes([("new", 0), ("d", 0), ("a", 2), ("b", 2), ("c", 4)]));
}

#[tokio::test(start_paused = true)]
async fn triggers_during_a_pass_cause_one_more_after_it() {
    let script = async |queue: &Queue| {
        for _ in 0..3 {
            queue.add(&key("a"), Urgency::Fresh);
            sleep(Duration::from_millis(500)).await;
        }
        sleep(seconds(10)).await;
        assert!(!queue.contains(&key("a")));
    };
    assert_eq!(Rig::default().play(5, |_| Ok(()), script).await, passes([("a", 0), ("a", 2)]));
}

#[tokio::test(start_paused = true)]
async fn failures_back_off_for_longer_each_time() {
    let script = async |queue: &Queue| {
        queue.add(&key("a"), Urgency::Fresh);
        sleep(seconds(400)).await;
    };
    let seen = Rig::default().play(1, |_| Err(anyhow!("no").into()), script).await;
    let gaps: Vec<_> = seen.windows(2).map(|pair| pair[1].1 - pair[0].1).collect();
    assert!(matches!(gaps[..], [76..=103, 151..=203]), "{gaps:?}");
}

#[tokio::test(start_paused = true)]
async fn only_a_dependency_ends_a_wait() {
    let result = |pass: &Pass| {
        pass.depends_on(Topic::new("class"));
        if pass.key.name() == "past-it" {
            pass.drop_dependencies();
        }
        Err(anyhow!("no").into())
    };
    let script = async |queue: &Queue| {
        queue.add(&key("waiting"), Urgency::Fresh);
        queue.add(&key("past-it"), Urgency::Fresh);
        for topic in ["node", "class", "node"] {
            sleep(seconds(10)).await;
            queue.wake(Topic::new(topic));
        }
    };
    let seen = Rig::default().play(2, result, script).await;
    assert_eq!(seen, passes([("waiting", 0), ("past-it", 0), ("waiting", 20)]));
}

#[tokio::test(start_paused = true)]
async fn work_pauses_without_the_driver_and_drains_on_stop() {
    let (rig, began) = (Rig { paused: Cell::new(true), ..Rig::default() }, Instant::now());
    let script = async |queue: &Queue| {
        queue.add(&key("a"), Urgency::Fresh);
        queue.add(&key("b"), Urgency::Fresh);
        sleep(seconds(7)).await;
        rig.paused.set(false);
        rig.changed.notify_one();
        sleep(seconds(1)).await;
    };
    assert_eq!(rig.play(1, |_| Ok(()), script).await, passes([("a", 7)]));
    assert_eq!(began.elapsed(), seconds(9));
}

fn scraped(series: &str, queue: &str) -> u64 {
    let (page, start) = (sidecar::metrics::page().unwrap(), format!("{series}{{name=\"{queue}\"}} "));
    page.lines().find_map(|line| line.strip_prefix(&start)).unwrap().parse().unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_oldest_item_ages_through_failures_but_not_through_deliberate_waits() {
    const AGE: &str = "outrigger_queue_oldest_item_age_seconds";
    let fail: fn() -> _ = || Err(anyhow!("no").into());
    for (name, results, ages) in [
        ("succeeds", [|| Ok(()), fail], [1, 0, 0, 0]),
        ("fails", [fail, fail], [1, 50, 131, 150]),
        ("recovers", [fail, || Ok(())], [1, 50, 0, 0]),
        ("polls", [|| Err(Setback::wait(seconds(128))); 2], [1, 0, 1, 0]),
        ("fails-after-a-poll", [|| Err(Setback::wait(seconds(128))), fail], [1, 0, 1, 20]),
    ] {
        let script = async |queue: &Queue| {
            let began = Instant::now();
            queue.add(&key("a"), Urgency::Fresh);
            for (second, age) in [1, 50, 131, 150].into_iter().zip(ages) {
                sleep_until(began + seconds(second)).await;
                assert_eq!(scraped(AGE, name), age, "{name} at {second} s");
            }
        };
        let rig = Rig { name, ..Rig::default() };
        rig.play(1, |_| results[usize::from(rig.passes.borrow().len() > 1)](), script).await;
        assert_eq!(scraped(AGE, name), 0, "{name} after its term");
    }
}

#[tokio::test(start_paused = true)]
async fn a_paused_queue_shows_its_backlog() {
    let script = async |queue: &Queue| {
        for name in ["a", "b"] {
            queue.add(&key(name), Urgency::Backlog);
            sleep(seconds(30)).await;
        }
        queue.add(&key("a"), Urgency::Fresh);
        let series = ["workqueue_depth", "outrigger_queue_oldest_item_age_seconds"];
        assert_eq!(series.map(|series| scraped(series, "paused")), [2, 60]);
    };
    Rig { name: "paused", paused: Cell::new(true), ..Rig::default() }.play(1, |_| Ok(()), script).await;
}
