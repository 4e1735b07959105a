//! Which volume a request asks for, and how a volume is described.

use csi::v1::volume_content_source::{SnapshotSource, Type as Source, VolumeSource};
use csi::v1::{
    self, CapacityRange, CreateVolumeRequest, Topology, VolumeCapability, VolumeCondition, VolumeContentSource,
};
use tonic::Status;

use crate::store::{Volume, id_for};
use crate::{Driver, TOPOLOGY_KEY, required, wants_block};

const DEFAULT_BYTES: u64 = 1 << 30;
const SECTOR: u64 = 512;

impl Driver {
    pub fn is_in(&self, place: &Topology) -> bool {
        place.segments.get(TOPOLOGY_KEY).is_none_or(|node| *node == self.node)
    }

    pub fn is_requisite(&self, request: &CreateVolumeRequest) -> bool {
        let requisite =
            request.accessibility_requirements.as_ref().map(|wanted| &wanted.requisite[..]).unwrap_or_default();
        requisite.is_empty() || requisite.iter().any(|place| self.is_in(place))
    }

    pub fn check_can_create(&self, request: &CreateVolumeRequest, volume: &Volume) -> Result<(), Status> {
        if !self.is_requisite(request) {
            return Err(Status::resource_exhausted(format!(
                "this driver can create volumes only on node {}",
                self.node
            )));
        }
        let source = match &volume.cloned_from {
            None => return Ok(()),
            Some(id) if volume.restored => {
                self.store.find_snapshot(id)?.ok_or_else(|| Status::not_found("no such snapshot"))?
            }
            Some(id) => self.store.get(id)?,
        };
        if source.used_as(volume.block)?.bytes > volume.bytes {
            return Err(Status::out_of_range("a copy cannot be smaller than its source"));
        }
        Ok(())
    }

    /// The nodes that it is published to, and its health.
    pub fn standing(&self, volume: &Volume) -> (Vec<String>, Option<VolumeCondition>) {
        let abnormal = !self.store.data(&volume.id).exists();
        let message = if abnormal { "The volume's data is missing" } else { "The volume is in place" }.into();
        (
            volume.attached_read_only.map(|_| self.node.clone()).into_iter().collect(),
            Some(VolumeCondition { abnormal, message }),
        )
    }

    pub fn describe(&self, volume: Volume) -> v1::Volume {
        let source = |id| VolumeContentSource {
            r#type: Some(if volume.restored {
                Source::Snapshot(SnapshotSource { snapshot_id: id })
            } else {
                Source::Volume(VolumeSource { volume_id: id })
            }),
        };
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

pub fn wanted_volume(request: &CreateVolumeRequest) -> Result<Volume, Status> {
    let (id, block) = (id_for(required("a name", &request.name)?), all_want_block(&request.volume_capabilities)?);
    let (cloned_from, restored) = match request.volume_content_source.as_ref().and_then(|source| source.r#type.as_ref())
    {
        Some(Source::Snapshot(source)) => (Some(source.snapshot_id.clone()), true),
        Some(Source::Volume(source)) => (Some(source.volume_id.clone()), false),
        None => (None, false),
    };
    let bytes = size(request.capacity_range.unwrap_or_default())?;
    Ok(Volume { id, bytes, block, cloned_from, restored, ..Volume::default() })
}

/// In whole sectors, as a loop device drops the rest.
pub fn size(CapacityRange { required_bytes, limit_bytes }: CapacityRange) -> Result<i64, Status> {
    let (Ok(required), Ok(limit)) = (u64::try_from(required_bytes), u64::try_from(limit_bytes)) else {
        return Err(Status::invalid_argument("a size is negative"));
    };
    let limit = if limit == 0 { u64::MAX } else { limit - limit % SECTOR };
    let bytes = if required == 0 { DEFAULT_BYTES.min(limit) } else { required.next_multiple_of(SECTOR) };
    let fitting = i64::try_from(bytes).ok().filter(|_| (1..=limit).contains(&bytes));
    fitting.ok_or_else(|| Status::out_of_range("no size fits the range"))
}

pub fn satisfies(existing: &Volume, wanted: &Volume, range: CapacityRange) -> bool {
    let fits =
        existing.bytes >= range.required_bytes && (range.limit_bytes == 0 || existing.bytes <= range.limit_bytes);
    fits && existing.block == wanted.block && existing.cloned_from == wanted.cloned_from
}

pub fn all_want_block(capabilities: &[VolumeCapability]) -> Result<bool, Status> {
    let block = wants_block(capabilities.first())?;
    for capability in capabilities {
        if wants_block(Some(capability))? != block {
            return Err(Status::invalid_argument("a volume cannot be both block and file system"));
        }
    }
    Ok(block)
}
