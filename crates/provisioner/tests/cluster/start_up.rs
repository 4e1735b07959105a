use std::process::Command;

use csi::Code;
use testkit::{ControlPlane, Sandbox};

use super::*;

#[test]
fn bad_input_gets_one_line_and_a_failure() {
    let sandbox = Sandbox::new().unwrap();
    std::fs::write(sandbox.dir().join("broken"), "users:\n- user: {token: hunter2\n  name: [").unwrap();
    std::fs::write(sandbox.dir().join("empty"), "").unwrap();
    for (flags, code, cause) in [
        ("--no-such-flag", 2, "--no-such-flag"),
        ("--timeout=5", 2, "--timeout"),
        ("--worker-threads=0", 2, "at least one"),
        ("--volume-name-uuid-length=33", 2, "1 to 32"),
        ("--volume-name-prefix=", 2, "--volume-name-prefix"),
        ("--feature-gates=Topolgy=true", 2, "Topolgy"),
        ("--csi-address=csi.sock", 2, "absolute"),
        ("--csi-address=/", 2, "not a socket"),
        ("", 1, "no --kubeconfig"),
        ("--kubeconfig=missing", 1, "No such file"),
        ("--kubeconfig=broken", 1, "not valid at line"),
        ("--kubeconfig=empty", 1, "bad kubeconfig empty"),
        ("--node-deployment", 1, "NODE_NAME"),
        ("--enable-capacity --capacity-ownerref-level=-1", 1, "NAMESPACE"),
        ("--leader-election --leader-election-renew-deadline=20s", 1, "must exceed"),
    ] {
        let output = Command::new(PROGRAM)
            .args(flags.split_whitespace())
            .env_clear()
            .current_dir(sandbox.dir())
            .output()
            .unwrap();
        let text = String::from_utf8(output.stderr).unwrap();
        let lines: Vec<_> = text.lines().filter(|line| !line.contains("Starting")).collect();
        assert!(matches!(lines[..], [line] if line.contains(cause) && !line.contains("hunter2")), "{flags}: {text}");
        assert_eq!(output.status.code(), Some(code), "{flags}");
    }
}

#[test]
fn retired_names_are_accepted_with_one_warning_and_keep_their_meaning() {
    let w = world();
    let gate = "--feature-gates=HonorPVReclaimPolicy=true";
    let output = serving(w.start(&format!("--enable-leader-election {gate} {gate}"))).output();
    for text in ["HonorPVReclaimPolicy", "--enable-leader-election", "became leader"] {
        assert_eq!(output.matches(text).count(), 1, "{text} in {output}");
    }
}

#[test]
fn a_kubeconfig_saved_on_windows_works() {
    let w = world();
    let (plane, path) = (ControlPlane::shared(), w.driver.socket.with_extension("yaml"));
    let fields: Value = serde_json::from_slice(&std::fs::read(&plane.admin_kubeconfig).unwrap()).unwrap();
    let yaml: Vec<_> =
        fields.as_object().unwrap().iter().map(|(key, value)| format!("{key}: {value}  # a note")).collect();
    std::fs::write(&path, format!("\u{feff}---\r\n{}\r\n\r\n", yaml.join("\r\n"))).unwrap();
    serving(w.start(&format!("--kubeconfig={}", path.display())));
}

#[test]
fn the_kubeconfig_variable_outranks_the_flag() {
    let output = Command::new(PROGRAM).arg("--kubeconfig=/flag").env("KUBECONFIG", "/variable").output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("bad kubeconfig /variable"));
}

#[test]
fn a_driver_that_is_absent_or_warming_up_is_waited_for() {
    let w = world_with_class(json!({}));
    w.driver.stop();
    let provisioner = w.start("");
    provisioner.wait_for_output("Waiting for the driver");
    w.driver.faults.fail_times("before Probe", Code::Unavailable, 2);
    w.driver.backend().ready = false;
    w.driver.start();
    w.claim("data", json!({}));
    w.driver.wait_for_calls::<csi::v1::ProbeRequest>(4);
    assert!(creates(&w).is_empty());
    w.driver.backend().ready = true;
    w.bound("data");
}

#[test]
fn a_missing_permission_is_named_and_work_begins_when_it_is_granted() {
    let w = world_with_class(json!({}));
    w.allow("storageclasses.storage.k8s.io", "get");
    let provisioner = w.start("");
    w.claim("data", json!({}));
    provisioner.wait_for_output("not permitted to list storageclasses.storage.k8s.io");
    w.allow("storageclasses.storage.k8s.io", "list watch");
    w.bound("data");
}

#[test]
fn claims_are_listed_before_volumes() {
    let w = world_with_class(json!({}));
    let proxy = w.proxy();
    let claims = proxy.faults.hold("before GET persistentvolumeclaims");
    let provisioner = w.start_behind(&proxy, "");
    claims.wait_for_arrival();
    testkit::never("it lists volumes", || proxy.count("GET persistentvolumes") > 0);
    claims.open();
    serving(provisioner);
}

#[test]
fn a_throttled_request_is_repeated_and_a_broken_watch_misses_nothing() {
    let w = world_with_class(json!({}));
    let proxy = w.proxy();
    proxy.faults.fail_times("before POST persistentvolumes", 429, 2);
    proxy.faults.fail_times("during WATCH persistentvolumeclaims", 500, 1);
    proxy.faults.fail_times("before WATCH persistentvolumes", 410, 1);
    let _provisioner = serving(w.start_behind(&proxy, NO_RETRIES));
    let volume = w.claim("data", json!({}));
    w.bound("data");
    w.delete(testkit::PVC, "data");
    w.wait_gone(testkit::PV, &volume);
}

#[test]
fn credentials_are_not_sent_over_plain_http() {
    let (w, server) = (world(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    server.set_nonblocking(true).unwrap();
    let _provisioner = w.start(&format!("--master=http://{}", server.local_addr().unwrap()));
    let (request, _) = testkit::wait_for("it connects", || server.accept().ok());
    let lines = std::io::BufRead::lines(std::io::BufReader::new(request)).map(Result::unwrap);
    let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n").to_lowercase();
    assert!(head.contains("user-agent: ") && !head.contains("authorization"));
}
