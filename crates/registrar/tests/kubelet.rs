//! The program against a stand-in for the kubelet. `cargo xtask e2e` runs it against a real one.
#![allow(clippy::unwrap_used, reason = "tests")]

use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use csi::registration::{InfoRequest, RegistrationStatus};
use csi::{Address, CallOptions, Connection, Rpc};
use testkit::{Process, Sandbox, ScriptedDriver, Signal, eventually, free_port, http_get, never, wait_for};

const PROGRAM: &str = env!("CARGO_BIN_EXE_csi-node-driver-registrar");

struct Node {
    driver: ScriptedDriver,
    socket: PathBuf,
    sandbox: Sandbox,
}

impl Node {
    fn new() -> Self {
        let sandbox = Sandbox::new().unwrap();
        let driver = ScriptedDriver::new("example.com", sandbox.dir().join("csi.sock"));
        Self { driver, socket: sandbox.dir().join("example.com-reg.sock"), sandbox }
    }

    /// `endpoint` is what it reports as the driver's path.
    fn spawn(&self, endpoint: &str, port: u16) -> Process {
        let mut command = Command::new(PROGRAM);
        command.arg("--csi-address").arg(&self.driver.socket).arg("--plugin-registration-path").arg(self.sandbox.dir());
        command.args(["--kubelet-registration-path", endpoint, "--http-endpoint", &format!("127.0.0.1:{port}")]);
        self.sandbox.spawn(&mut command).unwrap()
    }

    fn start(&self, endpoint: &str, port: u16) -> Process {
        let process = self.spawn(endpoint, port);
        process.wait_for_output("Serving HTTP");
        process
    }

    fn call<R: Rpc>(&self, request: R) -> Option<R::Reply> {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let connection = Connection::open(&Address::Unix(self.socket.clone())).await.ok()?;
            connection.call(request, &CallOptions::new(Duration::from_secs(10))).await.done().ok()
        })
    }

    fn endpoint(&self) -> Option<String> {
        Some(self.call(InfoRequest {})?.endpoint)
    }

    fn report(&self, plugin_registered: bool) {
        self.call(RegistrationStatus { plugin_registered, error: "no such node".into() }).unwrap();
    }
}

#[test]
fn registers_reports_its_health_and_cleans_up() {
    let (node, port) = (Node::new(), free_port());
    node.driver.stop();
    let mut registrar = node.spawn("/host/csi.sock", port);
    registrar.wait_for_output("Waiting for the driver");
    node.driver.start();
    registrar.wait_for_output("Serving HTTP");
    let info = node.call(InfoRequest {}).unwrap();
    assert_eq!(
        [info.r#type, info.name, info.endpoint, info.supported_versions.concat()],
        ["CSIPlugin", "example.com", "/host/csi.sock", "1.0.0"]
    );
    assert_eq!(node.socket.metadata().unwrap().mode() & 0o077, 0);
    let statuses = || ["/healthz", "/readyz"].map(|path| http_get(port, path).unwrap().0);
    assert_eq!(statuses(), [200, 500]);
    node.report(true);
    assert_eq!(statuses(), [200, 200]);
    registrar.signal(Signal::TERM);
    assert!(registrar.wait().success() && !node.socket.exists());
}

#[test]
fn a_percent_encoded_authority_is_served() {
    let node = Node::new();
    let _registrar = node.start("/host/csi.sock", 0);
    let headers = [
        (":method", "POST"),
        (":scheme", "http"),
        (":path", InfoRequest::PATH),
        (":authority", "%2Fvar%2Flib%2Fkubelet%2Fplugins_registry%2Fexample.com-reg.sock"),
        ("content-type", "application/grpc"),
    ];
    let block = loona_hpack::Encoder::new().encode(headers.map(|(name, value)| (name.as_bytes(), value.as_bytes())));
    let frame = |kind, flags, stream, payload: &[u8]| {
        [&[0, 0, payload.len().try_into().unwrap(), kind, flags, 0, 0, 0, stream], payload].concat()
    };
    let mut stream = UnixStream::connect(&node.socket).unwrap();
    stream
        .write_all(
            &[
                b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".into(),
                frame(4, 0, 0, &[]),
                frame(1, 4, 1, &block),
                frame(0, 1, 1, &[0; 5]),
            ]
            .concat(),
        )
        .unwrap();
    stream.set_nonblocking(true).unwrap();
    let mut reply = Vec::new();
    eventually("the reply names the driver", || {
        stream.read_to_end(&mut reply).ok();
        String::from_utf8_lossy(&reply).contains("CSIPlugin")
    });
}

#[test]
fn a_removed_socket_is_restored_and_a_refusal_is_retried() {
    let (node, port) = (Node::new(), free_port());
    let registrar = node.start("/host/csi.sock", port);
    std::fs::remove_file(&node.socket).unwrap();
    wait_for("the socket is back", || node.endpoint());
    let first = node.socket.metadata().unwrap().ino();
    node.report(false);
    assert!(http_get(port, "/readyz").unwrap().1.contains("no such node"));
    registrar.wait_for_output("because the driver is not registered");
    assert_ne!(node.socket.metadata().unwrap().ino(), first);
    assert!(node.endpoint().is_some());
}

#[test]
fn overlapping_pods_leave_the_socket_to_the_newest_that_lives() {
    let node = Node::new();
    let (mut old, crashing) = (node.start("/old", 0), node.start("/crashing", 0));
    never("the old one took the socket back", || node.endpoint().unwrap() != "/crashing");
    crashing.kill();
    eventually("the old one takes over", || node.endpoint().is_some_and(|endpoint| endpoint == "/old"));
    let _new = node.start("/new", 0);
    old.signal(Signal::TERM);
    assert!(old.wait().success());
    assert_eq!(node.endpoint().unwrap(), "/new");
}

#[test]
fn a_file_in_the_way_is_left_alone() {
    let node = Node::new();
    std::fs::write(&node.socket, "mine").unwrap();
    let mut registrar = node.spawn("/host/csi.sock", 0);
    assert_eq!(registrar.wait().code(), Some(1));
    assert_eq!(std::fs::read(&node.socket).unwrap(), b"mine");
}

#[test]
fn the_exec_probe_succeeds_and_bad_flags_do_not() {
    for (flags, code, text) in [
        ("--kubelet-registration-path=/x --mode=kubelet-registration-probe", 0, ""),
        ("", 1, "--kubelet-registration-path is required"),
        ("--kubelet-registration-path=/x --plugin-registration-path=/no/such/place", 1, "not a directory"),
        (
            "--kubelet-registration-path=/x --plugin-registration-path=/ --health-port=1 --http-endpoint=127.0.0.1:0",
            1,
            "cannot both be set",
        ),
    ] {
        let output = Command::new(PROGRAM).args(flags.split_whitespace()).output().unwrap();
        assert!(
            output.status.code() == Some(code) && String::from_utf8_lossy(&output.stderr).contains(text),
            "{flags}: {output:?}"
        );
    }
}
