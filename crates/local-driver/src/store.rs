//! Volumes and snapshots on disk: `<root>/<id>/volume.json` beside `<root>/<id>/data`.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use tonic::Status;

const ID_BYTES: usize = 16;

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default)]
pub(crate) struct Volume {
    pub id: String,
    pub bytes: i64,
    pub block: bool,
    pub cloned_from: Option<String>,
    /// Whether what it was copied from is a snapshot.
    pub restored: bool,
    /// Present if this is a snapshot.
    pub frozen: Option<Frozen>,
    /// Whether it is attached to the node, and if so whether read-only.
    pub attached_read_only: Option<bool>,
    /// Where it was published. Only those that are still mounted count.
    pub targets: Vec<PathBuf>,
    /// Which of them are read-only.
    pub read_only_targets: Vec<PathBuf>,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub(crate) struct Frozen {
    pub at: SystemTime,
    /// Empty for a snapshot that stands alone.
    pub group: String,
    /// How many members the group is meant to have. It has fewer while its create or delete is cut short.
    #[serde(default)]
    pub members: usize,
}

#[derive(Clone)]
pub(crate) struct Store(PathBuf);

/// A name can hold anything, so it never becomes part of a path.
pub(crate) fn id_for(name: &str) -> String {
    hex::encode(&ring::digest::digest(&ring::digest::SHA256, name.as_bytes()).as_ref()[..ID_BYTES])
}

fn is_id(text: &str) -> bool {
    text.len() == 2 * ID_BYTES && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Store {
    pub fn open(root: &Path) -> anyhow::Result<Self> {
        fs::create_dir_all(root).with_context(|| format!("cannot use {}", root.display()))?;
        Ok(Self(root.canonicalize()?))
    }

    pub fn data(&self, id: &str) -> PathBuf {
        self.0.join(id).join("data")
    }

    pub fn find(&self, id: &str) -> io::Result<Option<Volume>> {
        Ok(self.read(id)?.filter(|volume| volume.frozen.is_none()))
    }

    pub fn find_snapshot(&self, id: &str) -> io::Result<Option<Volume>> {
        Ok(self.read(id)?.filter(|volume| volume.frozen.is_some()))
    }

    fn read(&self, id: &str) -> io::Result<Option<Volume>> {
        if !is_id(id) {
            return Ok(None);
        }
        match fs::read(self.0.join(id).join("volume.json")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            text => Ok(Some(serde_json::from_slice(&text?)?)),
        }
    }

    pub fn get(&self, id: &str) -> Result<Volume, Status> {
        self.find(crate::required("a volume ID", id)?)?.ok_or_else(|| Status::not_found(format!("no volume {id}")))
    }

    /// Volumes and snapshots, by ID.
    pub fn list(&self) -> io::Result<Vec<Volume>> {
        let mut volumes = Vec::new();
        for entry in fs::read_dir(&self.0)? {
            volumes.extend(self.read(&entry?.file_name().to_string_lossy())?);
        }
        volumes.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(volumes)
    }

    /// The description is written last, so a volume that was cut short is made again from the start.
    pub fn create(&self, volume: &Volume) -> io::Result<()> {
        let data = self.data(&volume.id);
        self.delete(&volume.id)?;
        fs::create_dir(self.0.join(&volume.id))?;
        fs::set_permissions(self.0.join(&volume.id), Permissions::from_mode(0o700))?;
        if let Some(source) = &volume.cloned_from {
            copy_tree(&self.data(source), &data)?;
        } else if !volume.block {
            fs::create_dir(&data)?;
            // Pods run as any user. The directory above keeps the host's own users out.
            fs::set_permissions(&data, Permissions::from_mode(0o777))?;
        }
        self.resize(volume)
    }

    pub fn resize(&self, volume: &Volume) -> io::Result<()> {
        if volume.block {
            File::options()
                .create(true)
                .append(true)
                .open(self.data(&volume.id))?
                .set_len(volume.bytes.cast_unsigned())?;
        }
        self.save(volume)
    }

    pub fn save(&self, volume: &Volume) -> io::Result<()> {
        let draft = self.0.join(&volume.id).join("volume.json.new");
        fs::write(&draft, serde_json::to_vec(volume)?)?;
        fs::rename(&draft, draft.with_extension(""))
    }

    pub fn delete(&self, id: &str) -> io::Result<()> {
        if is_id(id) { ignore_missing(fs::remove_dir_all(self.0.join(id))) } else { Ok(()) }
    }

    pub fn free_bytes(&self) -> io::Result<i64> {
        let space = rustix::fs::statvfs(&self.0)?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize).try_into().unwrap_or(i64::MAX))
    }
}

pub(crate) fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Copies files, directories and links, with their owners. Sockets, pipes and devices hold no data.
fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let original = from.symlink_metadata()?;
    if original.is_symlink() {
        symlink(from.read_link()?, to)?;
    } else if original.is_file() {
        fs::copy(from, to)?;
    } else if original.is_dir() {
        fs::create_dir(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy_tree(&from.join(&name), &to.join(&name))?;
        }
        fs::set_permissions(to, original.permissions())?;
    } else {
        return Ok(());
    }
    lchown(to, Some(original.uid()), Some(original.gid()))
}
