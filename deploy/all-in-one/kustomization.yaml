# The local driver with two containers in place of its seven sidecars. It can be applied over `local-driver`, and back.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../local-driver
patches:
  - path: pod.yaml
