//! Bind mounts and loop devices.

use std::path::{Path, PathBuf};
use std::{fs, io};

use krataloopdev::{LoopControl, LoopDevice};
use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
use rustix::mount::{MountFlags, UnmountFlags, mount_bind, mount_remount};
use tonic::Status;

/// The options that a bind mount can have.
pub(crate) fn flags(options: &[String]) -> Result<MountFlags, Status> {
    options.iter().try_fold(MountFlags::empty(), |flags, option| {
        Ok(flags.union(match option.as_str() {
            "ro" => MountFlags::RDONLY,
            "noatime" => MountFlags::NOATIME,
            "nodev" => MountFlags::NODEV,
            "noexec" => MountFlags::NOEXEC,
            "nosuid" => MountFlags::NOSUID,
            _ => {
                return Err(Status::invalid_argument(
                    "the only mount options are ro, noatime, nodev, noexec and nosuid",
                ));
            }
        }))
    })
}

pub(crate) fn is_mounted(path: &Path) -> bool {
    statx(CWD, path, AtFlags::empty(), StatxFlags::empty())
        .is_ok_and(|file| file.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

/// Does nothing if `target` is mounted already.
pub(crate) fn bind(source: &Path, target: &Path, flags: MountFlags) -> io::Result<()> {
    if is_mounted(target) {
        return Ok(());
    }
    mount_bind(source, target)?;
    if !flags.is_empty()
        && let Err(error) = mount_remount(target, flags | MountFlags::BIND, "")
    {
        unmount(target)?;
        return Err(error.into());
    }
    Ok(())
}

pub(crate) fn unmount(target: &Path) -> io::Result<()> {
    if is_mounted(target) {
        rustix::mount::unmount(target, UnmountFlags::empty())?;
    }
    Ok(())
}

/// A read-only mount does not stop writes to a device, so readers get a read-only device of their own.
pub(crate) fn loop_device(image: &Path, read_only: bool) -> io::Result<PathBuf> {
    if let Some((device, _)) = loop_devices(image)?.into_iter().find(|(_, mode)| *mode == read_only) {
        return Ok(device);
    }
    let device = LoopControl::open()?.next_free()?;
    device.with().read_only(read_only).attach(image)?;
    device.path().ok_or_else(|| io::Error::other("the loop device has no path"))
}

pub(crate) fn release_loop_devices(image: &Path) -> io::Result<()> {
    loop_devices(image)?.into_iter().try_for_each(|(device, _)| LoopDevice::open(device)?.detach())
}

pub(crate) fn grow_loop_devices(image: &Path) -> io::Result<()> {
    loop_devices(image)?.into_iter().try_for_each(|(device, _)| LoopDevice::open(device)?.set_capacity())
}

/// Each device on `image`, and whether it is read-only.
fn loop_devices(image: &Path) -> io::Result<Vec<(PathBuf, bool)>> {
    // An earlier container's mounts are gone, so only the end of the path, with the volume's ID, can be relied on.
    let end = image.strip_prefix(image.ancestors().nth(2).unwrap_or(image)).unwrap_or(image);
    let mut found = Vec::new();
    for entry in fs::read_dir("/sys/block")? {
        let entry = entry?;
        let read = |name| fs::read_to_string(entry.path().join(name)).unwrap_or_default();
        if Path::new(read("loop/backing_file").trim_end()).ends_with(end) {
            found.push((Path::new("/dev").join(entry.file_name()), read("ro").trim_end() == "1"));
        }
    }
    Ok(found)
}
