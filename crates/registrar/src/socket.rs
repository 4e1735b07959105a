//! The registration socket. During a rolling update two Pods share its path.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use rustix::fs::Mode;
use rustix::process::umask;
use tokio::net::{UnixListener, UnixStream};

/// Removed when dropped, unless the path has passed to another process.
pub(crate) struct Socket {
    path: PathBuf,
    listener: UnixListener,
    /// Device and inode. The open listener keeps them from being reused.
    file: (u64, u64),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Occupant {
    Us,
    Successor,
    /// There is no file, or a socket on which nobody listens.
    Nobody,
}

impl Socket {
    /// Replaces a socket at the path, but no other kind of file.
    pub fn bind(path: &Path) -> Result<Self> {
        let bind = || {
            if let Ok(existing) = path.symlink_metadata() {
                ensure!(existing.file_type().is_socket(), "another kind of file is in the way");
                fs::remove_file(path)?;
            }
            let usual = umask(Mode::RWXG | Mode::RWXO);
            let listener = UnixListener::bind(path);
            umask(usual);
            Ok(Self { path: path.into(), listener: listener?, file: identify(path)? })
        };
        bind().with_context(|| format!("cannot listen on {}", path.display()))
    }

    pub fn renew(&mut self) -> Result<()> {
        *self = Self::bind(&self.path)?;
        Ok(())
    }

    pub async fn accept(&self) -> io::Result<UnixStream> {
        Ok(self.listener.accept().await?.0)
    }

    pub async fn occupant(&self) -> Occupant {
        if self.is_ours() {
            return Occupant::Us;
        }
        match UnixStream::connect(&self.path).await.map_err(|error| error.kind()) {
            Err(io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => Occupant::Nobody,
            _ => Occupant::Successor,
        }
    }

    fn is_ours(&self) -> bool {
        identify(&self.path).is_ok_and(|file| file == self.file)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.is_ours()
            && let Err(error) = fs::remove_file(&self.path)
        {
            log::warn!(err:% = error; "Cannot remove the registration socket");
        }
    }
}

fn identify(path: &Path) -> io::Result<(u64, u64)> {
    path.symlink_metadata().map(|file| (file.dev(), file.ino()))
}
