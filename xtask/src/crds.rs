//! Writes the snapshot CRDs in `deploy/` from the Rust types.

use anyhow::Result;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/crds/snapshots.yaml");

fn text() -> Result<String> {
    Ok(format!("# Written by `cargo xtask crds`.\n{}", serde_saphyr::to_string_multiple(&snapshots::crd::all())?))
}

pub fn write() -> Result<()> {
    Ok(std::fs::write(FILE, text()?)?)
}

#[test]
fn the_file_is_current() {
    assert!(std::fs::read_to_string(FILE).unwrap() == text().unwrap(), "run `cargo xtask crds`");
}
