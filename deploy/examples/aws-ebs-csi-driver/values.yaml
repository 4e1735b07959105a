# Values for the aws-ebs-csi-driver chart. See docs/deploy.md.
sidecars:
  provisioner:
    image: {repository: localhost/outrigger/csi-provisioner, tag: v6.3.0}
  attacher:
    image: {repository: localhost/outrigger/csi-attacher, tag: v4.12.0}
  resizer:
    image: {repository: localhost/outrigger/csi-resizer, tag: v2.2.1}
  snapshotter:
    image: {repository: localhost/outrigger/csi-snapshotter, tag: v8.6.0}
  nodeDriverRegistrar:
    image: {repository: localhost/outrigger/csi-node-driver-registrar, tag: v2.17.0}
  livenessProbe:
    image: {repository: localhost/outrigger/livenessprobe, tag: v2.19.0}
node:
  # The chart gives its Windows nodes the same sidecar images, and ours are for Linux only.
  enableWindows: false
