//! The Controller service.

use csi::Capability;
use csi::v1::controller_server::Controller;
use csi::v1::volume_content_source::{Type as Source, VolumeSource};
use csi::v1::{
    self, CapacityRange, ControllerGetCapabilitiesRequest, ControllerGetCapabilitiesResponse,
    ControllerPublishVolumeRequest, ControllerPublishVolumeResponse, ControllerServiceCapability,
    ControllerUnpublishVolumeRequest, ControllerUnpublishVolumeResponse, CreateVolumeRequest, CreateVolumeResponse,
    DeleteVolumeRequest, DeleteVolumeResponse, GetCapacityRequest, GetCapacityResponse, ListVolumesRequest,
    ListVolumesResponse, Topology, ValidateVolumeCapabilitiesRequest, ValidateVolumeCapabilitiesResponse,
    VolumeCapability, VolumeContentSource, controller_service_capability, list_volumes_response,
    validate_volume_capabilities_response::Confirmed,
};
use tonic::{Request, Status};

use crate::store::{Volume, id_for};
use crate::{Driver, Reply, TOPOLOGY_KEY, required, wants_block};

const DEFAULT_BYTES: i64 = 1 << 30;
const SECTOR: u64 = 512;
const CAPABILITIES: [Capability; 8] = [
    Capability::CreateDeleteVolume,
    Capability::CloneVolume,
    Capability::GetCapacity,
    Capability::ListVolumes,
    Capability::ListVolumesPublishedNodes,
    Capability::PublishReadonly,
    Capability::PublishUnpublishVolume,
    Capability::SingleNodeMultiWriter,
];

#[tonic::async_trait]
impl Controller for Driver {
    async fn controller_get_capabilities(
        &self,
        _: Request<ControllerGetCapabilitiesRequest>,
    ) -> Reply<ControllerGetCapabilitiesResponse> {
        let offer = |capability: Capability| ControllerServiceCapability {
            r#type: Some(controller_service_capability::Type::Rpc(controller_service_capability::Rpc {
                r#type: capability.into(),
            })),
        };
        Ok(ControllerGetCapabilitiesResponse { capabilities: CAPABILITIES.map(offer).into() }.into())
    }

    async fn create_volume(&self, request: Request<CreateVolumeRequest>) -> Reply<CreateVolumeResponse> {
        let (request, wanted) = (request.get_ref(), wanted_volume(request.get_ref())?);
        let volume = match self.store.find(&wanted.id)? {
            Some(existing) if satisfies(&existing, &wanted, request.capacity_range.unwrap_or_default()) => existing,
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
        self.store.delete(id)?;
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

    /// A token is `from:` and the ID at which the next page begins.
    async fn list_volumes(&self, request: Request<ListVolumesRequest>) -> Reply<ListVolumesResponse> {
        let ListVolumesRequest { max_entries, starting_token } = request.get_ref();
        let from = starting_token.strip_prefix("from:").or(starting_token.is_empty().then_some(""));
        let from = from.ok_or_else(|| Status::aborted("the token is not one of ours"))?;
        let most = usize::try_from(*max_entries).map_err(|_| Status::invalid_argument("max_entries is negative"))?;
        let mut volumes = self.store.list()?.into_iter().filter(|volume| *volume.id >= *from);
        let entry = |volume: Volume| {
            let published_node_ids = volume.attached_read_only.map(|_| self.node.clone()).into_iter().collect();
            let status = list_volumes_response::VolumeStatus { published_node_ids, volume_condition: None };
            list_volumes_response::Entry { volume: Some(self.describe(volume)), status: Some(status) }
        };
        let entries = volumes.by_ref().take(if most == 0 { usize::MAX } else { most }).map(entry).collect();
        let next_token = volumes.next().map(|volume| format!("from:{}", volume.id)).unwrap_or_default();
        Ok(ListVolumesResponse { entries, next_token }.into())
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

impl Driver {
    fn is_in(&self, place: &Topology) -> bool {
        place.segments.get(TOPOLOGY_KEY).is_none_or(|node| *node == self.node)
    }

    fn check_can_create(&self, request: &CreateVolumeRequest, volume: &Volume) -> Result<(), Status> {
        let requisite =
            request.accessibility_requirements.as_ref().map(|wanted| &wanted.requisite[..]).unwrap_or_default();
        if !requisite.is_empty() && !requisite.iter().any(|place| self.is_in(place)) {
            return Err(Status::resource_exhausted(format!(
                "this driver can create volumes only on node {}",
                self.node
            )));
        }
        match &volume.cloned_from {
            Some(source) if self.store.get(source)?.used_as(volume.block)?.bytes > volume.bytes => {
                Err(Status::out_of_range("a clone cannot be smaller than its source"))
            }
            _ => Ok(()),
        }
    }

    fn describe(&self, volume: Volume) -> v1::Volume {
        let source = |volume_id| VolumeContentSource { r#type: Some(Source::Volume(VolumeSource { volume_id })) };
        v1::Volume {
            volume_id: volume.id,
            capacity_bytes: volume.bytes,
            content_source: volume.cloned_from.map(source),
            accessible_topology: vec![self.topology()],
            ..Default::default()
        }
    }
}

impl Volume {
    pub fn used_as(self, block: bool) -> Result<Self, Status> {
        if self.block == block {
            Ok(self)
        } else {
            Err(Status::invalid_argument("the volume has the other volume mode"))
        }
    }
}

fn wanted_volume(request: &CreateVolumeRequest) -> Result<Volume, Status> {
    let (id, block) = (id_for(required("a name", &request.name)?), all_want_block(&request.volume_capabilities)?);
    let cloned_from = match request.volume_content_source.as_ref().and_then(|source| source.r#type.as_ref()) {
        Some(Source::Snapshot(_)) => return Err(Status::invalid_argument("this driver has no snapshots")),
        Some(Source::Volume(source)) => Some(source.volume_id.clone()),
        None => None,
    };
    let bytes = size(request.capacity_range.unwrap_or_default())
        .ok_or_else(|| Status::out_of_range("no size fits the range"))?;
    Ok(Volume { id, bytes, block, cloned_from, attached_read_only: None, targets: Vec::new() })
}

/// In whole sectors, as a loop device drops the rest.
fn size(CapacityRange { required_bytes, limit_bytes }: CapacityRange) -> Option<i64> {
    let limit = if limit_bytes == 0 { i64::MAX } else { limit_bytes };
    let wanted = if required_bytes == 0 { DEFAULT_BYTES.min(limit) } else { required_bytes };
    i64::try_from(u64::try_from(wanted).ok()?.next_multiple_of(SECTOR)).ok().filter(|bytes| *bytes <= limit)
}

fn satisfies(existing: &Volume, wanted: &Volume, range: CapacityRange) -> bool {
    let fits =
        existing.bytes >= range.required_bytes && (range.limit_bytes == 0 || existing.bytes <= range.limit_bytes);
    fits && existing.block == wanted.block && existing.cloned_from == wanted.cloned_from
}

fn all_want_block(capabilities: &[VolumeCapability]) -> Result<bool, Status> {
    let block = wants_block(capabilities.first())?;
    for capability in capabilities {
        if wants_block(Some(capability))? != block {
            return Err(Status::invalid_argument("a volume cannot be both block and file system"));
        }
    }
    Ok(block)
}

#[cfg(test)]
mod tests {
    use csi::v1::volume_capability::access_mode::Mode;
    use csi::v1::volume_capability::{AccessMode, AccessType, MountVolume};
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
