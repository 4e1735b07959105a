//! The HTTP stack under kube's client. Its own opens a TLS connection per concurrent request; this one uses HTTP/2.

use std::time::Duration;

use anyhow::Result;
use http::{HeaderValue, header};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::client::retry::RetryPolicy;
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// A connection that is silent for this long is pinged, and is dropped if the ping takes as long again.
const SILENCE_LIMIT: Duration = Duration::from_secs(10);
/// Bounds what a watch can send ahead of its reader.
const STREAM_WINDOW: u32 = 256 << 10;
/// For 429, 503 and 504, which are retried when the server says. The queues' back-off takes over after these.
const RETRIES: u32 = 5;

/// Each client has a connection of its own.
pub(super) fn client(config: &Config, user_agent: &str) -> Result<Client> {
    let mut config = config.clone();
    config.headers.push((header::USER_AGENT, HeaderValue::from_str(user_agent)?));
    let http = legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .http2_keep_alive_interval(SILENCE_LIMIT)
        .http2_keep_alive_timeout(SILENCE_LIMIT)
        .http2_keep_alive_while_idle(true)
        .http2_initial_stream_window_size(STREAM_WINDOW)
        .build(connector(&config)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .retry(RetryPolicy::new(Duration::from_millis(100), Duration::from_secs(2), RETRIES, true)?)
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, ""))
}

fn connector(config: &Config) -> Result<HttpsConnector<HttpConnector>> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_LIMIT));
    let mut tls = HttpsConnectorBuilder::new().with_tls_config(config.rustls_client_config()?).https_or_http();
    if let Some(name) = &config.tls_server_name {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
    }
    Ok(tls.enable_all_versions().wrap_connector(tcp))
}
