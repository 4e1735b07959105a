use csi::{Capability, Code};
use testkit::{PVC, ScriptedDriver, Signal, eventually, free_port, http_get, never};

use super::*;

/// Nothing expires and nobody polls, so only a release and a watch can explain a hand-over.
const ENDLESS: &str = "--leader-election --leader-election-lease-duration=3h --leader-election-renew-deadline=2h --leader-election-retry-period=1h";
const BRISK: &str = "--leader-election --leader-election-lease-duration=3s --leader-election-renew-deadline=2s --leader-election-retry-period=200ms";

fn lease_name(w: &World) -> String {
    w.driver_name().replace('.', "-")
}

fn holder(w: &World) -> String {
    w.get("Lease", &lease_name(w))["spec"]["holderIdentity"].as_str().unwrap_or_default().into()
}

#[test]
fn two_replicas_on_one_host_take_turns_and_sigterm_hands_over() {
    let (w, port) = (world_with_class(json!({})), free_port());
    let mut leader = serving(w.start(&format!("{ENDLESS} --leader-election-labels=team:blue")));
    let standby = w.start(&format!("{ENDLESS} --http-endpoint=127.0.0.1:{port}"));
    standby.wait_for_output("Connected");
    never("both lead", || standby.output().contains("became leader"));
    assert_eq!(http_get(port, "/healthz/leader-election"), Some((200, "ok".into())));
    let reply = w.driver.faults.hold("after CreateVolume");
    w.claim("data", json!({}));
    reply.wait_for_arrival();
    leader.signal(Signal::TERM);
    leader.wait_for_output("Finishing the work in progress");
    reply.open();
    assert!(leader.wait().success());
    let _standby = serving(standby);
    w.bound("data");
    assert_eq!((creates(&w).len(), stored_entries(&w).len()), (1, 0));
    let lease = w.get("Lease", &lease_name(&w));
    assert_eq!((&lease["spec"]["leaseTransitions"], &lease["metadata"]["labels"]["team"]), (&json!(1), &json!("blue")));
}

#[test]
fn a_standby_exits_on_sigterm_and_polls_where_it_may_not_watch() {
    let w = world();
    w.allow(LEASES, "get create update");
    let leader = serving(w.start(ENDLESS));
    let (mut quitter, poller) = (w.start(ENDLESS), w.start(BRISK));
    quitter.wait_for_output("Connected");
    quitter.signal(Signal::TERM);
    assert!(quitter.wait().success());
    leader.signal(Signal::TERM);
    serving(poller);
}

#[test]
fn the_lease_is_left_to_expire_while_a_call_is_unresolved() {
    let w = world_with_class(json!({}));
    w.driver.faults.fail("after CreateVolume", Code::DeadlineExceeded);
    let mut leader = w.start(&format!("{ENDLESS} {NO_RETRIES}"));
    w.claim("data", json!({}));
    w.wait_for_event("data", FAILED, "DeadlineExceeded");
    leader.signal(Signal::TERM);
    assert!(leader.wait().success());
    assert!(!holder(&w).is_empty());
}

#[test]
fn a_call_that_never_ends_does_not_hold_up_the_exit() {
    let w = world_with_class(json!({}));
    let (reply, mut leader) = (w.driver.faults.hold("after CreateVolume"), w.start(&format!("{ENDLESS} --timeout=1h")));
    w.claim("data", json!({}));
    reply.wait_for_arrival();
    leader.signal(Signal::TERM);
    assert!(leader.wait().success());
    assert!(!holder(&w).is_empty() && stored_entries(&w).len() == 1);
}

#[test]
fn another_holder_is_judged_by_its_renewals_and_not_by_its_clock() {
    let w = world();
    let renewal = |second: u32| json!({"spec": {"holderIdentity": "upstream", "leaseDurationSeconds": 3, "renewTime": format!("2001-01-01T00:00:00.{second:06}Z")}});
    w.create("Lease", &lease_name(&w), renewal(0));
    let (standby, mut renewals) = (w.start(BRISK), 0);
    for _ in 0..3 {
        never("took a Lease that is being renewed", || {
            renewals += 1;
            w.patch("Lease", &lease_name(&w), renewal(renewals));
            standby.output().contains("became leader")
        });
    }
    serving(standby);
    assert_ne!(holder(&w), "upstream");
}

#[test]
fn a_leader_that_cannot_renew_stops_calling_and_campaigns_again() {
    let w = world_with_class(json!({}));
    let proxy = w.proxy();
    w.driver.faults.fail("before CreateVolume", Code::Unavailable);
    let leader = w.start_behind(&proxy, &format!("{BRISK} {QUICK_RETRIES}"));
    w.claim("data", json!({}));
    w.driver.wait_for_calls::<CreateVolumeRequest>(1);
    let outage = proxy.faults.hold(&format!("before PUT leases/{}", lease_name(&w)));
    leader.wait_for_output("Lost the Lease");
    let calls = creates(&w).len();
    never("called the driver without the Lease", || creates(&w).len() > calls + 1);
    w.driver.faults.clear();
    outage.open();
    w.bound("data");
}

#[test]
fn a_leader_that_was_frozen_past_its_lease_makes_no_call() {
    let w = world_with_class(json!({}));
    let proxy = w.proxy();
    let frozen = serving(w.start_behind(&proxy, BRISK));
    let stored = proxy.faults.hold("after POST leases");
    w.claim("data", json!({}));
    stored.wait_for_arrival();
    frozen.signal(Signal::STOP);
    stored.open();
    let _successor = w.start(BRISK);
    w.bound("data");
    frozen.signal(Signal::CONT);
    frozen.wait_for_output("Lost the Lease");
    assert_eq!(creates(&w).len(), 1);
}

#[test]
fn a_leader_whose_driver_stays_away_makes_way() {
    let w = world_with_class(json!({}));
    let mut leader = serving(w.start(BRISK));
    w.driver.stop();
    eventually("the Lease is released", || holder(&w).is_empty());
    let working = ScriptedDriver::new(&w.driver_name(), w.driver.socket.with_extension("2.sock"));
    let _standby = w.start(&format!("{BRISK} --csi-address={}", working.socket.display()));
    w.claim("data", json!({}));
    w.bound("data");
    assert!(leader.exit_status().is_none());
}

#[test]
fn a_restarted_driver_is_asked_again_who_it_is() {
    let w = world_with_class(json!({}));
    let provisioner = serving(w.start(NO_RETRIES));
    w.driver.stop();
    provisioner.wait_for_output("Lost the driver");
    w.claim("during", json!({}));
    w.driver.backend().capabilities = vec![Capability::CreateDeleteVolume];
    w.driver.start();
    w.bound("during");
    assert_eq!(creates(&w)[0].volume_capabilities[0].access_mode.unwrap().mode().as_str_name(), "SINGLE_NODE_WRITER");
    w.driver.stop();
    w.driver.backend().name = w.unique("renamed");
    w.driver.start();
    w.remove("StorageClass", &w.namespace);
    w.class(json!({}));
    w.claim("after", json!({}));
    assert_eq!(w.bound("after")["spec"]["csi"]["driver"], w.unique("renamed"));
    assert_eq!(w.get(PVC, "during")["status"]["phase"], "Bound");
}
