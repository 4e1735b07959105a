//! A failed API request.

use std::fmt;

use crate::kind::Target;

#[derive(Clone, Debug, thiserror::Error)]
pub struct ApiError {
    verb: &'static str,
    resource: String,
    /// The HTTP status, if the server answered.
    code: Option<u16>,
    message: String,
}

impl ApiError {
    pub(crate) fn new(verb: &'static str, target: &Target, error: &kube::Error) -> Self {
        let (code, message) = match error {
            kube::Error::Api(status) => (Some(status.code), status.message.clone()),
            other => (None, anyhow::Chain::new(other).last().map(ToString::to_string).unwrap_or_default()),
        };
        Self { verb, resource: target.rbac_name(), code, message }
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }

    pub fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }

    /// The object already exists, or has changed since it was read.
    pub fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    /// The server is away or overloaded, which says nothing about the request.
    pub fn is_passing(&self) -> bool {
        matches!(self.code, None | Some(429 | 500..))
    }

    /// A watch has fallen too far behind.
    pub(crate) fn is_expired(&self) -> bool {
        self.code == Some(410)
    }

    pub(crate) fn was_answered(&self) -> bool {
        self.code.is_some()
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lead = if self.is_forbidden() { "not permitted to" } else { "cannot" };
        write!(f, "{lead} {} {}: {}", self.verb, self.resource, self.message)
    }
}
