//! The metrics and health server.

use std::cell::RefCell;
use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use futures::future::{FutureExt, LocalBoxFuture};
pub use http::StatusCode;
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::task::spawn_local;

const REQUEST_LIMIT: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// `host:port`, where an empty host or `0.0.0.0` means every address of both IP families, as in Go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListenAddress {
    host: String,
    port: u16,
}

impl ListenAddress {
    pub fn everywhere(port: u16) -> Self {
        Self { host: String::new(), port }
    }

    async fn bind(&self) -> io::Result<TcpListener> {
        if matches!(self.host.as_str(), "" | "0.0.0.0" | "::") {
            // The first is dual-stack; the second serves a kernel without IPv6.
            let both: [SocketAddr; 2] =
                [(Ipv6Addr::UNSPECIFIED, self.port).into(), (Ipv4Addr::UNSPECIFIED, self.port).into()];
            return TcpListener::bind(&both[..]).await;
        }
        // Go binds a name's IPv4 address if it has one, and probes are written for that.
        let address = lookup_host((self.host.as_str(), self.port)).await?.min_by_key(SocketAddr::is_ipv6);
        TcpListener::bind(address.ok_or(io::ErrorKind::AddrNotAvailable)?).await
    }
}

impl FromStr for ListenAddress {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (host, port) = text.rsplit_once(':').context("expected host:port or :port")?;
        let port = port.parse().map_err(|_| anyhow!("{port:?} is not a port number"))?;
        Ok(Self { host: host.trim_matches(['[', ']']).into(), port })
    }
}

impl fmt::Display for ListenAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

pub type Answer = (StatusCode, String);
type Handler = Rc<dyn Fn() -> LocalBoxFuture<'static, Answer>>;

pub fn ok() -> Answer {
    (StatusCode::OK, "ok".into())
}

pub fn failed(cause: impl fmt::Display) -> Answer {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("{cause:#}"))
}

/// Paths and their handlers. Every HTTP method gets the same answer. Clones share one table, which can grow while it
/// is served.
#[derive(Clone, Default)]
pub struct Routes(Rc<RefCell<Vec<(String, Handler)>>>);

impl Routes {
    pub fn route<F: Future<Output = Answer> + 'static>(self, path: &str, answer: impl Fn() -> F + 'static) -> Self {
        self.0.borrow_mut().push((path.into(), Rc::new(move || answer().boxed_local())));
        self
    }

    pub fn metrics(self, path: &str) -> Self {
        self.route(path, async || crate::metrics::page().map_or_else(failed, |page| (StatusCode::OK, page)))
    }

    /// A leader that cannot renew steps down by itself. That leaves a hung process, which cannot answer this.
    pub fn leader_election(self) -> Self {
        self.route("/healthz/leader-election", async || ok())
    }

    /// Binds now, and serves in the background for the rest of the process.
    pub async fn serve(self, address: &ListenAddress) -> Result<()> {
        let listener = address.bind().await.with_context(|| format!("cannot listen on {address}"))?;
        log::info!(address:% = listener.local_addr()?; "Serving HTTP");
        spawn_local(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(spawn_local(self.clone().converse(stream))),
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
            }
        });
        Ok(())
    }

    async fn converse(self, stream: TcpStream) {
        let service = service_fn(|request| self.respond(request.uri().path().to_owned()).map(Ok::<_, Infallible>));
        let mut server = http1::Builder::new();
        // Probes and scrapes are seconds apart, and a connection kept for each client is memory that grows.
        server.keep_alive(false).timer(TokioTimer::new()).header_read_timeout(REQUEST_LIMIT);
        if let Err(error) = server.serve_connection(TokioIo::new(stream), service).await {
            log::trace!(err:% = error; "An HTTP connection ended early");
        }
    }

    async fn respond(&self, path: String) -> http::Response<Full<Bytes>> {
        let handler = self.0.borrow().iter().find(|(route, _)| *route == path).map(|(_, handler)| handler.clone());
        let (status, text) = match handler {
            Some(handler) => handler().await,
            None => (StatusCode::NOT_FOUND, "404 page not found".into()),
        };
        let mut response = http::Response::new(Full::from(text));
        *response.status_mut() = status;
        let plain_text = http::HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
        response.headers_mut().insert(http::header::CONTENT_TYPE, plain_text);
        response
    }
}
