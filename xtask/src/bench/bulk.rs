//! The time to clear a backlog, with a driver that answers at once.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;
use testkit::{PV, PVC, Process, Signal, VA, World, eventually, eventually_within};

use super::{Figures, in_parallel};

const WARM_UP: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_mins(30);

pub fn backlog(folder: &Path, count: usize, flags: &str) -> Figures {
    let (w, attaching) = (World::new(folder.join("csi-provisioner")), World::new(folder.join("csi-attacher")));
    attaching.driver.backend().name = w.driver_name();
    w.class(json!({}));
    let (node, provisioner, attacher) = (w.node("a"), w.start(flags), attaching.start(flags));
    sleep(WARM_UP);
    let (volumes, published) = (|| w.driver.backend().volumes.len(), || attaching.driver.backend().published.len());
    let all = |kind, pointer, value: &str| {
        w.list(kind)
            .iter()
            .filter(|o| o.pointer(pointer).is_some_and(|found| found.to_string().contains(value)))
            .count()
            == count
    };

    let (names, provision) = clear(
        &provisioner,
        || in_parallel(count, |n| w.claim(&format!("c{n}"), json!({}))),
        || volumes() == count && w.list(PV).len() == count,
    );
    eventually_within(PATIENCE, "the claims are bound", || all(PVC, "/status/phase", "Bound"));
    let (attachments, attach) = clear(
        &attacher,
        || in_parallel(count, |n| w.attach(&names[n], &node)),
        || published() == count && all(VA, "/status/attached", "true"),
    );
    let (_, detach) = clear(
        &attacher,
        || in_parallel(count, |n| w.delete(VA, &attachments[n])),
        || published() == 0 && w.list(VA).is_empty(),
    );
    let release = || {
        in_parallel(count, |n| w.delete(PVC, &format!("c{n}")));
        eventually("the volumes are released", || all(PV, "/status/phase", "Released"));
    };
    let ((), delete) = clear(&provisioner, release, || volumes() == 0 && w.list(PV).is_empty());

    let steps = [("provision", provision), ("attach", attach), ("detach", detach), ("delete", delete)];
    let mut figures: Figures = steps.iter().map(|(step, seconds)| (format!("{step}: seconds"), *seconds)).collect();
    figures.push(("all steps: seconds".into(), steps.iter().map(|(_, seconds)| seconds).sum()));
    figures.push((
        "both programs: peak resident MiB".into(),
        provisioner.mebibytes("VmHWM") + attacher.mebibytes("VmHWM"),
    ));
    figures
}

/// The program is frozen while the requests are made, so that only its own work is timed.
fn clear<T>(program: &Process, ask: impl FnOnce() -> T, done: impl FnMut() -> bool) -> (T, f64) {
    // Lets the last step's Events be written.
    sleep(WARM_UP);
    program.signal(Signal::STOP);
    let asked = ask();
    sleep(WARM_UP);
    let began = Instant::now();
    program.signal(Signal::CONT);
    eventually_within(PATIENCE, "the backlog is cleared", done);
    (asked, began.elapsed().as_secs_f64())
}
