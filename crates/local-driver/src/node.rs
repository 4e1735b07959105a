//! The Node service. It needs root.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use csi::NodeCapability;
use csi::v1::node_server::Node;
use csi::v1::volume_capability::{AccessType, access_mode::Mode};
use csi::v1::volume_usage::Unit;
use csi::v1::{
    NodeExpandVolumeRequest, NodeExpandVolumeResponse, NodeGetCapabilitiesRequest, NodeGetCapabilitiesResponse,
    NodeGetInfoRequest, NodeGetInfoResponse, NodeGetVolumeStatsRequest, NodeGetVolumeStatsResponse,
    NodePublishVolumeRequest, NodePublishVolumeResponse, NodeStageVolumeRequest, NodeStageVolumeResponse,
    NodeUnpublishVolumeRequest, NodeUnpublishVolumeResponse, NodeUnstageVolumeRequest, NodeUnstageVolumeResponse,
    VolumeUsage,
};
use rustix::mount::MountFlags;
use tonic::{Request, Status};

use crate::store::{Volume, ignore_missing};
use crate::{Driver, Reply, mounts, required, wants_block};

#[tonic::async_trait]
impl Node for Driver {
    async fn node_get_info(&self, _: Request<NodeGetInfoRequest>) -> Reply<NodeGetInfoResponse> {
        Ok(NodeGetInfoResponse {
            node_id: self.node.clone(),
            accessible_topology: Some(self.topology()),
            max_volumes_per_node: 0,
        }
        .into())
    }

    async fn node_get_capabilities(
        &self,
        _: Request<NodeGetCapabilitiesRequest>,
    ) -> Reply<NodeGetCapabilitiesResponse> {
        use NodeCapability::{ExpandVolume, GetVolumeStats, SingleNodeMultiWriter, StageUnstageVolume};
        let capabilities = [StageUnstageVolume, GetVolumeStats, ExpandVolume, SingleNodeMultiWriter];
        Ok(NodeGetCapabilitiesResponse { capabilities: capabilities.map(Into::into).into() }.into())
    }

    async fn node_expand_volume(&self, request: Request<NodeExpandVolumeRequest>) -> Reply<NodeExpandVolumeResponse> {
        path("a volume path", &request.get_ref().volume_path)?;
        let volume = self.store.get(&request.get_ref().volume_id)?;
        mounts::grow_loop_devices(&self.store.data(&volume.id))?;
        Ok(NodeExpandVolumeResponse { capacity_bytes: volume.bytes }.into())
    }

    async fn node_stage_volume(&self, request: Request<NodeStageVolumeRequest>) -> Reply<NodeStageVolumeResponse> {
        let request = request.get_ref();
        let (staging, block) =
            (path("a staging path", &request.staging_target_path)?, wants_block(request.volume_capability.as_ref())?);
        let volume = self.store.get(&request.volume_id)?.used_as(block)?;
        let read_only =
            volume.attached_read_only.ok_or_else(|| Status::failed_precondition("the volume is not attached"))?;
        if block {
            mounts::loop_device(&self.store.data(&volume.id), read_only)?;
        } else {
            mounts::bind(&self.store.data(&volume.id), staging, MountFlags::empty())?;
        }
        Ok(NodeStageVolumeResponse {}.into())
    }

    async fn node_unstage_volume(
        &self,
        request: Request<NodeUnstageVolumeRequest>,
    ) -> Reply<NodeUnstageVolumeResponse> {
        let staging = path("a staging path", &request.get_ref().staging_target_path)?;
        let volume = self.store.get(&request.get_ref().volume_id)?;
        if volume.block {
            mounts::release_loop_devices(&self.store.data(&volume.id))
        } else {
            mounts::unmount(staging)
        }?;
        Ok(NodeUnstageVolumeResponse {}.into())
    }

    async fn node_publish_volume(
        &self,
        request: Request<NodePublishVolumeRequest>,
    ) -> Reply<NodePublishVolumeResponse> {
        let (request, capability) = (request.get_ref(), request.get_ref().volume_capability.as_ref());
        let (target, block) = (path("a target path", &request.target_path)?, wants_block(capability)?);
        let volume = self.store.get(&request.volume_id)?.used_as(block)?;
        let mode = capability.and_then(|wanted| wanted.access_mode).unwrap_or_default().mode();
        let read_only =
            request.readonly || mode == Mode::SingleNodeReaderOnly || volume.attached_read_only == Some(true);
        if request.staging_target_path.is_empty() {
            return Err(Status::failed_precondition("a staging path is required"));
        }
        self.admit(volume.clone(), target, mode, read_only)?;
        if let Some(AccessType::Mount(mount)) = capability.and_then(|wanted| wanted.access_type.as_ref()) {
            let (staging, mut flags) = (Path::new(&request.staging_target_path), mounts::flags(&mount.mount_flags)?);
            if !mounts::is_mounted(staging) {
                return Err(Status::failed_precondition("the volume is not staged"));
            }
            flags.set(MountFlags::RDONLY, read_only || flags.contains(MountFlags::RDONLY));
            fs::create_dir_all(target)?;
            mounts::bind(staging, target, flags)?;
        } else if !mounts::is_mounted(target) {
            File::create(target)?;
            mounts::bind(&mounts::loop_device(&self.store.data(&volume.id), read_only)?, target, MountFlags::empty())?;
        }
        Ok(NodePublishVolumeResponse {}.into())
    }

    async fn node_unpublish_volume(
        &self,
        request: Request<NodeUnpublishVolumeRequest>,
    ) -> Reply<NodeUnpublishVolumeResponse> {
        required("a volume ID", &request.get_ref().volume_id)?;
        let target = path("a target path", &request.get_ref().target_path)?;
        mounts::unmount(target)?;
        ignore_missing(if target.is_dir() { fs::remove_dir(target) } else { fs::remove_file(target) })?;
        Ok(NodeUnpublishVolumeResponse {}.into())
    }

    async fn node_get_volume_stats(
        &self,
        request: Request<NodeGetVolumeStatsRequest>,
    ) -> Reply<NodeGetVolumeStatsResponse> {
        let place = path("a volume path", &request.get_ref().volume_path)?;
        let volume = self.store.get(&request.get_ref().volume_id)?;
        if !mounts::is_mounted(place) {
            return Err(Status::not_found("the volume is not mounted there"));
        }
        let mut usage = VolumeUsage { total: volume.bytes, unit: Unit::Bytes.into(), used: 0, available: 0 };
        if !volume.block {
            usage.used = disk_usage(&self.store.data(&volume.id))?.try_into().unwrap_or(i64::MAX);
            usage.available = (usage.total - usage.used).clamp(0, self.store.free_bytes()?);
        }
        Ok(NodeGetVolumeStatsResponse { usage: vec![usage], volume_condition: None }.into())
    }
}

impl Driver {
    /// Notes a target, unless it conflicts with one that is in use.
    pub(crate) fn admit(&self, mut volume: Volume, target: &Path, mode: Mode, read_only: bool) -> Result<(), Status> {
        volume.targets.retain(|other| mounts::is_mounted(other));
        volume.read_only_targets.retain(|other| volume.targets.contains(other));
        if volume.targets.contains(&target.into()) {
            let is_same = volume.read_only_targets.contains(&target.into()) == read_only;
            return is_same.then_some(()).ok_or_else(|| Status::already_exists("it is published in the other mode"));
        }
        if mode != Mode::SingleNodeMultiWriter && !volume.targets.is_empty() {
            return Err(Status::failed_precondition("the access mode allows one target, and another is in use"));
        }
        volume.targets.push(target.into());
        volume.read_only_targets.extend(read_only.then(|| target.into()));
        Ok(self.store.save(&volume)?)
    }
}

fn path<'a>(field: &str, value: &'a str) -> Result<&'a Path, Status> {
    required(field, value).map(Path::new)
}

/// Files that vanish during the walk count as nothing.
fn disk_usage(path: &Path) -> io::Result<u64> {
    let file = path.symlink_metadata()?;
    let children = file.is_dir().then(|| fs::read_dir(path)).transpose()?.into_iter().flatten().flatten();
    Ok(file.blocks() * 512 + children.map(|child| disk_usage(&child.path()).unwrap_or(0)).sum::<u64>())
}
