//! From Kubernetes access modes to CSI volume capabilities.

use anyhow::{Result, bail};
use csi::v1::VolumeCapability;
use csi::v1::volume_capability::access_mode::Mode;
use csi::v1::volume_capability::{AccessMode, AccessType, BlockVolume, MountVolume};

pub const READ_ONLY_MANY: &str = "ReadOnlyMany";
pub const READ_WRITE_MANY: &str = "ReadWriteMany";
pub const READ_WRITE_ONCE: &str = "ReadWriteOnce";
pub const READ_WRITE_ONCE_POD: &str = "ReadWriteOncePod";

/// `tells_pods_apart` is the driver's `SINGLE_NODE_MULTI_WRITER` capability.
pub fn mode(name: &str, tells_pods_apart: bool) -> Result<Mode> {
    Ok(match name {
        READ_ONLY_MANY => Mode::MultiNodeReaderOnly,
        READ_WRITE_MANY => Mode::MultiNodeMultiWriter,
        READ_WRITE_ONCE if tells_pods_apart => Mode::SingleNodeMultiWriter,
        READ_WRITE_ONCE_POD if tells_pods_apart => Mode::SingleNodeSingleWriter,
        READ_WRITE_ONCE | READ_WRITE_ONCE_POD => Mode::SingleNodeWriter,
        _ => bail!("unknown access mode {name:?}"),
    })
}

/// The one mode that stands for all of a volume's.
pub fn combined_mode(names: &[String], tells_pods_apart: bool) -> Result<Mode> {
    let has = |wanted: &str| names.iter().any(|name| name == wanted);
    match names {
        [first, rest @ ..] if rest.iter().all(|name| name == first) => mode(first, tells_pods_apart),
        _ if has(READ_WRITE_MANY) && !has(READ_WRITE_ONCE_POD) => Ok(Mode::MultiNodeMultiWriter),
        _ => bail!("CSI has no single mode for the access modes {names:?}"),
    }
}

pub fn capability(mode: Mode, block: bool, fs_type: &str, mount_options: &[String]) -> VolumeCapability {
    let access_type = if block {
        AccessType::Block(BlockVolume {})
    } else {
        AccessType::Mount(MountVolume {
            fs_type: fs_type.into(),
            mount_flags: mount_options.into(),
            ..Default::default()
        })
    };
    VolumeCapability { access_type: Some(access_type), access_mode: Some(AccessMode { mode: mode.into() }) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_without_and_with_the_capability() {
        let both = |mode| [Some(mode); 2];
        for (names, expected) in [
            (&[READ_WRITE_ONCE][..], [Some(Mode::SingleNodeWriter), Some(Mode::SingleNodeMultiWriter)]),
            (&[READ_WRITE_ONCE_POD], [Some(Mode::SingleNodeWriter), Some(Mode::SingleNodeSingleWriter)]),
            (&[READ_ONLY_MANY, READ_ONLY_MANY], both(Mode::MultiNodeReaderOnly)),
            (&[READ_WRITE_ONCE, READ_ONLY_MANY, READ_WRITE_MANY], both(Mode::MultiNodeMultiWriter)),
            (&[READ_WRITE_ONCE, READ_ONLY_MANY], [None; 2]),
            (&[READ_WRITE_MANY, READ_WRITE_ONCE_POD], [None; 2]),
            (&["WriteOnlyNever"], [None; 2]),
            (&[], [None; 2]),
        ] {
            let names: Vec<_> = names.iter().map(ToString::to_string).collect();
            assert_eq!([false, true].map(|can| combined_mode(&names, can).ok()), expected, "{names:?}");
        }
    }
}
