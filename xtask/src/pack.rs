//! Archives that depend on their content alone: no times, and no owners.

use std::io::Write;

use anyhow::Result;
use flate2::{Compression, write::GzEncoder};

pub enum Entry {
    File(Vec<u8>),
    Program(Vec<u8>),
    LinkTo(&'static str),
}

pub fn tar(entries: impl IntoIterator<Item = (String, Entry)>) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, entry) in entries {
        let mut header = tar::Header::new_ustar();
        let (mode, bytes) = match entry {
            Entry::File(bytes) => (0o644, bytes),
            Entry::Program(bytes) => (0o755, bytes),
            Entry::LinkTo(target) => {
                header.set_entry_type(tar::EntryType::Symlink);
                header.set_link_name(target)?;
                (0o777, Vec::new())
            }
        };
        header.set_size(bytes.len() as u64);
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        archive.append_data(&mut header, path, &bytes[..])?;
    }
    Ok(archive.into_inner()?)
}

pub fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?)
}
