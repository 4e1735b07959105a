//! Kills the provisioner at each step, and compares the driver's ledger with the PersistentVolumes.

use testkit::{Gate, PV, PVC, Proxy, eventually};

use super::*;

fn hold(w: &World, proxy: &Proxy, point: &str) -> Gate {
    if point.ends_with("Volume") { w.driver.faults.hold(point) } else { proxy.faults.hold(point) }
}

/// A request that is held on its way to the API server is lost. One that reached the driver runs to its end.
fn kill_at(w: &World, gate: &Gate, point: &str, provisioner: Process) {
    gate.wait_for_arrival();
    provisioner.kill();
    w.driver.faults.clear();
    if point.ends_with("Volume") {
        gate.open();
    }
}

fn assert_settles_on(w: &World, expected: &[String], point: &str) {
    let handles = || {
        let ours = w.list(PV).into_iter().filter(|volume| volume["spec"]["csi"]["driver"] == w.driver_name());
        ours.map(|volume| volume["spec"]["csi"]["volumeHandle"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let settled = || stored_entries(w).is_empty() && w.driver.volume_ids() == expected && handles() == expected;
    eventually(&format!("all has settled after a kill {point}"), settled);
}

fn kill_during_create(delete_claim: bool) {
    for point in [
        "before POST leases",
        "after POST leases",
        "before CreateVolume",
        "after CreateVolume",
        "before POST persistentvolumes",
        "after POST persistentvolumes",
        "before PUT leases",
    ] {
        let w = world_with_class(json!({}));
        let proxy = w.proxy();
        let (gate, name) = (hold(&w, &proxy, point), w.claim("data", json!({})));
        kill_at(&w, &gate, point, w.start_behind(&proxy, ""));
        if delete_claim {
            w.remove(PVC, "data");
        }
        let (had_volume, calls) = (!w.get(PV, &name).is_null(), creates(&w).len());
        let _successor = serving(w.start(""));
        assert_settles_on(&w, (!delete_claim).then(|| format!("id-{name}")).as_slice(), point);
        assert!(!had_volume || creates(&w).len() == calls, "asked for a volume that was saved, after a kill {point}");
        if !delete_claim {
            w.bound("data");
        }
    }
}

#[test]
fn a_kill_during_a_create_still_serves_the_claim() {
    kill_during_create(false);
}

#[test]
fn a_kill_during_a_create_leaks_nothing_when_the_claim_is_deleted() {
    kill_during_create(true);
}

fn kill_during_delete(delete_volume_first: bool) {
    for point in [
        "after GET persistentvolumes/",
        "before DeleteVolume",
        "after DeleteVolume",
        "before PATCH persistentvolumes",
        "after PATCH persistentvolumes",
        "before DELETE persistentvolumes",
        "after DELETE persistentvolumes",
    ] {
        let w = world_with_class(json!({}));
        let proxy = w.proxy();
        let provisioner = w.start_behind(&proxy, "");
        let [kept, doomed] = ["kept", "doomed"].map(|claim| (w.claim(claim, json!({})), w.bound(claim)).0);
        let gate = hold(&w, &proxy, point);
        if delete_volume_first {
            // A claim that still exists keeps its storage, whatever is done to the PersistentVolume.
            w.delete(PV, &kept);
            w.delete(PV, &doomed);
        }
        w.delete(PVC, "doomed");
        kill_at(&w, &gate, point, provisioner);
        let _successor = serving(w.start(""));
        assert_settles_on(&w, &[format!("id-{kept}")], point);
    }
}

#[test]
fn a_kill_during_a_delete_is_finished() {
    kill_during_delete(false);
}

#[test]
fn a_kill_during_a_delete_is_finished_when_the_volume_object_was_deleted_first() {
    kill_during_delete(true);
}

#[test]
fn churn_with_two_writers_and_kills_leaves_exactly_the_claimed_volumes() {
    let (w, mut random, mut kept) = (world_with_class(json!({})), fastrand::Rng::with_seed(1), Vec::new());
    for wave in 0..3 {
        let (replies, writers) = (w.driver.faults.hold("after CreateVolume"), [w.start(""), w.start("")]);
        let claims: Vec<_> = (0..12)
            .map(|number| format!("c{wave}-{number}"))
            .map(|claim| (w.claim(&claim, json!({})), claim))
            .collect();
        eventually("creates are in flight", || replies.arrivals() > 8);
        drop(writers);
        replies.open();
        for (volume, claim) in claims {
            if random.bool() { w.remove(PVC, &claim) } else { kept.push(format!("id-{volume}")) }
        }
    }
    kept.sort();
    let _successor = serving(w.start(""));
    assert_settles_on(&w, &kept, "in each wave");
}
