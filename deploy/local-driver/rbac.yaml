# Only what these sidecars use with this driver.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: local-driver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: outrigger-local-driver
rules:
  # csi-provisioner
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, update]}
  - {apiGroups: [""], resources: [events], verbs: [list, create, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, volumeattachments], verbs: [list, watch]}
  - {apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots], verbs: [get, list, watch, update]}
  # csi-attacher, besides some of the above
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments, volumeattachments/status], verbs: [patch]}
  # csi-resizer
  - {apiGroups: [""], resources: [persistentvolumeclaims/status], verbs: [patch]}
  # csi-snapshotter
  - apiGroups: &groups [snapshot.storage.k8s.io, groupsnapshot.storage.k8s.io]
    resources: [volumesnapshotclasses, volumegroupsnapshotclasses]
    verbs: [list, watch]
  - apiGroups: *groups
    resources: [volumesnapshotcontents, volumegroupsnapshotcontents]
    verbs: [get, list, watch, patch]
  - apiGroups: *groups
    resources: [volumesnapshotcontents/status, volumegroupsnapshotcontents/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: outrigger-local-driver
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: outrigger-local-driver}
subjects:
  - {kind: ServiceAccount, name: local-driver}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: local-driver
rules:
  # Leader election and the journal. Listing and watching let a standby take over at once.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, list, watch]}
  # Storage capacity, and finding the owner of its objects.
  - {apiGroups: [storage.k8s.io], resources: [csistoragecapacities], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: local-driver
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: local-driver}
subjects:
  - {kind: ServiceAccount, name: local-driver}
