# csi-driver-nfs with Outrigger's sidecars. `driver` is a checkout of that driver. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - driver/deploy/rbac-csi-nfs.yaml
  - driver/deploy/csi-nfs-driverinfo.yaml
  - driver/deploy/csi-nfs-controller.yaml
  - driver/deploy/csi-nfs-node.yaml
components:
  - ../../swap
