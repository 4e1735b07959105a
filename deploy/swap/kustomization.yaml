# Replaces upstream's sidecar images with Outrigger's, and changes nothing else. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
images:
  - name: registry.k8s.io/sig-storage/csi-attacher
    newName: localhost/outrigger/csi-attacher
    newTag: 0.1.0
  - name: registry.k8s.io/sig-storage/csi-external-health-monitor-controller
    newName: localhost/outrigger/csi-external-health-monitor-controller
    newTag: 0.1.0
  - name: registry.k8s.io/sig-storage/csi-node-driver-registrar
    newName: localhost/outrigger/csi-node-driver-registrar
    newTag: 0.1.0
  - name: registry.k8s.io/sig-storage/csi-provisioner
    newName: localhost/outrigger/csi-provisioner
    newTag: 0.1.0
  - name: registry.k8s.io/sig-storage/csi-resizer
    newName: localhost/outrigger/csi-resizer
    newTag: 0.1.0
  - name: registry.k8s.io/sig-storage/csi-snapshotter
    newName: localhost/outrigger/csi-snapshotter
    newTag: 0.1.0
  - name: registry.k8s.io/sig-storage/livenessprobe
    newName: localhost/outrigger/livenessprobe
    newTag: 0.1.0
  - name: registry.k8s.io/sig-storage/snapshot-controller
    newName: localhost/outrigger/snapshot-controller
    newTag: 0.1.0
