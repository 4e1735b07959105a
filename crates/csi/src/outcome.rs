//! The three ways in which a driver call can end.

use std::fmt;

use tonic::Code;

use crate::Rpc;
use crate::v1::CreateVolumeRequest;

#[derive(Debug)]
#[must_use]
pub enum Outcome<T> {
    Done(T),
    /// The driver said no, and this call left nothing running.
    Refused(Failure),
    /// The operation may have happened, or may still be running.
    Unknown(Failure),
}

impl<T> Outcome<T> {
    pub(crate) fn failed(path: &str, failure: Failure) -> Self {
        let conclusive = match failure.code {
            _ if !failure.from_driver => false,
            Code::Cancelled | Code::DeadlineExceeded | Code::Unavailable | Code::Aborted => false,
            // For a create this means "no room there", and elsewhere it is often a throttle.
            Code::ResourceExhausted => path == CreateVolumeRequest::PATH,
            _ => true,
        };
        if conclusive { Self::Refused(failure) } else { Self::Unknown(failure) }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Outcome<U> {
        match self {
            Self::Done(reply) => Outcome::Done(change(reply)),
            Self::Refused(failure) => Outcome::Refused(failure),
            Self::Unknown(failure) => Outcome::Unknown(failure),
        }
    }

    /// For callers that retry either way, and keep no account of what may have happened.
    pub fn done(self) -> Result<T, Failure> {
        match self {
            Self::Done(reply) => Ok(reply),
            Self::Refused(failure) | Self::Unknown(failure) => Err(failure),
        }
    }
}

/// Why a call did not succeed. The message holds none of the request's secrets.
#[derive(Clone, Debug, thiserror::Error)]
#[error("rpc error: code = {} desc = {message}", code_name(*code))]
pub struct Failure {
    pub code: Code,
    pub message: String,
    /// False for what we concluded ourselves: a timeout, a broken connection, an unreadable reply.
    pub(crate) from_driver: bool,
}

impl Failure {
    pub(crate) fn local(code: Code, message: impl fmt::Display) -> Self {
        Self { code, message: message.to_string(), from_driver: false }
    }
}

/// Go's spelling, which users match in alerts and metric labels.
pub fn code_name(code: Code) -> String {
    match code {
        Code::Ok => "OK".into(),
        Code::Cancelled => "Canceled".into(),
        other => format!("{other:?}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::ControllerPublishVolumeRequest;

    #[test]
    fn only_a_final_word_from_the_driver_is_a_refusal() {
        let (create, publish) = (CreateVolumeRequest::PATH, ControllerPublishVolumeRequest::PATH);
        for (path, code, from_driver, refused) in [
            (create, Code::Internal, true, true),
            (create, Code::Internal, false, false),
            (create, Code::InvalidArgument, true, true),
            (create, Code::Aborted, true, false),
            (create, Code::Cancelled, true, false),
            (create, Code::DeadlineExceeded, true, false),
            (create, Code::Unavailable, true, false),
            (create, Code::ResourceExhausted, true, true),
            (create, Code::ResourceExhausted, false, false),
            (publish, Code::ResourceExhausted, true, false),
        ] {
            let outcome = Outcome::<()>::failed(path, Failure { code, message: String::new(), from_driver });
            assert_eq!(matches!(outcome, Outcome::Refused(_)), refused, "{path} {code:?} {from_driver}");
        }
    }

    #[test]
    fn errors_read_as_they_do_in_go() {
        assert_eq!(Failure::local(Code::Cancelled, "stop").to_string(), "rpc error: code = Canceled desc = stop");
    }
}
