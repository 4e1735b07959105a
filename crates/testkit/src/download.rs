//! Downloads from the makers' releases, checked against the checksums that they publish.

use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;

use crate::binaries::KUBERNETES;

const ETCD: &str = "3.6.5";
const LARGEST_DOWNLOAD: u64 = 512 << 20;

pub(crate) struct Releases {
    kubernetes: String,
    etcd: String,
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}

impl Releases {
    pub fn official() -> Self {
        Self {
            kubernetes: format!("https://dl.k8s.io/release/v{KUBERNETES}"),
            etcd: format!("https://github.com/etcd-io/etcd/releases/download/v{ETCD}"),
        }
    }

    /// Nothing appears at `destination` unless it is whole and its checksum is right.
    pub fn download(&self, name: &str, destination: &Path) -> Result<()> {
        let program = if name == "etcd" {
            let archive = format!("etcd-v{ETCD}-linux-{}.tar.gz", architecture()?);
            let sums = String::from_utf8(fetch(&format!("{}/SHA256SUMS", self.etcd))?)?;
            let sum = sums.lines().find(|line| line.ends_with(&archive)).context("the release lists no checksum")?;
            extract(&fetch_checked(&format!("{}/{archive}", self.etcd), sum)?, name)?
        } else {
            let url = format!("{}/bin/linux/{}/{name}", self.kubernetes, architecture()?);
            fetch_checked(&url, &String::from_utf8(fetch(&format!("{url}.sha256"))?)?)?
        };
        let draft = destination.with_extension("part");
        fs::write(&draft, program)?;
        fs::set_permissions(&draft, Permissions::from_mode(0o755))?;
        Ok(fs::rename(draft, destination)?)
    }
}

/// As Go and container images name it.
pub fn architecture() -> Result<&'static str> {
    match (std::env::consts::OS, std::env::consts::ARCH) {
        ("linux", "x86_64") => Ok("amd64"),
        ("linux", "aarch64") => Ok("arm64"),
        (system, processor) => bail!("{system} on {processor} is not supported"),
    }
}

fn fetch(url: &str) -> Result<Vec<u8>> {
    crate::client::install_crypto();
    let read = || ureq::get(url).call()?.body_mut().with_config().limit(LARGEST_DOWNLOAD).read_to_vec();
    read().with_context(|| format!("cannot download {url}"))
}

fn fetch_checked(url: &str, checksum_line: &str) -> Result<Vec<u8>> {
    let bytes = fetch(url)?;
    ensure!(checksum_line.split_whitespace().next() == Some(&sha256(&bytes)), "{url} does not match its checksum");
    Ok(bytes)
}

fn extract(archive: &[u8], name: &str) -> Result<Vec<u8>> {
    for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
        let (mut entry, mut program) = (entry?, Vec::new());
        if entry.header().entry_type().is_file() && entry.path()?.ends_with(name) {
            entry.read_to_end(&mut program)?;
            return Ok(program);
        }
    }
    bail!("the archive holds no {name}")
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use flate2::{Compression, write::GzEncoder};

    use super::*;

    /// Serves each file at any path that ends with its name.
    fn serve(files: Vec<(String, Vec<u8>)>) -> Releases {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head: Vec<_> =
                    BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
                let file = files.iter().find(|(name, _)| head[0].contains(&format!("/{name} ")));
                let (status, body) = file.map_or((404, &[][..]), |(_, body)| (200, body));
                write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len())
                    .unwrap();
                stream.write_all(body).unwrap();
            }
        });
        Releases { kubernetes: base.clone(), etcd: base }
    }

    fn etcd_archive() -> Vec<u8> {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for name in ["etcdctl", "etcd"] {
            let mut header = tar::Header::new_gnu();
            header.set_size(name.len() as u64);
            archive.append_data(&mut header, format!("release/{name}"), name.as_bytes()).unwrap();
        }
        archive.into_inner().unwrap().finish().unwrap()
    }

    #[test]
    fn only_what_matches_its_checksum_is_installed() {
        let archive = format!("etcd-v{ETCD}-linux-{}.tar.gz", architecture().unwrap());
        let releases = serve(vec![
            ("SHA256SUMS".into(), format!("00  other.zip\n{}  {archive}\n", sha256(&etcd_archive())).into()),
            (archive, etcd_archive()),
            ("kubelet".into(), "kubelet".into()),
            ("kubelet.sha256".into(), sha256(b"kubelet").into()),
            ("kubectl".into(), "tampered".into()),
            ("kubectl.sha256".into(), sha256(b"kubectl").into()),
        ]);
        let dir = tempfile::tempdir().unwrap();
        for name in ["etcd", "kubelet"] {
            releases.download(name, &dir.path().join(name)).unwrap();
            assert_eq!(fs::read_to_string(dir.path().join(name)).unwrap(), name);
        }
        for (name, cause) in [("kubectl", "does not match its checksum"), ("kube-scheduler", "cannot download")] {
            assert!(releases.download(name, &dir.path().join(name)).unwrap_err().to_string().contains(cause));
        }
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);
    }
}
