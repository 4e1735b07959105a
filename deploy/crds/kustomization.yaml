# The snapshot kinds. A cluster that has upstream's needs none of this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - snapshots.yaml
