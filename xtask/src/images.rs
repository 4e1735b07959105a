//! OCI archives of one static program each. The same program always gives the same bytes.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use sidecar::upstream;
use testkit::{architecture, over, sha256};

use crate::build::{self, DIST, PROGRAMS};
use crate::pack::{Entry, gzip, tar};

pub const FOLDER: &str = "target/images";
const MEDIA: &str = "application/vnd.oci.image";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Under `localhost`, so that an image that was not loaded is never fetched from a stranger's registry.
const REGISTRY: &str = "localhost/outrigger";

pub fn build_all() -> Result<()> {
    build::dist()?;
    fs::create_dir_all(FOLDER)?;
    for (name, _) in PROGRAMS {
        fs::write(archive_of(name), archive(name, &fs::read(Path::new(DIST).join(name))?, &[])?)?;
        println!("{}  {}", archive_of(name).display(), references(name).join("  "));
    }
    Ok(())
}

pub fn archive_of(name: &str) -> PathBuf {
    Path::new(FOLDER).join(format!("{name}.tar"))
}

pub fn reference(name: &str) -> String {
    format!("{REGISTRY}/{name}:{VERSION}")
}

/// Upstream's tag is a second one, for charts that compare tags.
fn references(name: &str) -> Vec<String> {
    let upstream = upstream::ALL.iter().filter(|(sidecar, _)| *sidecar == name);
    [reference(name)].into_iter().chain(upstream.map(|(_, tag)| format!("{REGISTRY}/{name}:{tag}"))).collect()
}

/// An image that holds `/<name>`, and runs it with `arguments` unless given others.
pub fn archive(name: &str, program: &[u8], arguments: &[&str]) -> Result<Vec<u8>> {
    let layer = tar([(name.into(), Entry::Program(program.into()))])?;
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
    let image = blob("manifest.v1+json", manifest.to_string().into());
    let named = |reference| {
        let names = json!({"io.containerd.image.name": reference, "org.opencontainers.image.ref.name": reference});
        over(image.clone(), json!({"annotations": names}))
    };
    let entries: Value = references(name).into_iter().map(named).collect();
    files.push(("index.json".into(), json!({"schemaVersion": 2, "manifests": entries}).to_string().into()));
    tar(files.into_iter().map(|(path, bytes)| (path, Entry::File(bytes))))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy");

    fn read(path: &str) -> Value {
        serde_saphyr::from_str(&fs::read_to_string(Path::new(DEPLOY).join(path)).unwrap()).unwrap()
    }

    #[test]
    fn a_sidecar_has_two_tags_for_one_image() {
        for (name, tags) in [("csi-provisioner", &[VERSION, "v6.3.0"][..]), ("outrigger", &[VERSION])] {
            let bytes = archive(name, b"program", &[]).unwrap();
            let mut files = tar::Archive::new(&bytes[..]);
            let index = files.entries().unwrap().flatten().find(|file| *file.path_bytes() == *b"index.json");
            let index: Value = serde_json::from_reader(index.unwrap()).unwrap();
            let entries = index["manifests"].as_array().unwrap();
            let names = entries.iter().map(|entry| entry["annotations"]["io.containerd.image.name"].as_str().unwrap());
            assert!(names.eq(tags.iter().map(|tag| format!("localhost/outrigger/{name}:{tag}"))), "{index}");
            assert!(entries.iter().all(|entry| entry["digest"] == entries[0]["digest"]));
        }
    }

    #[test]
    fn the_component_swaps_every_sidecar_for_this_release() {
        let swap = |(name, _)| {
            let (theirs, ours) = (format!("registry.k8s.io/sig-storage/{name}"), format!("{REGISTRY}/{name}"));
            json!({"name": theirs, "newName": ours, "newTag": VERSION})
        };
        assert_eq!(read("swap/kustomization.yaml")["images"], json!(upstream::ALL.map(swap)));
    }

    #[test]
    fn the_chart_values_name_images_that_we_build() {
        let built: Vec<_> = PROGRAMS.iter().flat_map(|(name, _)| references(name)).collect();
        let values = read("examples/aws-ebs-csi-driver/values.yaml");
        let sidecars = values["sidecars"].as_object().unwrap();
        assert_eq!(sidecars.len(), 6);
        for sidecar in sidecars.values() {
            let image = ["repository", "tag"].map(|part| sidecar["image"][part].as_str().unwrap()).join(":");
            assert!(built.contains(&image), "{image}");
        }
    }
}
