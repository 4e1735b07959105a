//! The Controller service.

use csi::Capability;
use csi::v1::controller_server::Controller;
use csi::v1::{
    self, ControllerGetCapabilitiesRequest, ControllerGetCapabilitiesResponse, ControllerPublishVolumeRequest,
    ControllerPublishVolumeResponse, ControllerUnpublishVolumeRequest, ControllerUnpublishVolumeResponse,
    CreateVolumeRequest, CreateVolumeResponse, DeleteVolumeRequest, DeleteVolumeResponse, GetCapacityRequest,
    GetCapacityResponse, ListVolumesRequest, ListVolumesResponse, ValidateVolumeCapabilitiesRequest,
    ValidateVolumeCapabilitiesResponse, list_volumes_response, validate_volume_capabilities_response::Confirmed,
};
use tonic::{Request, Status};

use crate::store::Volume;
use crate::volumes::{all_want_block, satisfies, size, wanted_volume};
use crate::{Driver, Reply, required, wants_block};

const CAPABILITIES: [Capability; 13] = [
    Capability::CreateDeleteVolume,
    Capability::CloneVolume,
    Capability::CreateDeleteSnapshot,
    Capability::ExpandVolume,
    Capability::GetCapacity,
    Capability::GetVolume,
    Capability::ListSnapshots,
    Capability::ListVolumes,
    Capability::ListVolumesPublishedNodes,
    Capability::PublishReadonly,
    Capability::PublishUnpublishVolume,
    Capability::SingleNodeMultiWriter,
    Capability::VolumeCondition,
];

#[tonic::async_trait]
impl Controller for Driver {
    async fn controller_get_capabilities(
        &self,
        _: Request<ControllerGetCapabilitiesRequest>,
    ) -> Reply<ControllerGetCapabilitiesResponse> {
        Ok(ControllerGetCapabilitiesResponse { capabilities: CAPABILITIES.map(Into::into).into() }.into())
    }

    async fn create_volume(&self, request: Request<CreateVolumeRequest>) -> Reply<CreateVolumeResponse> {
        let (request, wanted) = (request.get_ref(), wanted_volume(request.get_ref())?);
        let range = request.capacity_range.unwrap_or_default();
        let volume = match self.store.find(&wanted.id)? {
            Some(existing) if satisfies(&existing, &wanted, range) && self.is_requisite(request) => existing,
            Some(_) => return Err(Status::already_exists("a different volume has this name")),
            None => {
                self.check_can_create(request, &wanted)?;
                self.store.create(&wanted)?;
                wanted
            }
        };
        Ok(CreateVolumeResponse { volume: Some(self.describe(volume)) }.into())
    }

    async fn delete_volume(&self, request: Request<DeleteVolumeRequest>) -> Reply<DeleteVolumeResponse> {
        let id = required("a volume ID", &request.get_ref().volume_id)?;
        if self.store.find(id)?.is_some_and(|volume| volume.attached_read_only.is_some()) {
            return Err(Status::failed_precondition("the volume is attached"));
        }
        if self.store.find_snapshot(id)?.is_none() {
            self.store.delete(id)?;
        }
        Ok(DeleteVolumeResponse {}.into())
    }

    async fn controller_publish_volume(
        &self,
        request: Request<ControllerPublishVolumeRequest>,
    ) -> Reply<ControllerPublishVolumeResponse> {
        let request = request.get_ref();
        let (node, block) =
            (required("a node ID", &request.node_id)?, wants_block(request.volume_capability.as_ref())?);
        let volume = self.store.get(&request.volume_id)?.used_as(block)?;
        if node != self.node {
            return Err(Status::not_found(format!("this driver serves node {}, not {node}", self.node)));
        }
        if volume.attached_read_only == Some(!request.readonly) {
            return Err(Status::already_exists("the volume is attached in the other mode"));
        }
        self.store.save(&Volume { attached_read_only: Some(request.readonly), ..volume })?;
        Ok(ControllerPublishVolumeResponse::default().into())
    }

    async fn controller_unpublish_volume(
        &self,
        request: Request<ControllerUnpublishVolumeRequest>,
    ) -> Reply<ControllerUnpublishVolumeResponse> {
        let request = request.get_ref();
        let volume = self.store.find(required("a volume ID", &request.volume_id)?)?;
        if let Some(volume) = volume.filter(|_| request.node_id.is_empty() || request.node_id == self.node) {
            self.store.save(&Volume { attached_read_only: None, ..volume })?;
        }
        Ok(ControllerUnpublishVolumeResponse {}.into())
    }

    async fn validate_volume_capabilities(
        &self,
        request: Request<ValidateVolumeCapabilitiesRequest>,
    ) -> Reply<ValidateVolumeCapabilitiesResponse> {
        let ValidateVolumeCapabilitiesRequest { volume_id, volume_capabilities, .. } = request.into_inner();
        if volume_capabilities.is_empty() {
            return Err(Status::invalid_argument("volume capabilities are required"));
        }
        let volume = self.store.get(&volume_id)?;
        let (confirmed, message) = match all_want_block(&volume_capabilities).and_then(|block| volume.used_as(block)) {
            Ok(_) => (Some(Confirmed { volume_capabilities, ..Default::default() }), String::new()),
            Err(status) => (None, status.message().into()),
        };
        Ok(ValidateVolumeCapabilitiesResponse { confirmed, message }.into())
    }

    async fn list_volumes(&self, request: Request<ListVolumesRequest>) -> Reply<ListVolumesResponse> {
        let volumes = self.store.list()?.into_iter().filter(|volume| volume.frozen.is_none());
        let (volumes, next_token) =
            page(volumes, |volume| &volume.id, &request.get_ref().starting_token, request.get_ref().max_entries)?;
        let entry = |volume: Volume| {
            let (published_node_ids, volume_condition) = self.standing(&volume);
            let status = list_volumes_response::VolumeStatus { published_node_ids, volume_condition };
            list_volumes_response::Entry { volume: Some(self.describe(volume)), status: Some(status) }
        };
        Ok(ListVolumesResponse { entries: volumes.into_iter().map(entry).collect(), next_token }.into())
    }

    async fn controller_get_volume(
        &self,
        request: Request<v1::ControllerGetVolumeRequest>,
    ) -> Reply<v1::ControllerGetVolumeResponse> {
        let volume = self.store.get(&request.get_ref().volume_id)?;
        let (published_node_ids, volume_condition) = self.standing(&volume);
        let status = v1::controller_get_volume_response::VolumeStatus { published_node_ids, volume_condition };
        Ok(v1::ControllerGetVolumeResponse { volume: Some(self.describe(volume)), status: Some(status) }.into())
    }

    async fn controller_expand_volume(
        &self,
        request: Request<v1::ControllerExpandVolumeRequest>,
    ) -> Reply<v1::ControllerExpandVolumeResponse> {
        let range = request.get_ref().capacity_range.filter(|range| *range != v1::CapacityRange::default());
        let range = range.ok_or_else(|| Status::invalid_argument("a size is required"))?;
        let mut volume = self.store.get(&request.get_ref().volume_id)?;
        volume.bytes = volume.bytes.max(size(range)?);
        self.store.resize(&volume)?;
        Ok(v1::ControllerExpandVolumeResponse { capacity_bytes: volume.bytes, node_expansion_required: volume.block }
            .into())
    }

    async fn create_snapshot(&self, request: Request<v1::CreateSnapshotRequest>) -> Reply<v1::CreateSnapshotResponse> {
        let snapshot = self.take_snapshot(&request.get_ref().name, &request.get_ref().source_volume_id, "", 0)?;
        Ok(v1::CreateSnapshotResponse { snapshot: Some(snapshot) }.into())
    }

    async fn delete_snapshot(&self, request: Request<v1::DeleteSnapshotRequest>) -> Reply<v1::DeleteSnapshotResponse> {
        let id = required("a snapshot ID", &request.get_ref().snapshot_id)?;
        match self.store.find_snapshot(id)?.and_then(|copy| copy.frozen) {
            Some(frozen) if !frozen.group.is_empty() => return Err(Status::invalid_argument("it is part of a group")),
            Some(_) => self.store.delete(id)?,
            None => {}
        }
        Ok(v1::DeleteSnapshotResponse {}.into())
    }

    async fn list_snapshots(&self, request: Request<v1::ListSnapshotsRequest>) -> Reply<v1::ListSnapshotsResponse> {
        let (request, fits) = (request.get_ref(), |wanted: &str, id: &str| wanted.is_empty() || wanted == id);
        let snapshots = self.snapshots()?.filter(|found| {
            fits(&request.snapshot_id, &found.snapshot_id) && fits(&request.source_volume_id, &found.source_volume_id)
        });
        let (snapshots, next_token) =
            page(snapshots, |found| &found.snapshot_id, &request.starting_token, request.max_entries)?;
        let entries =
            snapshots.into_iter().map(|snapshot| v1::list_snapshots_response::Entry { snapshot: Some(snapshot) });
        Ok(v1::ListSnapshotsResponse { entries: entries.collect(), next_token }.into())
    }

    async fn get_capacity(&self, request: Request<GetCapacityRequest>) -> Reply<GetCapacityResponse> {
        let here = request.get_ref().accessible_topology.as_ref().is_none_or(|place| self.is_in(place));
        Ok(GetCapacityResponse {
            available_capacity: if here { self.store.free_bytes()? } else { 0 },
            ..Default::default()
        }
        .into())
    }
}

/// A token is `from:` and the ID at which the next page begins. Returns a page and the next token.
fn page<T>(
    sorted: impl Iterator<Item = T>,
    id: fn(&T) -> &str,
    token: &str,
    most: i32,
) -> Result<(Vec<T>, String), Status> {
    let from = token.strip_prefix("from:").or(token.is_empty().then_some(""));
    let from = from.ok_or_else(|| Status::aborted("the token is not one of ours"))?;
    let most = usize::try_from(most).map_err(|_| Status::invalid_argument("max_entries is negative"))?;
    let mut rest = sorted.filter(|item| id(item) >= from);
    let items = rest.by_ref().take(if most == 0 { usize::MAX } else { most }).collect();
    Ok((items, rest.next().map(|item| format!("from:{}", id(&item))).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use csi::v1::volume_capability::access_mode::Mode;
    use csi::v1::volume_capability::{AccessMode, AccessType, MountVolume};
    use csi::v1::volume_content_source::{Type as Source, VolumeSource};
    use csi::v1::{CapacityRange, VolumeCapability, VolumeContentSource};
    use tonic::Code;

    use super::*;
    use crate::store::Store;

    async fn create(driver: &Driver, name: &str, bytes: i64, source: Option<&str>) -> Result<String, Code> {
        let capability = VolumeCapability {
            access_type: Some(AccessType::Mount(MountVolume::default())),
            access_mode: Some(AccessMode { mode: Mode::SingleNodeWriter.into() }),
        };
        let request = CreateVolumeRequest {
            name: name.into(),
            capacity_range: Some(CapacityRange { required_bytes: bytes, limit_bytes: 0 }),
            volume_capabilities: vec![capability],
            volume_content_source: source
                .map(|id| VolumeContentSource { r#type: Some(Source::Volume(VolumeSource { volume_id: id.into() })) }),
            ..Default::default()
        };
        let reply = driver.create_volume(Request::new(request)).await.map_err(|status| status.code())?;
        Ok(reply.into_inner().volume.unwrap().volume_id)
    }

    #[tokio::test]
    async fn creates_are_idempotent_and_a_clone_is_copied_once() {
        let root = tempfile::tempdir().unwrap();
        let driver = Driver { store: Store::open(root.path()).unwrap(), node: "n".into() };
        let source = create(&driver, "../a", 1024, None).await.unwrap();
        assert_eq!(create(&driver, "../a", 1024, None).await.as_ref(), Ok(&source));
        assert_eq!(create(&driver, "../a", 4096, None).await, Err(Code::AlreadyExists));
        assert_eq!(create(&driver, "b", 512, Some(&source)).await, Err(Code::OutOfRange));
        assert_eq!(create(&driver, "b", 1024, Some("..")).await, Err(Code::NotFound));
        for content in ["first", "second"] {
            std::fs::write(driver.store.data(&source).join("file"), content).unwrap();
            let clone = create(&driver, "b", 1024, Some(&source)).await.unwrap();
            assert_eq!(std::fs::read_to_string(driver.store.data(&clone).join("file")).unwrap(), "first");
        }
        for volume_id in [source, "..".into()] {
            driver.delete_volume(Request::new(DeleteVolumeRequest { volume_id, ..Default::default() })).await.unwrap();
        }
        assert_eq!(driver.store.list().unwrap().len(), 1);
    }
}
