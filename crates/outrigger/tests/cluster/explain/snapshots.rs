use csi::Code;
use serde_json::json;
use testkit::{QUICK_RETRIES, SNAPSHOT};

use super::{assert_waits, assert_well};
use crate::world;

#[test]
fn a_snapshot_waits_at_each_step_of_its_life() {
    let (w, object) = (world(), "volumesnapshot/backup");
    w.snapshot("backup", "data", json!({}));
    assert_waits(&w, object, "no-such-object", "PersistentVolumeClaim data");
    w.bound_by_hand("data", json!({}));
    assert_waits(&w, object, "no-such-class", "VolumeSnapshotClass");
    w.snapshot("classless", "data", json!({"spec": {"volumeSnapshotClassName": null}}));
    assert_waits(&w, "vs/classless", "no-class", "0 default ones");
    w.snapshot_classes(json!({}));
    // The world names its driver's socket, so some program must take one.
    let _controller = w.start(&format!("--controllers=snapshot-controller,resizer {QUICK_RETRIES}"));
    assert_waits(&w, object, "not-running", "csi-snapshotter");
    w.driver.faults.fail("before CreateSnapshot", Code::Internal);
    let _snapshotter = w.start(&format!("--controllers=snapshotter {QUICK_RETRIES}"));
    assert_waits(&w, object, "driver-error", "scripted failure");
    w.driver.faults.clear();
    w.wait(SNAPSHOT, "backup", "/status/readyToUse", true);
    assert_well(&w, object);
    w.driver.faults.fail("before DeleteSnapshot", Code::Internal);
    w.delete(SNAPSHOT, "backup");
    assert_waits(&w, object, "driver-error", "failed to delete the snapshot");
    assert_waits(&w, object, "finalizer", "until the content is deleted");
}
