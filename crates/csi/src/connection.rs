//! One connection to a driver.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::{TcpStream, UnixStream};
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;
use tonic::Code;
use tower::ServiceExt;

use crate::layers::{Call, Stack, stack};
use crate::v1::{GetPluginInfoRequest, ProbeRequest};
use crate::{Address, Failure, Outcome, Rpc};

#[derive(Clone, Debug)]
pub struct CallOptions {
    pub timeout: Duration,
    /// For metrics. Unknown until the driver has been asked.
    pub driver_name: Option<Arc<str>>,
    /// For metrics: whether the call is for an in-tree volume. Unset for drivers that replace no in-tree plugin.
    pub migrated: Option<bool>,
    /// Logged replies are cut to this many bytes.
    pub log_limit: Option<usize>,
}

impl CallOptions {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, driver_name: None, migrated: None, log_limit: None }
    }
}

/// Closes when its last clone is dropped, and never reconnects: what answers next may be a different driver.
#[derive(Clone)]
pub struct Connection {
    stack: Stack,
    closed: CancellationToken,
}

impl Connection {
    pub async fn open(address: &Address) -> Result<Self, Failure> {
        let cannot = |error| Failure::local(Code::Unavailable, format_args!("cannot connect to {address}: {error}"));
        Self::dial(address).await.map_err(cannot)
    }

    async fn dial(address: &Address) -> io::Result<Self> {
        let stream = match address {
            Address::Unix(path) => Either::Left(UnixStream::connect(path).await?),
            Address::Tcp(target) => Either::Right(TcpStream::connect(target).await?),
        };
        let handshake = hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
        let (sender, connection) = handshake.await.map_err(io::Error::other)?;
        let closed = CancellationToken::new();
        let on_close = closed.clone().drop_guard();
        tokio::spawn(async move {
            if let Err(error) = connection.await {
                log::debug!(err:% = error; "The connection to the driver broke");
            }
            drop(on_close);
        });
        Ok(Self { stack: stack(sender), closed })
    }

    pub async fn closed(&self) {
        self.closed.cancelled().await;
    }

    pub async fn call<R: Rpc>(&self, request: R, options: &CallOptions) -> Outcome<R::Reply> {
        let call = Call {
            path: R::PATH,
            body: request.encode_to_vec().into(),
            options: options.clone(),
            sensitive: request.sensitive(),
            request_text: log::log_enabled!(log::Level::Trace).then(|| format!("{request:?}")),
            describe_reply: describe::<R>,
        };
        // With a topology term per node, a request is many times larger in memory than on the wire.
        drop(request);
        match self.stack.clone().oneshot(call).await.and_then(decode::<R>) {
            Ok(reply) => Outcome::Done(reply),
            Err(failure) => Outcome::failed(R::PATH, failure),
        }
    }

    /// Succeeds if the driver is ready. One that does not say counts as ready.
    pub async fn probe(&self, options: &CallOptions) -> Result<(), Failure> {
        match self.call(ProbeRequest {}, options).await.done()?.ready {
            Some(false) => Err(Failure::local(Code::Unavailable, "the driver says that it is not ready")),
            _ => Ok(()),
        }
    }

    pub async fn driver_name(&self, options: &CallOptions) -> Result<Arc<str>, Failure> {
        match self.call(GetPluginInfoRequest {}, options).await.done()?.name.as_str() {
            "" => Err(Failure::local(Code::Internal, "the driver's name is empty")),
            name => Ok(name.into()),
        }
    }
}

fn decode<R: Rpc>(message: Bytes) -> Result<R::Reply, Failure> {
    R::Reply::decode(message).map_err(|error| Failure::local(Code::Internal, error))
}

fn describe<R: Rpc>(message: Bytes) -> String {
    decode::<R>(message).map_or_else(|failure| failure.to_string(), |reply| format!("{reply:?}"))
}
