# Written by `cargo xtask crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes-csi/external-snapshotter/pull/814
  name: volumesnapshots.snapshot.storage.k8s.io
spec:
  group: snapshot.storage.k8s.io
  names:
    kind: VolumeSnapshot
    listKind: VolumeSnapshotList
    plural: volumesnapshots
    shortNames:
    - vs
    singular: volumesnapshot
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.readyToUse
      name: ReadyToUse
      type: boolean
    - jsonPath: .spec.source.persistentVolumeClaimName
      name: SourcePVC
      type: string
    - jsonPath: .spec.source.volumeSnapshotContentName
      name: SourceSnapshotContent
      type: string
    - jsonPath: .status.restoreSize
      name: RestoreSize
      type: string
    - jsonPath: .spec.volumeSnapshotClassName
      name: SnapshotClass
      type: string
    - jsonPath: .status.boundVolumeSnapshotContentName
      name: SnapshotContent
      type: string
    - jsonPath: .status.creationTime
      name: CreationTime
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A user's request for a copy of one volume at one moment.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What is asked for.
            properties:
              source:
                description: Where the data comes from.
                properties:
                  persistentVolumeClaimName:
                    description: "To take a new snapshot: a bound claim in the same namespace."
                    type: string
                    x-kubernetes-validations:
                    - message: persistentVolumeClaimName is immutable
                      rule: self == oldSelf
                  volumeSnapshotContentName:
                    description: "To import a snapshot: the VolumeSnapshotContent that stands for it."
                    type: string
                    x-kubernetes-validations:
                    - message: volumeSnapshotContentName is immutable
                      rule: self == oldSelf
                type: object
                x-kubernetes-validations:
                - message: volumeSnapshotContentName cannot be removed
                  rule: "!has(oldSelf.volumeSnapshotContentName) || has(self.volumeSnapshotContentName)"
                - message: persistentVolumeClaimName cannot be removed
                  rule: "!has(oldSelf.persistentVolumeClaimName) || has(self.persistentVolumeClaimName)"
                - message: set exactly one of volumeSnapshotContentName and persistentVolumeClaimName
                  rule: >-
                    (has(self.volumeSnapshotContentName) && !has(self.persistentVolumeClaimName))
                    || (!has(self.volumeSnapshotContentName) && has(self.persistentVolumeClaimName))
              volumeSnapshotClassName:
                description: >-
                  The class to take it with. Without one, the default class of the volume's
                  driver is filled in.
                type: string
                x-kubernetes-validations:
                - message: volumeSnapshotClassName cannot be empty
                  rule: size(self) > 0
            required:
            - source
            type: object
          status:
            description: >-
              How far it has come. Trust it only if the content that it names refers back to
              this snapshot.
            properties:
              boundVolumeSnapshotContentName:
                description: The VolumeSnapshotContent that holds it.
                type: string
              creationTime:
                description: The moment whose data it holds.
                format: date-time
                type: string
              error:
                description: Why it is not getting on. This is cleared when the cause is mended.
                properties:
                  message:
                    description: What went wrong.
                    type: string
                  time:
                    description: When it was first seen.
                    format: date-time
                    type: string
                type: object
              readyToUse:
                description: Whether a claim can be restored from it.
                type: boolean
              restoreSize:
                description: The smallest claim that it can be restored into.
                pattern: >-
                  ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                type: string
                x-kubernetes-int-or-string: true
              volumeGroupSnapshotName:
                description: The VolumeGroupSnapshot that it is part of.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.readyToUse
      name: ReadyToUse
      type: boolean
    - jsonPath: .spec.source.persistentVolumeClaimName
      name: SourcePVC
      type: string
    - jsonPath: .spec.source.volumeSnapshotContentName
      name: SourceSnapshotContent
      type: string
    - jsonPath: .status.restoreSize
      name: RestoreSize
      type: string
    - jsonPath: .spec.volumeSnapshotClassName
      name: SnapshotClass
      type: string
    - jsonPath: .status.boundVolumeSnapshotContentName
      name: SnapshotContent
      type: string
    - jsonPath: .status.creationTime
      name: CreationTime
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A user's request for a copy of one volume at one moment.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What is asked for.
            properties:
              source:
                description: Where the data comes from.
                properties:
                  persistentVolumeClaimName:
                    description: "To take a new snapshot: a bound claim in the same namespace."
                    type: string
                  volumeSnapshotContentName:
                    description: "To import a snapshot: the VolumeSnapshotContent that stands for it."
                    type: string
                type: object
              volumeSnapshotClassName:
                description: >-
                  The class to take it with. Without one, the default class of the volume's
                  driver is filled in.
                type: string
            required:
            - source
            type: object
          status:
            description: >-
              How far it has come. Trust it only if the content that it names refers back to
              this snapshot.
            properties:
              boundVolumeSnapshotContentName:
                description: The VolumeSnapshotContent that holds it.
                type: string
              creationTime:
                description: The moment whose data it holds.
                format: date-time
                type: string
              error:
                description: Why it is not getting on. This is cleared when the cause is mended.
                properties:
                  message:
                    description: What went wrong.
                    type: string
                  time:
                    description: When it was first seen.
                    format: date-time
                    type: string
                type: object
              readyToUse:
                description: Whether a claim can be restored from it.
                type: boolean
              restoreSize:
                description: The smallest claim that it can be restored into.
                pattern: >-
                  ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                type: string
                x-kubernetes-int-or-string: true
            type: object
        required:
        - spec
        type: object
    served: false
    storage: false
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes-csi/external-snapshotter/pull/955
  name: volumesnapshotcontents.snapshot.storage.k8s.io
spec:
  group: snapshot.storage.k8s.io
  names:
    kind: VolumeSnapshotContent
    listKind: VolumeSnapshotContentList
    plural: volumesnapshotcontents
    shortNames:
    - vsc
    - vscs
    singular: volumesnapshotcontent
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.readyToUse
      name: ReadyToUse
      type: boolean
    - jsonPath: .status.restoreSize
      name: RestoreSize
      type: integer
    - jsonPath: .spec.deletionPolicy
      name: DeletionPolicy
      type: string
    - jsonPath: .spec.driver
      name: Driver
      type: string
    - jsonPath: .spec.volumeSnapshotClassName
      name: VolumeSnapshotClass
      type: string
    - jsonPath: .spec.volumeSnapshotRef.name
      name: VolumeSnapshot
      type: string
    - jsonPath: .spec.volumeSnapshotRef.namespace
      name: VolumeSnapshotNamespace
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: One snapshot in a storage backend.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which snapshot this is, and whose.
            properties:
              deletionPolicy:
                description: Whether the backend's snapshot is deleted along with its VolumeSnapshot.
                enum:
                - Delete
                - Retain
                type: string
              driver:
                description: The CSI driver that keeps it.
                type: string
              source:
                description: Where the data comes from.
                properties:
                  snapshotHandle:
                    description: "To import a snapshot: the driver's ID for it."
                    type: string
                    x-kubernetes-validations:
                    - message: snapshotHandle is immutable
                      rule: self == oldSelf
                  volumeHandle:
                    description: "To take a new snapshot: the driver's ID for the volume."
                    type: string
                    x-kubernetes-validations:
                    - message: volumeHandle is immutable
                      rule: self == oldSelf
                type: object
                x-kubernetes-validations:
                - message: volumeHandle cannot be removed
                  rule: "!has(oldSelf.volumeHandle) || has(self.volumeHandle)"
                - message: snapshotHandle cannot be removed
                  rule: "!has(oldSelf.snapshotHandle) || has(self.snapshotHandle)"
                - message: set exactly one of volumeHandle and snapshotHandle
                  rule: >-
                    (has(self.volumeHandle) && !has(self.snapshotHandle)) ||
                    (!has(self.volumeHandle) && has(self.snapshotHandle))
              sourceVolumeMode:
                description: "`Filesystem` or `Block`, as the volume was. Restoring into the other mode needs consent."
                type: string
                x-kubernetes-validations:
                - message: sourceVolumeMode is immutable
                  rule: self == oldSelf
              volumeSnapshotClassName:
                description: The class that it is taken with.
                type: string
              volumeSnapshotRef:
                description: The VolumeSnapshot that it belongs to.
                properties:
                  apiVersion:
                    description: The API group and version of the object.
                    type: string
                  fieldPath:
                    description: Unused.
                    type: string
                  kind:
                    description: The kind of the object.
                    type: string
                  name:
                    description: The name of the object.
                    type: string
                  namespace:
                    description: The namespace of the object.
                    type: string
                  resourceVersion:
                    description: Unused.
                    type: string
                  uid:
                    description: The UID of the object. Leave it out when importing; it is filled in on binding.
                    type: string
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: the reference needs a name and a namespace
                  rule: has(self.name) && has(self.__namespace__)
            required:
            - deletionPolicy
            - driver
            - source
            - volumeSnapshotRef
            type: object
            x-kubernetes-validations:
            - message: sourceVolumeMode cannot be removed
              rule: "!has(oldSelf.sourceVolumeMode) || has(self.sourceVolumeMode)"
          status:
            description: What the driver reports.
            properties:
              creationTime:
                description: The moment whose data it holds, in nanoseconds of Unix time.
                format: int64
                type: integer
              error:
                description: Why it is not getting on.
                properties:
                  message:
                    description: What went wrong.
                    type: string
                  time:
                    description: When it was first seen.
                    format: date-time
                    type: string
                type: object
              readyToUse:
                description: Whether a volume can be restored from it.
                type: boolean
              restoreSize:
                description: The size in bytes of the smallest volume that it can be restored into.
                format: int64
                minimum: 0
                type: integer
              snapshotHandle:
                description: The driver's ID for it.
                type: string
              volumeGroupSnapshotHandle:
                description: >-
                  The driver's ID for the group that it is part of. Such a snapshot is deleted
                  only with its group.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.readyToUse
      name: ReadyToUse
      type: boolean
    - jsonPath: .status.restoreSize
      name: RestoreSize
      type: integer
    - jsonPath: .spec.deletionPolicy
      name: DeletionPolicy
      type: string
    - jsonPath: .spec.driver
      name: Driver
      type: string
    - jsonPath: .spec.volumeSnapshotClassName
      name: VolumeSnapshotClass
      type: string
    - jsonPath: .spec.volumeSnapshotRef.name
      name: VolumeSnapshot
      type: string
    - jsonPath: .spec.volumeSnapshotRef.namespace
      name: VolumeSnapshotNamespace
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: One snapshot in a storage backend.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which snapshot this is, and whose.
            properties:
              deletionPolicy:
                description: Whether the backend's snapshot is deleted along with its VolumeSnapshot.
                enum:
                - Delete
                - Retain
                type: string
              driver:
                description: The CSI driver that keeps it.
                type: string
              source:
                description: Where the data comes from.
                properties:
                  snapshotHandle:
                    description: "To import a snapshot: the driver's ID for it."
                    type: string
                  volumeHandle:
                    description: "To take a new snapshot: the driver's ID for the volume."
                    type: string
                type: object
              volumeSnapshotClassName:
                description: The class that it is taken with.
                type: string
              volumeSnapshotRef:
                description: The VolumeSnapshot that it belongs to.
                properties:
                  apiVersion:
                    description: The API group and version of the object.
                    type: string
                  fieldPath:
                    description: Unused.
                    type: string
                  kind:
                    description: The kind of the object.
                    type: string
                  name:
                    description: The name of the object.
                    type: string
                  namespace:
                    description: The namespace of the object.
                    type: string
                  resourceVersion:
                    description: Unused.
                    type: string
                  uid:
                    description: The UID of the object. Leave it out when importing; it is filled in on binding.
                    type: string
                type: object
            required:
            - deletionPolicy
            - driver
            - source
            - volumeSnapshotRef
            type: object
          status:
            description: What the driver reports.
            properties:
              creationTime:
                description: The moment whose data it holds, in nanoseconds of Unix time.
                format: int64
                type: integer
              error:
                description: Why it is not getting on.
                properties:
                  message:
                    description: What went wrong.
                    type: string
                  time:
                    description: When it was first seen.
                    format: date-time
                    type: string
                type: object
              readyToUse:
                description: Whether a volume can be restored from it.
                type: boolean
              restoreSize:
                description: The size in bytes of the smallest volume that it can be restored into.
                format: int64
                minimum: 0
                type: integer
              snapshotHandle:
                description: The driver's ID for it.
                type: string
            type: object
        required:
        - spec
        type: object
    served: false
    storage: false
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes-csi/external-snapshotter/pull/814
  name: volumesnapshotclasses.snapshot.storage.k8s.io
spec:
  group: snapshot.storage.k8s.io
  names:
    kind: VolumeSnapshotClass
    listKind: VolumeSnapshotClassList
    plural: volumesnapshotclasses
    shortNames:
    - vsclass
    - vsclasses
    singular: volumesnapshotclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .driver
      name: Driver
      type: string
    - jsonPath: .deletionPolicy
      name: DeletionPolicy
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: How one driver is to take snapshots.
        properties:
          apiVersion:
            type: string
          deletionPolicy:
            description: The deletion policy that new contents get.
            enum:
            - Delete
            - Retain
            type: string
          driver:
            description: The CSI driver that it is for.
            type: string
          kind:
            type: string
          metadata:
            type: object
          parameters:
            additionalProperties:
              type: string
            description: >-
              Settings for the driver. Keys that begin with `csi.storage.k8s.io/` name
              Secrets.
            type: object
        required:
        - deletionPolicy
        - driver
        type: object
    served: true
    storage: true
    subresources: {}
  - additionalPrinterColumns:
    - jsonPath: .driver
      name: Driver
      type: string
    - jsonPath: .deletionPolicy
      name: DeletionPolicy
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: How one driver is to take snapshots.
        properties:
          apiVersion:
            type: string
          deletionPolicy:
            description: The deletion policy that new contents get.
            enum:
            - Delete
            - Retain
            type: string
          driver:
            description: The CSI driver that it is for.
            type: string
          kind:
            type: string
          metadata:
            type: object
          parameters:
            additionalProperties:
              type: string
            description: >-
              Settings for the driver. Keys that begin with `csi.storage.k8s.io/` name
              Secrets.
            type: object
        required:
        - deletionPolicy
        - driver
        type: object
    served: false
    storage: false
    subresources: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes-csi/external-snapshotter/pull/1337
  name: volumegroupsnapshots.groupsnapshot.storage.k8s.io
spec:
  group: groupsnapshot.storage.k8s.io
  names:
    kind: VolumeGroupSnapshot
    listKind: VolumeGroupSnapshotList
    plural: volumegroupsnapshots
    shortNames:
    - vgs
    singular: volumegroupsnapshot
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.readyToUse
      name: ReadyToUse
      type: boolean
    - jsonPath: .spec.volumeGroupSnapshotClassName
      name: VolumeGroupSnapshotClass
      type: string
    - jsonPath: .status.boundVolumeGroupSnapshotContentName
      name: VolumeGroupSnapshotContent
      type: string
    - jsonPath: .status.creationTime
      name: CreationTime
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A user's request for copies of several volumes at one and the same moment.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What is asked for.
            properties:
              source:
                description: Where the data comes from.
                properties:
                  selector:
                    description: "To take a new group snapshot: which claims of the same namespace. It is read once, at the start."
                    properties:
                      matchExpressions:
                        description: Conditions that must all hold.
                        items:
                          properties:
                            key:
                              description: The label to look at.
                              type: string
                            operator:
                              description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                              type: string
                            values:
                              description: The values for `In` and `NotIn`. The other operators take none.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must all be present, with these values.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-validations:
                    - message: selector is immutable
                      rule: self == oldSelf
                  volumeGroupSnapshotContentName:
                    description: "To import a group snapshot: the VolumeGroupSnapshotContent that stands for it."
                    type: string
                    x-kubernetes-validations:
                    - message: volumeGroupSnapshotContentName is immutable
                      rule: self == oldSelf
                type: object
                x-kubernetes-validations:
                - message: selector cannot be removed
                  rule: "!has(oldSelf.selector) || has(self.selector)"
                - message: volumeGroupSnapshotContentName cannot be removed
                  rule: "!has(oldSelf.volumeGroupSnapshotContentName) || has(self.volumeGroupSnapshotContentName)"
                - message: set exactly one of selector and volumeGroupSnapshotContentName
                  rule: >-
                    (has(self.selector) && !has(self.volumeGroupSnapshotContentName)) ||
                    (!has(self.selector) && has(self.volumeGroupSnapshotContentName))
              volumeGroupSnapshotClassName:
                description: >-
                  The class to take it with. Without one, the default class of the volumes'
                  driver is filled in.
                type: string
                x-kubernetes-validations:
                - message: volumeGroupSnapshotClassName cannot be empty
                  rule: size(self) > 0
            required:
            - source
            type: object
          status:
            description: >-
              How far it has come. Trust it only if the content that it names refers back to
              this group.
            properties:
              boundVolumeGroupSnapshotContentName:
                description: The VolumeGroupSnapshotContent that holds it.
                type: string
                x-kubernetes-validations:
                - message: boundVolumeGroupSnapshotContentName is immutable
                  rule: self == oldSelf
              creationTime:
                description: The moment whose data it holds.
                format: date-time
                type: string
              error:
                description: Why it is not getting on. This is cleared when the cause is mended.
                properties:
                  message:
                    description: What went wrong.
                    type: string
                  time:
                    description: When it was first seen.
                    format: date-time
                    type: string
                type: object
              readyToUse:
                description: Whether claims can be restored from all its members.
                type: boolean
            type: object
        required:
        - spec
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.readyToUse
      name: ReadyToUse
      type: boolean
    - jsonPath: .spec.volumeGroupSnapshotClassName
      name: VolumeGroupSnapshotClass
      type: string
    - jsonPath: .status.boundVolumeGroupSnapshotContentName
      name: VolumeGroupSnapshotContent
      type: string
    - jsonPath: .status.creationTime
      name: CreationTime
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A user's request for copies of several volumes at one and the same moment.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What is asked for.
            properties:
              source:
                description: Where the data comes from.
                properties:
                  selector:
                    description: "To take a new group snapshot: which claims of the same namespace. It is read once, at the start."
                    properties:
                      matchExpressions:
                        description: Conditions that must all hold.
                        items:
                          properties:
                            key:
                              description: The label to look at.
                              type: string
                            operator:
                              description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                              type: string
                            values:
                              description: The values for `In` and `NotIn`. The other operators take none.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must all be present, with these values.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-validations:
                    - message: selector is immutable
                      rule: self == oldSelf
                  volumeGroupSnapshotContentName:
                    description: "To import a group snapshot: the VolumeGroupSnapshotContent that stands for it."
                    type: string
                    x-kubernetes-validations:
                    - message: volumeGroupSnapshotContentName is immutable
                      rule: self == oldSelf
                type: object
                x-kubernetes-validations:
                - message: selector cannot be removed
                  rule: "!has(oldSelf.selector) || has(self.selector)"
                - message: volumeGroupSnapshotContentName cannot be removed
                  rule: "!has(oldSelf.volumeGroupSnapshotContentName) || has(self.volumeGroupSnapshotContentName)"
                - message: set exactly one of selector and volumeGroupSnapshotContentName
                  rule: >-
                    (has(self.selector) && !has(self.volumeGroupSnapshotContentName)) ||
                    (!has(self.selector) && has(self.volumeGroupSnapshotContentName))
              volumeGroupSnapshotClassName:
                description: >-
                  The class to take it with. Without one, the default class of the volumes'
                  driver is filled in.
                type: string
                x-kubernetes-validations:
                - message: volumeGroupSnapshotClassName cannot be empty
                  rule: size(self) > 0
            required:
            - source
            type: object
          status:
            description: >-
              How far it has come. Trust it only if the content that it names refers back to
              this group.
            properties:
              boundVolumeGroupSnapshotContentName:
                description: The VolumeGroupSnapshotContent that holds it.
                type: string
              creationTime:
                description: The moment whose data it holds.
                format: date-time
                type: string
              error:
                description: Why it is not getting on. This is cleared when the cause is mended.
                properties:
                  message:
                    description: What went wrong.
                    type: string
                  time:
                    description: When it was first seen.
                    format: date-time
                    type: string
                type: object
              readyToUse:
                description: Whether claims can be restored from all its members.
                type: boolean
            type: object
        required:
        - spec
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.readyToUse
      name: ReadyToUse
      type: boolean
    - jsonPath: .spec.volumeGroupSnapshotClassName
      name: VolumeGroupSnapshotClass
      type: string
    - jsonPath: .status.boundVolumeGroupSnapshotContentName
      name: VolumeGroupSnapshotContent
      type: string
    - jsonPath: .status.creationTime
      name: CreationTime
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: A user's request for copies of several volumes at one and the same moment.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What is asked for.
            properties:
              source:
                description: Where the data comes from.
                properties:
                  selector:
                    description: "To take a new group snapshot: which claims of the same namespace. It is read once, at the start."
                    properties:
                      matchExpressions:
                        description: Conditions that must all hold.
                        items:
                          properties:
                            key:
                              description: The label to look at.
                              type: string
                            operator:
                              description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                              type: string
                            values:
                              description: The values for `In` and `NotIn`. The other operators take none.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that must all be present, with these values.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                    x-kubernetes-validations:
                    - message: selector is immutable
                      rule: self == oldSelf
                  volumeGroupSnapshotContentName:
                    description: "To import a group snapshot: the VolumeGroupSnapshotContent that stands for it."
                    type: string
                    x-kubernetes-validations:
                    - message: volumeGroupSnapshotContentName is immutable
                      rule: self == oldSelf
                type: object
                x-kubernetes-validations:
                - message: selector cannot be removed
                  rule: "!has(oldSelf.selector) || has(self.selector)"
                - message: volumeGroupSnapshotContentName cannot be removed
                  rule: "!has(oldSelf.volumeGroupSnapshotContentName) || has(self.volumeGroupSnapshotContentName)"
                - message: set exactly one of selector and volumeGroupSnapshotContentName
                  rule: >-
                    (has(self.selector) && !has(self.volumeGroupSnapshotContentName)) ||
                    (!has(self.selector) && has(self.volumeGroupSnapshotContentName))
              volumeGroupSnapshotClassName:
                description: >-
                  The class to take it with. Without one, the default class of the volumes'
                  driver is filled in.
                type: string
                x-kubernetes-validations:
                - message: volumeGroupSnapshotClassName cannot be empty
                  rule: size(self) > 0
            required:
            - source
            type: object
          status:
            description: >-
              How far it has come. Trust it only if the content that it names refers back to
              this group.
            properties:
              boundVolumeGroupSnapshotContentName:
                description: The VolumeGroupSnapshotContent that holds it.
                type: string
                x-kubernetes-validations:
                - message: boundVolumeGroupSnapshotContentName is immutable
                  rule: self == oldSelf
              creationTime:
                description: The moment whose data it holds.
                format: date-time
                type: string
              error:
                description: Why it is not getting on. This is cleared when the cause is mended.
                properties:
                  message:
                    description: What went wrong.
                    type: string
                  time:
                    description: When it was first seen.
                    format: date-time
                    type: string
                type: object
              readyToUse:
                description: Whether claims can be restored from all its members.
                type: boolean
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes-csi/external-snapshotter/pull/1337
  name: volumegroupsnapshotcontents.groupsnapshot.storage.k8s.io
spec:
  group: groupsnapshot.storage.k8s.io
  names:
    kind: VolumeGroupSnapshotContent
    listKind: VolumeGroupSnapshotContentList
    plural: volumegroupsnapshotcontents
    shortNames:
    - vgsc
    - vgscs
    singular: volumegroupsnapshotcontent
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.readyToUse
      name: ReadyToUse
      type: boolean
    - jsonPath: .spec.deletionPolicy
      name: DeletionPolicy
      type: string
    - jsonPath: .spec.driver
      name: Driver
      type: string
    - jsonPath: .spec.volumeGroupSnapshotClassName
      name: VolumeGroupSnapshotClass
      type: string
    - jsonPath: .spec.volumeGroupSnapshotRef.namespace
      name: VolumeGroupSnapshotNamespace
      type: string
    - jsonPath: .spec.volumeGroupSnapshotRef.name
      name: VolumeGroupSnapshot
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: One group snapshot in a storage backend.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which group snapshot this is, and whose.
            properties:
              deletionPolicy:
                description: >-
                  Whether the backend's snapshots are deleted along with their
                  VolumeGroupSnapshot.
                enum:
                - Delete
                - Retain
                type: string
              driver:
                description: The CSI driver that keeps it.
                type: string
                x-kubernetes-validations:
                - message: driver is immutable
                  rule: self == oldSelf
              source:
                description: Where the data comes from.
                properties:
                  groupSnapshotHandles:
                    description: "To import a group snapshot: the driver's IDs for it."
                    properties:
                      volumeGroupSnapshotHandle:
                        description: The ID of the group.
                        type: string
                      volumeSnapshotHandles:
                        description: The IDs of its members.
                        items:
                          type: string
                        type: array
                    required:
                    - volumeGroupSnapshotHandle
                    - volumeSnapshotHandles
                    type: object
                    x-kubernetes-validations:
                    - message: groupSnapshotHandles is immutable
                      rule: self == oldSelf
                  volumeHandles:
                    description: "To take a new group snapshot: the driver's IDs for the volumes."
                    items:
                      type: string
                    type: array
                    x-kubernetes-validations:
                    - message: volumeHandles is immutable
                      rule: self == oldSelf
                type: object
                x-kubernetes-validations:
                - message: volumeHandles cannot be removed
                  rule: "!has(oldSelf.volumeHandles) || has(self.volumeHandles)"
                - message: groupSnapshotHandles cannot be removed
                  rule: "!has(oldSelf.groupSnapshotHandles) || has(self.groupSnapshotHandles)"
                - message: set exactly one of volumeHandles and groupSnapshotHandles
                  rule: >-
                    (has(self.volumeHandles) && !has(self.groupSnapshotHandles)) ||
                    (!has(self.volumeHandles) && has(self.groupSnapshotHandles))
              volumeGroupSnapshotClassName:
                description: The class that it is taken with.
                type: string
                x-kubernetes-validations:
                - message: volumeGroupSnapshotClassName is immutable
                  rule: self == oldSelf
              volumeGroupSnapshotRef:
                description: The VolumeGroupSnapshot that it belongs to.
                properties:
                  apiVersion:
                    description: The API group and version of the object.
                    type: string
                  fieldPath:
                    description: Unused.
                    type: string
                  kind:
                    description: The kind of the object.
                    type: string
                  name:
                    description: The name of the object.
                    type: string
                  namespace:
                    description: The namespace of the object.
                    type: string
                  resourceVersion:
                    description: Unused.
                    type: string
                  uid:
                    description: The UID of the object. Leave it out when importing; it is filled in on binding.
                    type: string
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: the reference needs a name and a namespace
                  rule: has(self.name) && has(self.__namespace__)
                - message: name and namespace are immutable
                  rule: self.name == oldSelf.name && self.__namespace__ == oldSelf.__namespace__
                - message: uid is immutable
                  rule: "!has(oldSelf.uid) || (has(self.uid) && self.uid == oldSelf.uid)"
            required:
            - deletionPolicy
            - driver
            - source
            - volumeGroupSnapshotRef
            type: object
          status:
            description: What the driver reports.
            properties:
              creationTime:
                description: The moment whose data it holds.
                format: date-time
                type: string
              error:
                description: Why it is not getting on.
                properties:
                  message:
                    description: What went wrong.
                    type: string
                  time:
                    description: When it was first seen.
                    format: date-time
                    type: string
                type: object
              readyToUse:
                description: Whether volumes can be restored from all its members.
                type: boolean
              volumeGroupSnapshotHandle:
                description: The driver's ID for it.
                type: string
                x-kubernetes-validations:
                - message: volumeGroupSnapshotHandle is immutable
                  rule: self == oldSelf
              volumeSnapshotInfoList:
                description: Its members, unless it was imported.
                items:
                  properties:
                    creationTime:
                      description: The moment whose data it holds, in nanoseconds of Unix time.
                      format: int64
                      type: integer
                    readyToUse:
                      description: Whether a volume can be restored from it.
                      type: boolean
                    restoreSize:
                      description: The size in bytes of the smallest volume that it can be restored into.
                      format: int64
                      type: integer
                    snapshotHandle:
                      description: The driver's ID for the snapshot.
                      type: string
                    volumeHandle:
                      description: The driver's ID for the volume that it was taken of.
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.readyToUse
      name: ReadyToUse
      type: boolean
    - jsonPath: .spec.deletionPolicy
      name: DeletionPolicy
      type: string
    - jsonPath: .spec.driver
      name: Driver
      type: string
    - jsonPath: .spec.volumeGroupSnapshotClassName
      name: VolumeGroupSnapshotClass
      type: string
    - jsonPath: .spec.volumeGroupSnapshotRef.namespace
      name: VolumeGroupSnapshotNamespace
      type: string
    - jsonPath: .spec.volumeGroupSnapshotRef.name
      name: VolumeGroupSnapshot
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: One group snapshot in a storage backend.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which group snapshot this is, and whose.
            properties:
              deletionPolicy:
                description: >-
                  Whether the backend's snapshots are deleted along with their
                  VolumeGroupSnapshot.
                enum:
                - Delete
                - Retain
                type: string
              driver:
                description: The CSI driver that keeps it.
                type: string
              source:
                description: Where the data comes from.
                properties:
                  groupSnapshotHandles:
                    description: "To import a group snapshot: the driver's IDs for it."
                    properties:
                      volumeGroupSnapshotHandle:
                        description: The ID of the group.
                        type: string
                      volumeSnapshotHandles:
                        description: The IDs of its members.
                        items:
                          type: string
                        type: array
                    required:
                    - volumeGroupSnapshotHandle
                    - volumeSnapshotHandles
                    type: object
                    x-kubernetes-validations:
                    - message: groupSnapshotHandles is immutable
                      rule: self == oldSelf
                  volumeHandles:
                    description: "To take a new group snapshot: the driver's IDs for the volumes."
                    items:
                      type: string
                    type: array
                    x-kubernetes-validations:
                    - message: volumeHandles is immutable
                      rule: self == oldSelf
                type: object
                x-kubernetes-validations:
                - message: volumeHandles cannot be removed
                  rule: "!has(oldSelf.volumeHandles) || has(self.volumeHandles)"
                - message: groupSnapshotHandles cannot be removed
                  rule: "!has(oldSelf.groupSnapshotHandles) || has(self.groupSnapshotHandles)"
                - message: set exactly one of volumeHandles and groupSnapshotHandles
                  rule: >-
                    (has(self.volumeHandles) && !has(self.groupSnapshotHandles)) ||
                    (!has(self.volumeHandles) && has(self.groupSnapshotHandles))
              volumeGroupSnapshotClassName:
                description: The class that it is taken with.
                type: string
              volumeGroupSnapshotRef:
                description: The VolumeGroupSnapshot that it belongs to.
                properties:
                  apiVersion:
                    description: The API group and version of the object.
                    type: string
                  fieldPath:
                    description: Unused.
                    type: string
                  kind:
                    description: The kind of the object.
                    type: string
                  name:
                    description: The name of the object.
                    type: string
                  namespace:
                    description: The namespace of the object.
                    type: string
                  resourceVersion:
                    description: Unused.
                    type: string
                  uid:
                    description: The UID of the object. Leave it out when importing; it is filled in on binding.
                    type: string
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: the reference needs a name and a namespace
                  rule: has(self.name) && has(self.__namespace__)
            required:
            - deletionPolicy
            - driver
            - source
            - volumeGroupSnapshotRef
            type: object
          status:
            description: What the driver reports.
            properties:
              creationTime:
                description: The moment whose data it holds.
                format: date-time
                type: string
              error:
                description: Why it is not getting on.
                properties:
                  message:
                    description: What went wrong.
                    type: string
                  time:
                    description: When it was first seen.
                    format: date-time
                    type: string
                type: object
              readyToUse:
                description: Whether volumes can be restored from all its members.
                type: boolean
              volumeGroupSnapshotHandle:
                description: The driver's ID for it.
                type: string
              volumeSnapshotHandlePairList:
                description: Its members, unless it was imported.
                items:
                  properties:
                    snapshotHandle:
                      description: The driver's ID for the snapshot.
                      type: string
                    volumeHandle:
                      description: The driver's ID for the volume that it was taken of.
                      type: string
                  required:
                  - snapshotHandle
                  - volumeHandle
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.readyToUse
      name: ReadyToUse
      type: boolean
    - jsonPath: .spec.deletionPolicy
      name: DeletionPolicy
      type: string
    - jsonPath: .spec.driver
      name: Driver
      type: string
    - jsonPath: .spec.volumeGroupSnapshotClassName
      name: VolumeGroupSnapshotClass
      type: string
    - jsonPath: .spec.volumeGroupSnapshotRef.namespace
      name: VolumeGroupSnapshotNamespace
      type: string
    - jsonPath: .spec.volumeGroupSnapshotRef.name
      name: VolumeGroupSnapshot
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: One group snapshot in a storage backend.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which group snapshot this is, and whose.
            properties:
              deletionPolicy:
                description: >-
                  Whether the backend's snapshots are deleted along with their
                  VolumeGroupSnapshot.
                enum:
                - Delete
                - Retain
                type: string
              driver:
                description: The CSI driver that keeps it.
                type: string
                x-kubernetes-validations:
                - message: driver is immutable
                  rule: self == oldSelf
              source:
                description: Where the data comes from.
                properties:
                  groupSnapshotHandles:
                    description: "To import a group snapshot: the driver's IDs for it."
                    properties:
                      volumeGroupSnapshotHandle:
                        description: The ID of the group.
                        type: string
                      volumeSnapshotHandles:
                        description: The IDs of its members.
                        items:
                          type: string
                        type: array
                    required:
                    - volumeGroupSnapshotHandle
                    - volumeSnapshotHandles
                    type: object
                    x-kubernetes-validations:
                    - message: groupSnapshotHandles is immutable
                      rule: self == oldSelf
                  volumeHandles:
                    description: "To take a new group snapshot: the driver's IDs for the volumes."
                    items:
                      type: string
                    type: array
                    x-kubernetes-validations:
                    - message: volumeHandles is immutable
                      rule: self == oldSelf
                type: object
                x-kubernetes-validations:
                - message: volumeHandles cannot be removed
                  rule: "!has(oldSelf.volumeHandles) || has(self.volumeHandles)"
                - message: groupSnapshotHandles cannot be removed
                  rule: "!has(oldSelf.groupSnapshotHandles) || has(self.groupSnapshotHandles)"
                - message: set exactly one of volumeHandles and groupSnapshotHandles
                  rule: >-
                    (has(self.volumeHandles) && !has(self.groupSnapshotHandles)) ||
                    (!has(self.volumeHandles) && has(self.groupSnapshotHandles))
              volumeGroupSnapshotClassName:
                description: The class that it is taken with.
                type: string
                x-kubernetes-validations:
                - message: volumeGroupSnapshotClassName is immutable
                  rule: self == oldSelf
              volumeGroupSnapshotRef:
                description: The VolumeGroupSnapshot that it belongs to.
                properties:
                  apiVersion:
                    description: The API group and version of the object.
                    type: string
                  fieldPath:
                    description: Unused.
                    type: string
                  kind:
                    description: The kind of the object.
                    type: string
                  name:
                    description: The name of the object.
                    type: string
                  namespace:
                    description: The namespace of the object.
                    type: string
                  resourceVersion:
                    description: Unused.
                    type: string
                  uid:
                    description: The UID of the object. Leave it out when importing; it is filled in on binding.
                    type: string
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: the reference needs a name and a namespace
                  rule: has(self.name) && has(self.__namespace__)
                - message: name and namespace are immutable
                  rule: self.name == oldSelf.name && self.__namespace__ == oldSelf.__namespace__
                - message: uid is immutable
                  rule: "!has(oldSelf.uid) || (has(self.uid) && self.uid == oldSelf.uid)"
            required:
            - deletionPolicy
            - driver
            - source
            - volumeGroupSnapshotRef
            type: object
          status:
            description: What the driver reports.
            properties:
              creationTime:
                description: The moment whose data it holds.
                format: date-time
                type: string
              error:
                description: Why it is not getting on.
                properties:
                  message:
                    description: What went wrong.
                    type: string
                  time:
                    description: When it was first seen.
                    format: date-time
                    type: string
                type: object
              readyToUse:
                description: Whether volumes can be restored from all its members.
                type: boolean
              volumeGroupSnapshotHandle:
                description: The driver's ID for it.
                type: string
                x-kubernetes-validations:
                - message: volumeGroupSnapshotHandle is immutable
                  rule: self == oldSelf
              volumeSnapshotInfoList:
                description: Its members, unless it was imported.
                items:
                  properties:
                    creationTime:
                      description: The moment whose data it holds, in nanoseconds of Unix time.
                      format: int64
                      type: integer
                    readyToUse:
                      description: Whether a volume can be restored from it.
                      type: boolean
                    restoreSize:
                      description: The size in bytes of the smallest volume that it can be restored into.
                      format: int64
                      type: integer
                    snapshotHandle:
                      description: The driver's ID for the snapshot.
                      type: string
                    volumeHandle:
                      description: The driver's ID for the volume that it was taken of.
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    api-approved.kubernetes.io: https://github.com/kubernetes-csi/external-snapshotter/pull/1337
  name: volumegroupsnapshotclasses.groupsnapshot.storage.k8s.io
spec:
  group: groupsnapshot.storage.k8s.io
  names:
    kind: VolumeGroupSnapshotClass
    listKind: VolumeGroupSnapshotClassList
    plural: volumegroupsnapshotclasses
    shortNames:
    - vgsclass
    - vgsclasses
    singular: volumegroupsnapshotclass
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .driver
      name: Driver
      type: string
    - jsonPath: .deletionPolicy
      name: DeletionPolicy
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: How one driver is to take group snapshots.
        properties:
          apiVersion:
            type: string
          deletionPolicy:
            description: The deletion policy that new contents get.
            enum:
            - Delete
            - Retain
            type: string
            x-kubernetes-validations:
            - message: deletionPolicy is immutable
              rule: self == oldSelf
          driver:
            description: The CSI driver that it is for.
            type: string
            x-kubernetes-validations:
            - message: driver is immutable
              rule: self == oldSelf
          kind:
            type: string
          metadata:
            type: object
          parameters:
            additionalProperties:
              type: string
            description: >-
              Settings for the driver. Keys that begin with `csi.storage.k8s.io/` name
              Secrets.
            type: object
            x-kubernetes-validations:
            - message: parameters is immutable
              rule: self == oldSelf
        required:
        - deletionPolicy
        - driver
        type: object
    served: true
    storage: false
    subresources: {}
  - additionalPrinterColumns:
    - jsonPath: .driver
      name: Driver
      type: string
    - jsonPath: .deletionPolicy
      name: DeletionPolicy
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: How one driver is to take group snapshots.
        properties:
          apiVersion:
            type: string
          deletionPolicy:
            description: The deletion policy that new contents get.
            enum:
            - Delete
            - Retain
            type: string
          driver:
            description: The CSI driver that it is for.
            type: string
          kind:
            type: string
          metadata:
            type: object
          parameters:
            additionalProperties:
              type: string
            description: >-
              Settings for the driver. Keys that begin with `csi.storage.k8s.io/` name
              Secrets.
            type: object
        required:
        - deletionPolicy
        - driver
        type: object
    served: true
    storage: false
    subresources: {}
  - additionalPrinterColumns:
    - jsonPath: .driver
      name: Driver
      type: string
    - jsonPath: .deletionPolicy
      name: DeletionPolicy
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: How one driver is to take group snapshots.
        properties:
          apiVersion:
            type: string
          deletionPolicy:
            description: The deletion policy that new contents get.
            enum:
            - Delete
            - Retain
            type: string
            x-kubernetes-validations:
            - message: deletionPolicy is immutable
              rule: self == oldSelf
          driver:
            description: The CSI driver that it is for.
            type: string
            x-kubernetes-validations:
            - message: driver is immutable
              rule: self == oldSelf
          kind:
            type: string
          metadata:
            type: object
          parameters:
            additionalProperties:
              type: string
            description: >-
              Settings for the driver. Keys that begin with `csi.storage.k8s.io/` name
              Secrets.
            type: object
            x-kubernetes-validations:
            - message: parameters is immutable
              rule: self == oldSelf
        required:
        - deletionPolicy
        - driver
        type: object
    served: true
    storage: true
    subresources: {}
