# For the local driver. Apply these once the CRDs are there.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: local
  annotations:
    snapshot.storage.kubernetes.io/is-default-class: "true"
driver: local.csi.outrigger
deletionPolicy: Delete
---
apiVersion: groupsnapshot.storage.k8s.io/v1
kind: VolumeGroupSnapshotClass
metadata:
  name: local
  annotations:
    groupsnapshot.storage.kubernetes.io/is-default-class: "true"
driver: local.csi.outrigger
deletionPolicy: Delete
