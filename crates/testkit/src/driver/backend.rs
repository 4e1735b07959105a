//! What the scripted driver holds, and what each call does to that.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};

use csi::v1::{self, Snapshot, Topology, Volume, VolumeCondition, VolumeGroupSnapshot};
use csi::{Capability, Code, Service};

type Reply<T> = Result<T, Code>;

/// Tests read and change this freely.
pub struct Backend {
    pub name: String,
    pub ready: bool,
    pub has_topology: bool,
    pub capabilities: Vec<Capability>,
    pub node_topology: Option<Topology>,
    /// Whether the node has its part in an expansion.
    pub expands_on_node: bool,
    pub snapshots_are_ready: bool,
    pub free_bytes: i64,
    /// The text of scripted failures.
    pub complaint: String,
    /// Applied to each reply that describes a new volume, a size, a snapshot or a group.
    pub spoil: fn(&mut Volume),
    pub spoil_size: fn(&mut i64),
    pub spoil_snapshot: fn(&mut Snapshot),
    pub spoil_group: fn(&mut VolumeGroupSnapshot),
    pub volumes: BTreeMap<String, Volume>,
    /// Volume and node IDs.
    pub published: BTreeSet<(String, String)>,
    /// The members of groups are here too.
    pub snapshots: BTreeMap<String, Snapshot>,
    /// What is wrong with each unhealthy volume.
    pub ailments: BTreeMap<String, String>,
    /// The method and `traceparent` header of each call that had one.
    pub traceparents: Vec<(&'static str, String)>,
    pub(super) calls: Vec<Box<dyn Any + Send>>,
}

#[expect(clippy::unnecessary_wraps, clippy::unused_self, reason = "all calls have one signature")]
impl Backend {
    pub(super) fn new(name: &str) -> Self {
        use Capability as C;
        Self {
            name: name.into(),
            ready: true,
            has_topology: false,
            capabilities: vec![
                C::CreateDeleteVolume,
                C::PublishUnpublishVolume,
                C::CreateDeleteSnapshot,
                C::CloneVolume,
                C::ExpandVolume,
                C::ModifyVolume,
                C::SingleNodeMultiWriter,
            ],
            node_topology: None,
            expands_on_node: false,
            snapshots_are_ready: true,
            free_bytes: 100 << 30,
            complaint: "scripted failure".into(),
            spoil: |_| {},
            spoil_size: |_| {},
            spoil_snapshot: |_| {},
            spoil_group: |_| {},
            volumes: BTreeMap::new(),
            published: BTreeSet::new(),
            snapshots: BTreeMap::new(),
            ailments: BTreeMap::new(),
            traceparents: Vec::new(),
            calls: Vec::new(),
        }
    }

    pub(super) fn probe(&mut self, _: v1::ProbeRequest) -> Reply<v1::ProbeResponse> {
        Ok(v1::ProbeResponse { ready: Some(self.ready) })
    }

    pub(super) fn get_plugin_info(&mut self, _: v1::GetPluginInfoRequest) -> Reply<v1::GetPluginInfoResponse> {
        Ok(v1::GetPluginInfoResponse { name: self.name.clone(), ..Default::default() })
    }

    pub(super) fn get_plugin_capabilities(
        &mut self,
        _: v1::GetPluginCapabilitiesRequest,
    ) -> Reply<v1::GetPluginCapabilitiesResponse> {
        let topology = self.has_topology.then_some(Service::VolumeAccessibilityConstraints);
        let services = [Service::ControllerService, Service::GroupControllerService].into_iter().chain(topology);
        Ok(v1::GetPluginCapabilitiesResponse { capabilities: services.map(Into::into).collect() })
    }

    pub(super) fn node_get_info(&mut self, _: v1::NodeGetInfoRequest) -> Reply<v1::NodeGetInfoResponse> {
        Ok(v1::NodeGetInfoResponse { accessible_topology: self.node_topology.clone(), ..Default::default() })
    }

    pub(super) fn node_get_capabilities(
        &mut self,
        _: v1::NodeGetCapabilitiesRequest,
    ) -> Reply<v1::NodeGetCapabilitiesResponse> {
        let expand = self.expands_on_node.then(|| csi::NodeCapability::ExpandVolume.into());
        Ok(v1::NodeGetCapabilitiesResponse { capabilities: vec![expand.ok_or(Code::Unimplemented)?] })
    }

    pub(super) fn controller_get_capabilities(
        &mut self,
        _: v1::ControllerGetCapabilitiesRequest,
    ) -> Reply<v1::ControllerGetCapabilitiesResponse> {
        Ok(v1::ControllerGetCapabilitiesResponse {
            capabilities: self.capabilities.iter().copied().map(Into::into).collect(),
        })
    }

    pub(super) fn create_volume(&mut self, request: v1::CreateVolumeRequest) -> Reply<v1::CreateVolumeResponse> {
        let preferred = request.accessibility_requirements.into_iter().flat_map(|wanted| wanted.preferred);
        let made = Volume {
            volume_id: format!("id-{}", request.name),
            capacity_bytes: request.capacity_range.unwrap_or_default().required_bytes,
            volume_context: [("pool".into(), "blue".into())].into(),
            content_source: request.volume_content_source,
            accessible_topology: preferred.take(1).collect(),
        };
        let mut volume = self.volumes.entry(made.volume_id.clone()).or_insert(made).clone();
        (self.spoil)(&mut volume);
        Ok(v1::CreateVolumeResponse { volume: Some(volume) })
    }

    pub(super) fn delete_volume(&mut self, request: v1::DeleteVolumeRequest) -> Reply<v1::DeleteVolumeResponse> {
        self.volumes.remove(&request.volume_id);
        Ok(v1::DeleteVolumeResponse {})
    }

    pub(super) fn controller_publish_volume(
        &mut self,
        request: v1::ControllerPublishVolumeRequest,
    ) -> Reply<v1::ControllerPublishVolumeResponse> {
        self.published.insert((request.volume_id, request.node_id));
        Ok(v1::ControllerPublishVolumeResponse { publish_context: [("device".into(), "/dev/xvdf".into())].into() })
    }

    pub(super) fn controller_unpublish_volume(
        &mut self,
        request: v1::ControllerUnpublishVolumeRequest,
    ) -> Reply<v1::ControllerUnpublishVolumeResponse> {
        self.published.remove(&(request.volume_id, request.node_id));
        Ok(v1::ControllerUnpublishVolumeResponse {})
    }

    pub(super) fn controller_expand_volume(
        &mut self,
        request: v1::ControllerExpandVolumeRequest,
    ) -> Reply<v1::ControllerExpandVolumeResponse> {
        let volume = self.volumes.get_mut(&request.volume_id).ok_or(Code::NotFound)?;
        volume.capacity_bytes = volume.capacity_bytes.max(request.capacity_range.unwrap_or_default().required_bytes);
        let mut capacity_bytes = volume.capacity_bytes;
        (self.spoil_size)(&mut capacity_bytes);
        Ok(v1::ControllerExpandVolumeResponse { capacity_bytes, node_expansion_required: self.expands_on_node })
    }

    pub(super) fn controller_modify_volume(
        &mut self,
        _: v1::ControllerModifyVolumeRequest,
    ) -> Reply<v1::ControllerModifyVolumeResponse> {
        Ok(v1::ControllerModifyVolumeResponse {})
    }

    pub(super) fn controller_get_volume(
        &mut self,
        request: v1::ControllerGetVolumeRequest,
    ) -> Reply<v1::ControllerGetVolumeResponse> {
        let volume = self.volumes.get(&request.volume_id).ok_or(Code::NotFound)?.clone();
        let status = v1::controller_get_volume_response::VolumeStatus {
            volume_condition: Some(self.condition(&request.volume_id)),
            ..Default::default()
        };
        Ok(v1::ControllerGetVolumeResponse { volume: Some(volume), status: Some(status) })
    }

    /// One volume to a page.
    pub(super) fn list_volumes(&mut self, request: v1::ListVolumesRequest) -> Reply<v1::ListVolumesResponse> {
        use v1::list_volumes_response::{Entry, VolumeStatus};
        let mut rest = self.volumes.range(request.starting_token..);
        let entry = rest.next().map(|(id, volume)| {
            let nodes = self.published.iter().filter(|(volume, _)| volume == id).map(|(_, node)| node.clone());
            let status =
                VolumeStatus { published_node_ids: nodes.collect(), volume_condition: Some(self.condition(id)) };
            Entry { volume: Some(volume.clone()), status: Some(status) }
        });
        let next_token = rest.next().map(|(id, _)| id.clone()).unwrap_or_default();
        Ok(v1::ListVolumesResponse { entries: entry.into_iter().collect(), next_token })
    }

    pub(super) fn get_capacity(&mut self, _: v1::GetCapacityRequest) -> Reply<v1::GetCapacityResponse> {
        Ok(v1::GetCapacityResponse { available_capacity: self.free_bytes, ..Default::default() })
    }

    pub(super) fn create_snapshot(&mut self, request: v1::CreateSnapshotRequest) -> Reply<v1::CreateSnapshotResponse> {
        let mut snapshot = self.cut(format!("id-{}", request.name), request.source_volume_id, "");
        (self.spoil_snapshot)(&mut snapshot);
        Ok(v1::CreateSnapshotResponse { snapshot: Some(snapshot) })
    }

    pub(super) fn delete_snapshot(&mut self, request: v1::DeleteSnapshotRequest) -> Reply<v1::DeleteSnapshotResponse> {
        self.snapshots.remove(&request.snapshot_id);
        Ok(v1::DeleteSnapshotResponse {})
    }

    pub(super) fn list_snapshots(&mut self, request: v1::ListSnapshotsRequest) -> Reply<v1::ListSnapshotsResponse> {
        let found = self.snapshots.values().filter(|found| ["", &found.snapshot_id].contains(&&*request.snapshot_id));
        let entries =
            found.map(|snapshot| v1::list_snapshots_response::Entry { snapshot: Some(self.as_it_stands(snapshot)) });
        Ok(v1::ListSnapshotsResponse { entries: entries.collect(), next_token: String::new() })
    }

    pub(super) fn group_controller_get_capabilities(
        &mut self,
        _: v1::GroupControllerGetCapabilitiesRequest,
    ) -> Reply<v1::GroupControllerGetCapabilitiesResponse> {
        Ok(v1::GroupControllerGetCapabilitiesResponse::for_group_snapshots())
    }

    pub(super) fn create_volume_group_snapshot(
        &mut self,
        request: v1::CreateVolumeGroupSnapshotRequest,
    ) -> Reply<v1::CreateVolumeGroupSnapshotResponse> {
        let id = format!("id-{}", request.name);
        for volume in request.source_volume_ids {
            self.cut(format!("{id}-{volume}"), volume, &id);
        }
        Ok(v1::CreateVolumeGroupSnapshotResponse { group_snapshot: Some(self.group(id)?) })
    }

    pub(super) fn get_volume_group_snapshot(
        &mut self,
        request: v1::GetVolumeGroupSnapshotRequest,
    ) -> Reply<v1::GetVolumeGroupSnapshotResponse> {
        Ok(v1::GetVolumeGroupSnapshotResponse { group_snapshot: Some(self.group(request.group_snapshot_id)?) })
    }

    /// Deletes only the members that are named.
    pub(super) fn delete_volume_group_snapshot(
        &mut self,
        request: v1::DeleteVolumeGroupSnapshotRequest,
    ) -> Reply<v1::DeleteVolumeGroupSnapshotResponse> {
        self.snapshots.retain(|id, member| {
            member.group_snapshot_id != request.group_snapshot_id || !request.snapshot_ids.contains(id)
        });
        Ok(v1::DeleteVolumeGroupSnapshotResponse {})
    }

    /// Takes a snapshot, unless it exists.
    pub fn cut(&mut self, snapshot_id: String, source_volume_id: String, group: &str) -> Snapshot {
        let size_bytes = self.volumes.get(&source_volume_id).map_or(0, |volume| volume.capacity_bytes);
        let creation_time = Some(csi::Timestamp { seconds: 1_714_979_289, nanos: 0 });
        let made = Snapshot {
            size_bytes,
            snapshot_id,
            source_volume_id,
            creation_time,
            group_snapshot_id: group.into(),
            ready_to_use: false,
        };
        let snapshot = self.snapshots.entry(made.snapshot_id.clone()).or_insert(made).clone();
        self.as_it_stands(&snapshot)
    }

    fn as_it_stands(&self, snapshot: &Snapshot) -> Snapshot {
        Snapshot { ready_to_use: self.snapshots_are_ready, ..snapshot.clone() }
    }

    fn group(&self, group_snapshot_id: String) -> Reply<VolumeGroupSnapshot> {
        let members = self.snapshots.values().filter(|member| member.group_snapshot_id == group_snapshot_id);
        let snapshots: Vec<_> = members.map(|member| self.as_it_stands(member)).collect();
        let creation_time = snapshots.first().ok_or(Code::NotFound)?.creation_time;
        let mut group =
            VolumeGroupSnapshot { group_snapshot_id, snapshots, creation_time, ready_to_use: self.snapshots_are_ready };
        (self.spoil_group)(&mut group);
        Ok(group)
    }

    fn condition(&self, volume: &str) -> VolumeCondition {
        let ailment = self.ailments.get(volume).cloned();
        VolumeCondition { abnormal: ailment.is_some(), message: ailment.unwrap_or_default() }
    }
}
