//! Where a driver listens.

use std::fmt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

/// `sun_path` holds 108 bytes, with the terminator.
const LONGEST_SOCKET_PATH: usize = 107;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Unix(PathBuf),
    Tcp(String),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadAddress {
    #[error("expected an absolute socket path, or unix:// followed by one")]
    NotAPath,
    #[error("a socket path can be at most {LONGEST_SOCKET_PATH} bytes long")]
    TooLong,
    #[error("that path exists and is not a socket")]
    NotASocket,
}

impl Address {
    /// A Unix socket, which need not exist yet.
    pub fn unix(text: &str) -> Result<Self, BadAddress> {
        let path = Path::new(text.strip_prefix("unix://").or(text.strip_prefix("unix:")).unwrap_or(text));
        if !path.is_absolute() {
            Err(BadAddress::NotAPath)
        } else if path.as_os_str().len() > LONGEST_SOCKET_PATH {
            Err(BadAddress::TooLong)
        } else if path.metadata().is_ok_and(|found| !found.file_type().is_socket()) {
            Err(BadAddress::NotASocket)
        } else {
            Ok(Self::Unix(path.into()))
        }
    }

    /// Also takes `host:port`, for programs that send the driver no secrets.
    pub fn unix_or_tcp(text: &str) -> Result<Self, BadAddress> {
        let target = text.strip_prefix("dns:///").or(text.strip_prefix("tcp://")).unwrap_or(text);
        match target.rsplit_once(':') {
            Some((host, port)) if !host.contains('/') && port.parse::<u16>().is_ok() => {
                Ok(Self::Tcp(format!("{}:{port}", if host.is_empty() { "localhost" } else { host })))
            }
            _ => Self::unix(text),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => path.display().fmt(f),
            Self::Tcp(target) => target.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn address_forms() {
        let socket = || Ok(Address::Unix("/csi/csi.sock".into()));
        for (text, expected) in [
            ("/csi/csi.sock", socket()),
            ("unix:///csi/csi.sock", socket()),
            ("unix:/csi/csi.sock", socket()),
            ("dns:///driver:10000", Ok(Address::Tcp("driver:10000".into()))),
            (":10000", Ok(Address::Tcp("localhost:10000".into()))),
            ("unix://csi/csi.sock", Err(BadAddress::NotAPath)),
            ("", Err(BadAddress::NotAPath)),
            ("/", Err(BadAddress::NotASocket)),
            (&"/long".repeat(22), Err(BadAddress::TooLong)),
        ] {
            assert_eq!(Address::unix_or_tcp(text), expected, "{text}");
        }
        assert_eq!(Address::unix("driver:10000"), Err(BadAddress::NotAPath));
    }
}
