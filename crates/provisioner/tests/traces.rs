//! The `traces` feature, from a claim to the driver and a collector.
#![allow(clippy::unwrap_used, reason = "tests")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};

use csi::Code;
use prost::Message;
use serde_json::json;
use testkit::{QUICK_RETRIES, Signal, World};

const PROGRAM: &str = env!("CARGO_BIN_EXE_csi-provisioner");
const CREATE: &str = "csi.v1.Controller/CreateVolume";
const ERROR: i32 = 2;

/// OTLP keeps resources in field 1 of a request, and then scopes and spans each in field 2.
#[derive(Message)]
struct Export {
    #[prost(message, repeated, tag = "1")]
    resources: Vec<Level>,
}

#[derive(Message)]
struct Level {
    #[prost(bytes, repeated, tag = "2")]
    children: Vec<Vec<u8>>,
}

#[derive(Message)]
struct Span {
    #[prost(bytes, tag = "1")]
    trace: Vec<u8>,
    #[prost(bytes, tag = "2")]
    id: Vec<u8>,
    #[prost(bytes, tag = "4")]
    parent: Vec<u8>,
    #[prost(string, tag = "5")]
    name: String,
    #[prost(message, required, tag = "15")]
    status: Status,
}

#[derive(Message)]
struct Status {
    #[prost(int32, tag = "3")]
    code: i32,
}

fn spans(exports: &[u8]) -> Vec<Span> {
    let scopes = Export::decode(exports).unwrap().resources.into_iter().flat_map(|resource| resource.children);
    let spans = scopes.flat_map(|scope| Level::decode(&scope[..]).unwrap().children);
    spans.map(|span| Span::decode(&span[..]).unwrap()).collect()
}

/// Returns the variable that points at it, and the bodies that it is sent.
fn collector(status: u16) -> (String, Receiver<Vec<u8>>) {
    let (listener, (sender, bodies)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let variable = format!("OTEL_EXPORTER_OTLP_ENDPOINT=http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            sender.send(body(&stream)).ok();
            write!(stream, "HTTP/1.1 {status} \r\ncontent-length: 0\r\nconnection: close\r\n\r\n").ok();
        }
    });
    (variable, bodies)
}

fn body(stream: &TcpStream) -> Vec<u8> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    assert_eq!(head[0], "POST /v1/traces HTTP/1.1");
    let mut body = vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap()];
    reader.read_exact(&mut body).unwrap();
    body
}

/// Provisions a volume at the second attempt, after an error that quotes a Secret. Returns the log too.
fn provision(variables: &str) -> (World, String) {
    let w = World::new(PROGRAM);
    w.secret("key", "hunter2");
    w.class(json!({"parameters": {
        "csi.storage.k8s.io/provisioner-secret-name": "key",
        "csi.storage.k8s.io/provisioner-secret-namespace": w.namespace,
    }}));
    w.driver.backend().complaint = "hunter2 is wrong".into();
    w.driver.faults.fail_times("before CreateVolume", Code::Internal, 1);
    let mut program = w.start(&format!("{QUICK_RETRIES} {variables}"));
    w.claim("data", json!({}));
    w.bound("data");
    program.signal(Signal::TERM);
    assert!(program.wait().success());
    (w, program.output())
}

#[test]
fn each_call_is_a_child_of_its_pass_and_the_driver_is_told() {
    let (endpoint, bodies) = collector(200);
    let (w, _) = provision(&format!("{endpoint} OTEL_SERVICE_NAME=our-disks"));
    let exports: Vec<_> = bodies.try_iter().flatten().collect();
    let (spans, text) = (spans(&exports), String::from_utf8_lossy(&exports));
    assert!(text.contains(&format!("{}/data", w.namespace)) && text.contains("our-disks") && !text.contains("hunter2"));
    let calls: Vec<_> = spans.iter().filter(|span| span.name == CREATE).collect();
    assert_eq!(calls.iter().map(|call| call.status.code).collect::<Vec<_>>(), [ERROR, 0]);
    assert_ne!(calls[0].trace, calls[1].trace);
    for call in calls {
        let pass = spans.iter().find(|span| span.id == call.parent && span.trace == call.trace).unwrap();
        assert_eq!((&*pass.name, pass.status.code), ("claims", call.status.code));
        let header = format!("00-{}-{}-01", hex::encode(&call.trace), hex::encode(&call.id));
        assert!(w.driver.backend().traceparents.iter().any(|(path, sent)| path.ends_with(CREATE) && *sent == header));
    }
}

#[test]
fn nothing_is_traced_unless_it_is_asked_for() {
    let (endpoint, bodies) = collector(200);
    for variables in [String::new(), format!("{endpoint} OTEL_SDK_DISABLED=true")] {
        assert_eq!(provision(&variables).0.driver.backend().traceparents, []);
    }
    assert_eq!(bodies.try_iter().count(), 0);
}

#[test]
fn a_refusing_collector_costs_only_a_warning() {
    let (_, log) = provision(&collector(400).0);
    assert!(log.contains("The collector did not take a batch of spans"), "{log}");
}

#[test]
fn a_bad_address_ends_the_program_and_is_not_logged() {
    let w = World::new(PROGRAM);
    let mut program = w.start("OTEL_EXPORTER_OTLP_ENDPOINT=http://me:hunter2@[127.0.0.1");
    assert_eq!(program.wait().code(), Some(1));
    assert!(program.output().contains("cannot export traces") && !program.output().contains("hunter2"));
}
