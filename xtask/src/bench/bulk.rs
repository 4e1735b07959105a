//! The time to serve one claim, and to clear a backlog.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use testkit::{Backend, CONTENT, ControlPlane, GI, PV, PVC, Process, SNAPSHOT, Signal, VA, World, eventually_within};

use super::{
    Figures, PATIENCE, QUIET, Set, changes_things, in_parallel, number, total, until_server_rests, until_steady,
};

const WARM_UP: Duration = Duration::from_secs(5);
/// Long enough for the last Events to be written, and for freed memory to be returned.
const COOL_DOWN: Duration = Duration::from_secs(12);

/// From asking for a claim until the driver is called, and until its volume is saved.
pub fn latency(set: &Set, count: usize) -> Figures {
    let w = set.world();
    w.class(json!({}));
    let _running = set.start(&w, false, changes_things);
    sleep(WARM_UP);
    let time = |n| {
        sleep(QUIET / 2);
        let (began, volume) = (Instant::now(), w.claim(&format!("c{n}"), json!({})));
        let until = |done: &dyn Fn() -> bool| {
            while !done() && began.elapsed() < PATIENCE {
                sleep(Duration::from_micros(200));
            }
            began.elapsed().as_secs_f64() * 1000.0
        };
        [until(&|| w.driver.backend().volumes.len() > n), until(&|| !w.get(PV, &volume).is_null())]
    };
    let times: Vec<_> = (0..count).map(time).collect();
    let median = |column: usize| {
        let mut sorted: Vec<_> = times.iter().map(|row| row[column]).collect();
        sorted.sort_by(f64::total_cmp);
        sorted[count / 2]
    };
    vec![("median ms to the driver's call".into(), median(0)), ("median ms to the saved volume".into(), median(1))]
}

pub fn backlog(set: &Set, count: usize, tuned: bool, delay: Option<Duration>) -> Figures {
    let w = set.world();
    w.class(json!({}));
    w.snapshot_classes(json!({}));
    let (node, running) = (w.node("a"), set.start(&w, tuned, changes_things));
    sleep(WARM_UP);
    if let Some(delay) = delay {
        w.driver.faults.run("before", move |_| {
            sleep(delay);
            Ok(())
        });
    }
    let memory = |field| total(&running, |process| process.mebibytes(field));
    let before = memory("VmRSS");
    let mut run = Run { w: &w, running: &running, count, figures: Figures::new(), sums: [0.0; 4] };
    run.every_step(&node);
    let Run { mut figures, sums, .. } = run;
    let names = ["seconds", "API writes and reads per volume", "driver calls per volume", "own CPU ms per volume"];
    figures.extend(names.iter().zip(sums).map(|(name, sum)| (format!("all steps: {name}"), sum)));
    sleep(COOL_DOWN);
    let resident = [("before", before), ("at the peak", memory("VmHWM")), ("afterwards", memory("VmRSS"))];
    figures.extend(resident.map(|(when, mebibytes)| (format!("resident MiB {when}"), mebibytes)));
    figures
}

struct Run<'a> {
    w: &'a World,
    running: &'a [(&'static str, Process)],
    count: usize,
    figures: Figures,
    sums: [f64; 4],
}

impl Run<'_> {
    fn every_step(&mut self, node: &str) {
        let (w, count, claim) = (self.w, self.count, |n| format!("c{n}"));
        let all = |kind, pointer: &str, value: Value| {
            w.list(kind).iter().filter(|o| o.pointer(pointer) == Some(&value)).count() == count
        };
        let none = |kind| w.get(kind, "?limit=1")["items"][0].is_null();

        let volumes = self.ask(|n| w.claim(&claim(n), json!({})));
        self.time("provision", |b| b.volumes.len() == count, || w.list(PV).len() == count);
        eventually_within(PATIENCE, "the claims are bound", || all(PVC, "/status/phase", "Bound".into()));

        let attachments = self.ask(|n| w.attach(&volumes[n], node));
        self.time("attach", |b| b.published.len() == count, || all(VA, "/status/attached", true.into()));

        self.ask(|n| w.resize(&claim(n), "2Gi"));
        let have_grown = |backend: &Backend| backend.volumes.values().all(|volume| volume.capacity_bytes > GI);
        self.time("resize", have_grown, || all(PVC, "/status/capacity/storage", "2Gi".into()));

        self.ask(|n| w.snapshot(&claim(n), &claim(n), json!({})));
        self.time("snapshot", |b| b.snapshots.len() == count, || all(SNAPSHOT, "/status/readyToUse", true.into()));

        self.ask(|n| w.delete(SNAPSHOT, &claim(n)));
        self.time("delete snapshot", |b| b.snapshots.is_empty(), || none(SNAPSHOT) && none(CONTENT));

        self.ask(|n| w.delete(VA, &attachments[n]));
        self.time("detach", |b| b.published.is_empty(), || none(VA));

        self.ask(|n| w.delete(PVC, &claim(n)));
        self.time("delete", |b| b.volumes.is_empty(), || none(PV));
    }

    fn signal(&self, signal: Signal) {
        self.running.iter().for_each(|(_, process)| process.signal(signal));
    }

    /// The programs are frozen while the requests are made, so that only their own work is timed.
    fn ask<T: Send>(&self, request: impl Fn(usize) -> T + Sync) -> Vec<T> {
        self.signal(Signal::STOP);
        let replies = in_parallel(self.count, request);
        until_server_rests();
        replies
    }

    fn time(&mut self, name: &str, in_backend: impl Fn(&Backend) -> bool, in_cluster: impl Fn() -> bool) {
        let plane = ControlPlane::shared();
        let read = || {
            [
                number(plane.requests_by_programs()),
                number(self.w.driver.call_count()),
                total(self.running, Process::cpu_seconds) * 1000.0,
            ]
        };
        let (before, began) = (read(), Instant::now());
        self.signal(Signal::CONT);
        eventually_within(PATIENCE, "the backend is done", || in_backend(&self.w.driver.backend()));
        eventually_within(PATIENCE, "the cluster is done", || {
            in_cluster() || {
                // Listing must not take the server's time from the programs.
                sleep(began.elapsed() / 20);
                false
            }
        });
        let seconds = began.elapsed().as_secs_f64();
        // Events and other work that gives way are counted, but not timed.
        until_steady(|| plane.requests_by_programs());
        self.sums[0] += seconds;
        for (sum, (after, before)) in self.sums[1..].iter_mut().zip(read().into_iter().zip(before)) {
            *sum += (after - before) / number(self.count);
        }
        self.figures.push((format!("{name}: seconds"), seconds));
    }
}
