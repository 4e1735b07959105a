# Upstream's controller needs all of these too, so that going back is only a change of image.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: snapshot-controller
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: snapshot-controller-runner
rules:
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # --enable-distributed-snapshotting also needs list and watch on nodes.
  - apiGroups: &groups [snapshot.storage.k8s.io, groupsnapshot.storage.k8s.io]
    resources: [volumesnapshotclasses, volumegroupsnapshotclasses]
    verbs: [get, list, watch]
  - apiGroups: *groups
    resources: [volumesnapshots, volumesnapshotcontents, volumegroupsnapshotcontents]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: *groups
    resources: [volumegroupsnapshots]
    verbs: [get, list, watch, update, patch]
  - apiGroups: *groups
    resources: [volumesnapshots/status, volumegroupsnapshots/status]
    verbs: [update, patch]
  - apiGroups: *groups
    resources: [volumesnapshotcontents/status, volumegroupsnapshotcontents/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: snapshot-controller-role
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: snapshot-controller-runner}
subjects:
  - {kind: ServiceAccount, name: snapshot-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: snapshot-controller-leaderelection
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: snapshot-controller-leaderelection
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: snapshot-controller-leaderelection}
subjects:
  - {kind: ServiceAccount, name: snapshot-controller}
