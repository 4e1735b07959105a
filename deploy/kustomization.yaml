# The snapshot CRDs and controller, and the local driver with Outrigger's sidecars, for a cluster of one node.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - snapshot-controller
  - local-driver
