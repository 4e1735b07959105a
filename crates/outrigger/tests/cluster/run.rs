use csi::v1::{GetPluginInfoRequest, ProbeRequest};
use testkit::{PVC, Signal, VA, eventually, free_port, http_get, never};

use super::*;

#[test]
fn controllers_share_one_driver_connection_and_one_watch_of_each_kind() {
    let w = world();
    let proxy = w.proxy();
    let _all = w.start_behind(&proxy, "--controllers=provisioner,attacher,resizer,snapshotter");
    w.claim("data", json!({}));
    let volume = w.bound("data")["metadata"]["name"].take();
    w.wait(VA, &w.attach(volume.as_str().unwrap(), &w.node("a")), "/status/attached", true);
    w.resize("data", "2Gi");
    w.wait(PVC, "data", "/status/capacity/storage", "2Gi");
    assert_eq!(w.driver.calls::<GetPluginInfoRequest>().len(), 1);
    assert_eq!(["WATCH persistentvolumes", "WATCH volumeattachments"].map(|watch| proxy.count(watch)), [1, 1]);
}

#[test]
fn a_list_that_one_controller_waits_for_holds_up_no_other() {
    for controllers in ["provisioner,attacher", "attacher,provisioner"] {
        let w = world();
        let proxy = w.proxy();
        let _claims = proxy.faults.hold("before GET persistentvolumeclaims");
        w.start_behind(&proxy, &format!("--controllers={controllers}")).wait_for_output("Serving attachments");
    }
}

#[test]
fn an_idle_process_asks_for_nothing_but_its_leases() {
    let w = world();
    let proxy = w.proxy();
    let _all = w.start_behind(&proxy, "--controllers=provisioner,attacher,resizer,snapshotter --leader-election");
    w.claim("data", json!({}));
    w.wait_for_event("data", "ProvisioningSucceeded", "");
    let others =
        || proxy.count("") - proxy.count("GET leases") - proxy.count("PUT leases") - proxy.count("POST events");
    std::thread::sleep(std::time::Duration::from_secs(1));
    let before = others();
    never("it made a request", || others() > before);
}

#[test]
fn each_controller_takes_its_lease_when_a_separate_sidecar_lets_go() {
    let w = world();
    let (port, separate) = (free_port(), w.start_beside("csi-attacher", "--leader-election"));
    separate.wait_for_output("Serving attachments");
    let _all =
        w.start(&format!("--controllers=provisioner,attacher --leader-election --http-endpoint=127.0.0.1:{port}"));
    w.claim("data", json!({}));
    let volume = w.bound("data")["metadata"]["name"].take();
    let leads = |lease: &str, value| {
        let lease = format!("{lease}{}", w.driver_name().replace('.', "-"));
        http_get(port, "/metrics")
            .unwrap()
            .1
            .contains(&format!("leader_election_master_status{{name=\"{lease}\"}} {value}"))
    };
    assert!(leads("", 1) && leads("external-attacher-leader-", 0));
    separate.signal(Signal::TERM);
    eventually("it leads the attacher too", || leads("external-attacher-leader-", 1));
    w.wait(VA, &w.attach(volume.as_str().unwrap(), &w.node("a")), "/status/attached", true);
    w.claim("later", json!({}));
    w.bound("later");
}

#[test]
fn a_controller_that_cannot_run_ends_the_process_and_frees_the_other_leases() {
    let w = world();
    let mut all = w.start("--controllers=attacher,health-monitor --leader-election");
    assert!(!all.wait().success() && all.output().contains("health-monitor: the driver needs"));
    assert!(w.list("Lease").iter().all(|lease| lease["spec"]["holderIdentity"].as_str().is_none_or(str::is_empty)));
}

#[test]
fn the_node_pair_needs_no_cluster_and_shares_one_port() {
    let (sandbox, port) = (testkit::Sandbox::new().unwrap(), free_port());
    let driver = testkit::ScriptedDriver::new("pair.example.com", sandbox.dir().join("csi.sock"));
    let flags = format!(
        "run --controllers=registrar,livenessprobe --kubelet-registration-path=/x --plugin-registration-path=. --http-endpoint=127.0.0.1:{port}"
    );
    let mut command = std::process::Command::new(PROGRAM);
    command.args(flags.split(' ')).arg("--csi-address").arg(&driver.socket).current_dir(sandbox.dir());
    let mut pair = sandbox.spawn(&mut command).unwrap();
    let status = |path| http_get(port, path).map(|(status, _)| status);
    eventually("the registrar is healthy", || status("/healthz/registrar") == Some(200));
    assert_eq!(["/healthz", "/readyz", "/metrics"].map(status), [200, 500, 200].map(Some));
    assert_eq!(driver.calls::<ProbeRequest>().len(), 1);
    pair.signal(Signal::TERM);
    assert!(pair.wait().success() && !sandbox.dir().join("pair.example.com-reg.sock").exists());
}
