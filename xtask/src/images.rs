//! OCI archives of one static program each. The same program always gives the same bytes.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use testkit::{architecture, sha256};

use crate::build::{self, DIST, PROGRAMS};

pub const FOLDER: &str = "target/images";
const MEDIA: &str = "application/vnd.oci.image";
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn build_all() -> Result<()> {
    build::dist()?;
    fs::create_dir_all(FOLDER)?;
    for (name, _) in PROGRAMS {
        fs::write(archive_of(name), archive(name, &fs::read(Path::new(DIST).join(name))?, &[])?)?;
        println!("{}  {}", archive_of(name).display(), reference(name));
    }
    Ok(())
}

pub fn archive_of(name: &str) -> PathBuf {
    Path::new(FOLDER).join(format!("{name}.tar"))
}

/// Under `localhost`, so that an image that was not loaded is never fetched from a stranger's registry.
pub fn reference(name: &str) -> String {
    format!("localhost/outrigger/{name}:{VERSION}")
}

/// An image that holds `/<name>`, and runs it with `arguments` unless given others.
pub fn archive(name: &str, program: &[u8], arguments: &[&str]) -> Result<Vec<u8>> {
    let layer = tar(&[(name.into(), program.into())], 0o755)?;
    let config = json!({
        "os": "linux", "architecture": architecture()?,
        "config": {"Entrypoint": [format!("/{name}")], "Cmd": arguments, "Labels": {"org.opencontainers.image.version": VERSION}},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))]},
    });
    let mut files = vec![("oci-layout".into(), json!({"imageLayoutVersion": "1.0.0"}).to_string().into())];
    let mut blob = |kind: &str, bytes: Vec<u8>| -> Value {
        let descriptor = json!({"mediaType": format!("{MEDIA}.{kind}"), "digest": format!("sha256:{}", sha256(&bytes)), "size": bytes.len()});
        files.push((format!("blobs/sha256/{}", sha256(&bytes)), bytes));
        descriptor
    };
    let manifest = json!({
        "schemaVersion": 2, "mediaType": format!("{MEDIA}.manifest.v1+json"),
        "config": blob("config.v1+json", config.to_string().into()),
        "layers": [blob("layer.v1.tar+gzip", gzip(&layer)?)],
    });
    let mut entry = blob("manifest.v1+json", manifest.to_string().into());
    entry["annotations"] =
        json!({"io.containerd.image.name": reference(name), "org.opencontainers.image.ref.name": reference(name)});
    files.push(("index.json".into(), json!({"schemaVersion": 2, "manifests": [entry]}).to_string().into()));
    tar(&files, 0o644)
}

fn tar(files: &[(String, Vec<u8>)], mode: u32) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, bytes) in files {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        archive.append_data(&mut header, path, &bytes[..])?;
    }
    Ok(archive.into_inner()?)
}

fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?)
}
