apiVersion: v1
kind: Namespace
metadata:
  name: outrigger
  labels:
    # The driver mounts volumes. The sidecars need no privileges.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: local.csi.outrigger
spec:
  attachRequired: true
  storageCapacity: true
  fsGroupPolicy: File
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: local
provisioner: local.csi.outrigger
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
