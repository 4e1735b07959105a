//! One unary gRPC exchange.
//!
//! Tonic's client reports a cut-off reply with the same codes as a driver's refusal. Mistaking one for the other
//! leaks volumes, so the reply's status is read here, where it is known to be the driver's own.

#[cfg(test)]
mod properties;

use bytes::{BufMut, Bytes, BytesMut};
use http_body_util::{BodyExt, Full, Limited};
use tonic::{Code, Status};

use crate::Failure;
use crate::layers::Call;

pub(crate) type Sender = hyper::client::conn::http2::SendRequest<Full<Bytes>>;

/// Sixteen times gRPC's default, so that a driver that does not page can list a large backend.
const LARGEST_REPLY: usize = 64 << 20;
/// A compression flag and a length precede each message.
const PREFIX: usize = 5;
/// `grpc-timeout` allows eight digits.
const LONGEST_TIMEOUT_MS: u128 = 99_999_999;

pub(crate) async fn exchange(mut sender: Sender, call: Call) -> Result<Bytes, Failure> {
    let request = http::Request::post(format!("http://localhost{}", call.path))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .header("grpc-timeout", format!("{}m", call.options.timeout.as_millis().clamp(1, LONGEST_TIMEOUT_MS)))
        .body(Full::new(frame(&call.body)?))
        .map_err(|error| Failure::local(Code::Internal, error))?;
    #[cfg(feature = "traces")]
    let request = crate::trace::with_context(request);
    let (head, body) = sender.send_request(request).await.map_err(broken)?.into_parts();
    let body = Limited::new(body, LARGEST_REPLY).collect().await.map_err(broken)?;
    let status = Status::from_header_map(body.trailers().unwrap_or(&head.headers))
        .ok_or_else(|| broken(format!("the reply (HTTP {}) has no gRPC status", head.status)))?;
    match status.code() {
        Code::Ok => unframe(&body.to_bytes()),
        code => Err(Failure { code, message: status.message().into(), from_driver: true }),
    }
}

fn broken(cause: impl std::fmt::Display) -> Failure {
    Failure::local(Code::Unavailable, format_args!("no complete reply from the driver: {cause}"))
}

fn frame(message: &[u8]) -> Result<Bytes, Failure> {
    let length = u32::try_from(message.len()).map_err(|error| Failure::local(Code::Internal, error))?;
    let mut frame = BytesMut::with_capacity(PREFIX + message.len());
    frame.put_u8(0);
    frame.put_u32(length);
    frame.put_slice(message);
    Ok(frame.freeze())
}

fn unframe(body: &Bytes) -> Result<Bytes, Failure> {
    match body.split_first_chunk::<PREFIX>() {
        Some(([0, length @ ..], message)) if u32::from_be_bytes(*length) as usize == message.len() => {
            Ok(body.slice(PREFIX..))
        }
        _ => Err(Failure::local(Code::Internal, "the driver's reply is not one uncompressed message")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_whole_message_is_a_reply() {
        assert_eq!(unframe(&frame(b"abc").unwrap()).unwrap(), "abc");
        for bad in [&b""[..], b"\0\0\0\0\x03ab", b"\0\0\0\0\x01ab", b"\x01\0\0\0\x01a"] {
            assert!(!unframe(&Bytes::from_static(bad)).unwrap_err().from_driver);
        }
    }
}
