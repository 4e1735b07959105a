//! The program against drivers that are healthy, failing, hung or absent.
#![allow(clippy::unwrap_used, reason = "tests")]

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::process::Command;

use csi::Code;
use csi::v1::ProbeRequest;
use testkit::{Process, Sandbox, ScriptedDriver, Signal, eventually, free_port, http_get};

struct Rig {
    probe: Process,
    port: u16,
    driver: ScriptedDriver,
    _sandbox: Sandbox,
}

fn spawn(sandbox: &Sandbox, port: u16, timeout: &str) -> Process {
    let mut command = Command::new(env!("CARGO_BIN_EXE_livenessprobe"));
    command.arg("--csi-address").arg(sandbox.dir().join("csi.sock"));
    sandbox.spawn(command.args(["--probe-timeout", timeout, "--http-endpoint", &format!("127.0.0.1:{port}")])).unwrap()
}

impl Rig {
    fn new(timeout: &str) -> Self {
        let (sandbox, port) = (Sandbox::new().unwrap(), free_port());
        let probe = spawn(&sandbox, port, timeout);
        probe.wait_for_output("Serving HTTP");
        Self {
            probe,
            port,
            driver: ScriptedDriver::new("example.com", sandbox.dir().join("csi.sock")),
            _sandbox: sandbox,
        }
    }

    #[track_caller]
    fn expect(&self, status: u16, text: &str) {
        let answer = http_get(self.port, "/healthz").unwrap();
        assert!(answer.0 == status && answer.1.contains(text), "{answer:?}");
    }
}

#[test]
fn health_follows_the_driver() {
    let mut rig = Rig::new("1h");
    rig.expect(200, "ok");
    rig.driver.backend().ready = false;
    rig.expect(500, "not ready");
    rig.driver.backend().ready = true;
    rig.driver.faults.fail_times("before Probe", Code::FailedPrecondition, 1);
    rig.expect(500, "code = FailedPrecondition");
    rig.driver.stop();
    rig.expect(500, "cannot connect");
    rig.driver.start();
    rig.expect(200, "ok");
    let series =
        r#"driver_name="example.com",grpc_status_code="OK",method_name="/csi.v1.Identity/Probe",migrated=""} 3"#;
    assert!(http_get(rig.port, "/metrics").unwrap().1.contains(series));
    rig.probe.signal(Signal::TERM);
    assert!(rig.probe.wait().success());
}

#[test]
fn no_descriptor_is_left_whatever_the_driver_does() {
    let rig = Rig::new("50ms");
    let at_rest = rig.probe.open_files();
    let hammer = |state| {
        (0..20).for_each(|_| drop(http_get(rig.port, "/healthz").unwrap()));
        eventually(&format!("all is closed with a driver that is {state}"), || rig.probe.open_files() == at_rest);
    };
    hammer("healthy");
    let _hang = rig.driver.faults.hold("before");
    hammer("hung in a call");
    rig.expect(500, "");
    rig.driver.stop();
    hammer("absent");
    let _frozen = UnixListener::bind(&rig.driver.socket).unwrap();
    hammer("frozen");
}

#[test]
fn requests_that_overlap_share_one_probe() {
    let rig = Rig::new("1h");
    let (at_rest, slow, port) = (rig.probe.open_files(), rig.driver.faults.hold("before Probe"), rig.port);
    let requests = [(); 8].map(|()| std::thread::spawn(move || http_get(port, "/healthz")));
    eventually("all requests are in", || rig.probe.open_files() > at_rest + 8);
    testkit::never("probed twice at once", || slow.arrivals() > 1);
    slow.open();
    assert!(requests.into_iter().all(|request| request.join().unwrap().unwrap().0 == 200));
    assert_eq!(rig.driver.calls::<ProbeRequest>().len(), 1);
}

#[test]
fn a_port_that_is_taken_is_a_failure() {
    let (sandbox, taken) = (Sandbox::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut probe = spawn(&sandbox, taken.local_addr().unwrap().port(), "1s");
    assert_eq!(probe.wait().code(), Some(1));
    assert!(probe.output().contains("cannot listen"));
}
