//! Stands between a program and the API server, to count, hold or fail its requests.
//!
//! Its points are `before`, `after` and, for each piece of a reply, `during`, followed by the method (or `WATCH`)
//! and the resource.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

use anyhow::{Context, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;
use ureq::http::Request;

use crate::{Client, ControlPlane, Faults};

type Stream = StreamOwned<ServerConnection, TcpStream>;

#[derive(Clone)]
pub struct Proxy {
    pub(crate) url: String,
    pub faults: Arc<Faults<u16>>,
    seen: Arc<Mutex<Vec<String>>>,
    upstream: Client,
}

impl Proxy {
    pub(crate) fn start(upstream: &Client) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let proxy = Self { url, faults: Arc::default(), seen: Arc::default(), upstream: upstream.clone() };
        let (server, tls) = (proxy.clone(), Arc::new(posing_as_api_server().unwrap()));
        spawn(move || {
            for stream in listener.incoming().flatten() {
                let (server, tls) = (server.clone(), tls.clone());
                // An error means that one side hung up, which tests do on purpose.
                spawn(move || server.serve(stream, tls).ok());
            }
        });
        proxy
    }

    /// How many requests so far begin with, for instance, `PUT leases`.
    pub fn count(&self, start: &str) -> usize {
        self.seen.lock().unwrap().iter().filter(|seen| seen.starts_with(start)).count()
    }

    fn serve(&self, socket: TcpStream, tls: Arc<ServerConfig>) -> Result<()> {
        socket.set_nodelay(true)?;
        let mut stream = Stream::new(ServerConnection::new(tls)?, socket);
        self.relay(&mut stream)?;
        stream.conn.send_close_notify();
        Ok(stream.flush()?)
    }

    fn relay(&self, stream: &mut Stream) -> Result<()> {
        let request = self.read_request(stream)?;
        let name = describe(&request);
        self.seen.lock().unwrap().push(name.clone());
        if let Err(code) = self.faults.pass(&format!("before {name}")) {
            return refuse(stream, code);
        }
        let response = self.upstream.agent.run(request)?;
        if let Err(code) = self.faults.pass(&format!("after {name}")) {
            return refuse(stream, code);
        }
        // Go clients ask for protobuf and gzip.
        let passed_on = ["content-type", "content-encoding"].into_iter();
        let headers = passed_on.filter_map(|name| Some((name, response.headers().get(name)?.to_str().ok()?)));
        write_head(stream, response.status().as_u16(), headers)?;
        let (mut body, mut piece) = (response.into_body().into_reader(), [0; 8192]);
        while let length @ 1.. = body.read(&mut piece)? {
            self.faults.pass(&format!("during {name}")).ok().context("cut off")?;
            stream.write_all(&piece[..length])?;
        }
        Ok(())
    }

    fn read_request(&self, stream: &mut Stream) -> Result<Request<Vec<u8>>> {
        let (mut reader, mut head) = (BufReader::new(stream), Vec::new());
        while reader.read_until(b'\n', &mut head)? > 2 {}
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head)?;
        let (method, path) = parsed.method.zip(parsed.path).context("no request")?;
        let (mut request, mut body) =
            (Request::builder().method(method).uri(format!("{}{path}", self.upstream.server)), Vec::new());
        for header in parsed.headers.iter().filter(|header| !header.name.eq_ignore_ascii_case("host")) {
            if header.name.eq_ignore_ascii_case("content-length") {
                body.resize(str::from_utf8(header.value)?.parse()?, 0);
            }
            request = request.header(header.name, header.value);
        }
        reader.read_exact(&mut body)?;
        Ok(request.body(body)?)
    }
}

/// Clients send their credentials only over TLS.
#[expect(deprecated, reason = "the provider is the one that the test client has installed")]
fn posing_as_api_server() -> Result<ServerConfig> {
    let dir = ControlPlane::shared().sandbox.dir();
    let certificate = CertificateDer::from_pem_file(dir.join("server.crt"))?;
    let key = PrivateKeyDer::from_pem_file(dir.join("server.key"))?;
    Ok(ServerConfig::builder().with_no_client_auth().with_single_cert(vec![certificate], key)?)
}

/// Such as `GET persistentvolumes/pvc-1`.
fn describe(request: &Request<Vec<u8>>) -> String {
    let parts: Vec<_> = request.uri().path().split('/').skip(1).collect();
    let resource = match &parts[..] {
        ["api", _, "namespaces", _, rest @ ..]
        | ["apis", _, _, "namespaces", _, rest @ ..]
        | ["api", _, rest @ ..]
        | ["apis", _, _, rest @ ..] => rest,
        other => other,
    };
    let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
    format!("{} {}", if is_watch { "WATCH" } else { request.method().as_str() }, resource.join("/"))
}

fn write_head<'a>(stream: &mut Stream, code: u16, headers: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<()> {
    let lines = headers.into_iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect::<Vec<_>>().concat();
    Ok(stream.write_all(format!("HTTP/1.1 {code} X\r\n{lines}connection: close\r\n\r\n").as_bytes())?)
}

fn refuse(stream: &mut Stream, code: u16) -> Result<()> {
    write_head(stream, code, [("content-type", "application/json")])?;
    let status =
        json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": "scripted failure"});
    Ok(stream.write_all(status.to_string().as_bytes())?)
}
