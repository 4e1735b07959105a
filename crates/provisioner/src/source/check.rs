//! Whether a claim or snapshot can be copied for a claim. Errors speak of the source as "it".

use anyhow::{Context, Result, ensure};
use cluster::quantity;
use cluster::view::{Claim, Class, Meta, ObjectRef, Volume};
use sidecar::flags::boolean;
use snapshots::RESTORE_FINALIZER;
use snapshots::api::{VolumeSnapshot, VolumeSnapshotContent};

use super::protect::CLONE_FINALIZER;

const ALLOW_MODE_CHANGE: &str = "snapshot.storage.kubernetes.io/allow-volume-mode-change";

pub(super) fn original(original: &Claim, copy: &Claim) -> Result<()> {
    ensure!(original.status.phase == "Bound", "it is not bound");
    still_there(&original.metadata, CLONE_FINALIZER)?;
    ensure!(original.spec.storage_class_name.is_some(), "it has no storageClassName");
    ensure!(copy.spec.storage_class_name.is_some(), "this claim has no storageClassName");
    fits(original.requested_bytes()?, copy)
}

pub(super) fn original_volume(volume: &Volume, original: &Claim, copy: &Claim, class: &Class) -> Result<String> {
    let csi = volume.spec.csi.as_ref().context("its volume is not a CSI volume")?;
    same_driver(&csi.driver, class)?;
    let refers_back = volume.spec.claim_ref.as_ref().map(ObjectRef::id) == Some(original.metadata.id());
    ensure!(refers_back && volume.status.phase == "Bound", "its volume is not bound to it");
    ensure!(volume.spec.is_block() == copy.is_block(), "its volume mode differs from this claim's");
    Ok(csi.volume_handle.clone())
}

pub(super) fn snapshot(
    snapshot: &VolumeSnapshot,
    content: &VolumeSnapshotContent,
    copy: &Claim,
    class: &Class,
) -> Result<String> {
    still_there(&snapshot.metadata, RESTORE_FINALIZER)?;
    ensure!(content.spec.volume_snapshot_ref.id() == snapshot.metadata.id(), "its content belongs to another snapshot");
    same_driver(&content.spec.driver, class)?;
    ensure!(snapshot.status.ready_to_use == Some(true), "it is not ready");
    fits(snapshot.status.restore_bytes()?, copy)?;
    content.status.snapshot_handle.clone().context("its content has no handle")
}

pub(super) fn volume_mode(content: &VolumeSnapshotContent, copy: &Claim) -> Result<()> {
    if let (Some(from), Some(to)) = (&content.spec.source_volume_mode, &copy.spec.volume_mode) {
        let allowed = content.metadata.annotation(ALLOW_MODE_CHANGE).map(boolean) == Some(Ok(true));
        ensure!(from == to || allowed, "going from {from} to {to} needs {ALLOW_MODE_CHANGE} on its content");
    }
    Ok(())
}

/// A source that our finalizer holds stays until the copy is done. Refusing it would leave each waiting for the other.
fn still_there(source: &Meta, finalizer: &str) -> Result<()> {
    ensure!(!source.is_deleting() || source.has_finalizer(finalizer), "it is being deleted");
    Ok(())
}

fn same_driver(driver: &str, class: &Class) -> Result<()> {
    ensure!(driver == class.provisioner, "it belongs to {driver}, not to {}", class.provisioner);
    Ok(())
}

fn fits(bytes: i64, copy: &Claim) -> Result<()> {
    ensure!(copy.requested_bytes()? >= bytes, "it needs a claim of at least {}", quantity::format(bytes));
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// Objects that pass every check, with one field changed.
    fn world(pointer: &str, value: Value) -> Value {
        let id = json!({"namespace": "ns", "name": "src", "uid": "1"});
        let spec = json!({"storageClassName": "c", "volumeName": "pv", "volumeMode": "Filesystem", "resources": {"requests": {"storage": "1Gi"}}});
        let mut world = json!({
            "class": {"provisioner": "d"},
            "copy": {"spec": spec},
            "original": {"metadata": id, "spec": spec, "status": {"phase": "Bound"}},
            "volume": {"spec": {"csi": {"driver": "d", "volumeHandle": "h"}, "claimRef": id, "volumeMode": null}, "status": {"phase": "Bound"}},
            "snapshot": {"metadata": id, "status": {"readyToUse": true, "restoreSize": "1Gi"}},
            "content": {"spec": {"driver": "d", "volumeSnapshotRef": id, "sourceVolumeMode": null}, "status": {"snapshotHandle": "h"}},
        });
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        world.pointer_mut(parent).unwrap()[key] = value;
        world
    }

    fn get<T: serde::de::DeserializeOwned>(world: &Value, name: &str) -> T {
        from_value(world[name].clone()).unwrap()
    }

    fn verdict(result: Result<String>) -> String {
        result.unwrap_or_else(|error| error.to_string())
    }

    #[test]
    fn clones() {
        let held = json!({"namespace": "ns", "name": "src", "uid": "1", "deletionTimestamp": "t", "finalizers": [CLONE_FINALIZER]});
        for (pointer, value, expected) in [
            ("/original/metadata", held, "h"),
            ("/original/spec/storageClassName", json!("other"), "h"),
            ("/original/metadata/deletionTimestamp", json!("t"), "it is being deleted"),
            ("/original/status/phase", json!("Pending"), "it is not bound"),
            ("/original/spec/storageClassName", Value::Null, "it has no storageClassName"),
            ("/original/spec/resources/requests/storage", json!("2Gi"), "it needs a claim of at least 2Gi"),
            ("/volume/spec/csi", Value::Null, "its volume is not a CSI volume"),
            ("/volume/spec/csi/driver", json!("e"), "it belongs to e, not to d"),
            ("/volume/spec/claimRef/uid", json!("2"), "its volume is not bound to it"),
            ("/volume/spec/volumeMode", json!("Block"), "its volume mode differs from this claim's"),
        ] {
            let w = world(pointer, value);
            let (source, copy) = (get(&w, "original"), get(&w, "copy"));
            let result = original(&source, &copy)
                .and_then(|()| original_volume(&get(&w, "volume"), &source, &copy, &get(&w, "class")));
            assert_eq!(verdict(result), expected, "{pointer}");
        }
    }

    #[test]
    fn restores() {
        for (pointer, value, expected) in [
            ("/snapshot/status/restoreSize", json!(5), "h"),
            ("/snapshot/status/restoreSize", json!("2Gi"), "it needs a claim of at least 2Gi"),
            ("/snapshot/status/readyToUse", json!(false), "it is not ready"),
            ("/snapshot/metadata/deletionTimestamp", json!("t"), "it is being deleted"),
            ("/content/spec/volumeSnapshotRef/namespace", json!("other"), "its content belongs to another snapshot"),
            ("/content/spec/driver", json!("e"), "it belongs to e, not to d"),
            ("/content/status/snapshotHandle", Value::Null, "its content has no handle"),
        ] {
            let w = world(pointer, value);
            let result = snapshot(&get(&w, "snapshot"), &get(&w, "content"), &get(&w, "copy"), &get(&w, "class"));
            assert_eq!(verdict(result), expected, "{pointer}");
        }
    }

    #[test]
    fn a_change_of_mode_needs_the_contents_consent() {
        for (mode, consent, allowed) in [
            (json!("Block"), "True", true),
            (json!("Block"), "no", false),
            (json!("Filesystem"), "", true),
            (Value::Null, "", true),
        ] {
            let mut w = world("/content/spec/sourceVolumeMode", mode);
            w["content"]["metadata"]["annotations"][ALLOW_MODE_CHANGE] = consent.into();
            assert_eq!(volume_mode(&get(&w, "content"), &get(&w, "copy")).is_ok(), allowed);
        }
    }
}
