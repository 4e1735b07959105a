//! The archive that users download. The same programs always give the same bytes.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use testkit::{architecture, sha256};

use crate::build::{self, DIST, PROGRAMS};
use crate::images::VERSION;
use crate::pack::{Entry, gzip, tar};

const FOLDER: &str = "target/archives";
const LICENSE: &[u8] = include_bytes!("../../LICENSE");

pub fn pack(programs: Option<PathBuf>) -> Result<()> {
    let programs = programs.map_or_else(|| build::dist().map(|()| DIST.into()), Ok)?;
    let root = format!("outrigger-{VERSION}-linux-{}", architecture()?);
    let (name, bytes) = (format!("{root}.tar.gz"), archive(&root, &programs)?);
    fs::create_dir_all(FOLDER)?;
    fs::write(format!("{FOLDER}/{name}"), &bytes)?;
    fs::write(format!("{FOLDER}/{name}.sha256"), checksum_line(&name, &bytes))?;
    println!("{FOLDER}/{name}");
    Ok(())
}

fn archive(root: &str, programs: &Path) -> Result<Vec<u8>> {
    let mut entries = vec![("LICENSE", Entry::File(LICENSE.into()))];
    let mut checksums = checksum_line("LICENSE", LICENSE);
    for (name, _) in PROGRAMS {
        let path = programs.join(name);
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        checksums += &checksum_line(name, &bytes);
        entries.push((name, Entry::Program(bytes)));
    }
    entries.extend([("kubectl-outrigger", Entry::LinkTo("outrigger")), ("SHA256SUMS", Entry::File(checksums.into()))]);
    gzip(&tar(entries.into_iter().map(|(name, entry)| (format!("{root}/{name}"), entry)))?)
}

/// As `sha256sum --check` reads it.
fn checksum_line(name: &str, bytes: &[u8]) -> String {
    format!("{}  {name}\n", sha256(bytes))
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn the_archive_is_reproducible_and_unpacks_to_programs_that_run() {
        let sandbox = testkit::Sandbox::new().unwrap();
        let dir = sandbox.dir();
        assert!(archive("root", dir).unwrap_err().to_string().contains(PROGRAMS[0].0));
        for (name, _) in PROGRAMS {
            fs::write(dir.join(name), format!("#!/bin/sh\necho I am {name}\n")).unwrap();
        }
        let bytes = archive("root", dir).unwrap();
        fs::File::open(dir.join("outrigger")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert_eq!(archive("root", dir).unwrap(), bytes);

        fs::write(dir.join("archive"), bytes).unwrap();
        let script = "tar -xzf archive && cd root && sha256sum --check SHA256SUMS && ./kubectl-outrigger";
        let output = Command::new("sh").args(["-c", script]).env("LC_ALL", "C").current_dir(dir).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert_eq!(text.matches(": OK").count(), PROGRAMS.len() + 1);
        assert!(text.ends_with("I am outrigger\n"), "{text}");
    }
}
