# The local driver with Outrigger's sidecars, each in a container of its own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: outrigger
resources:
  - driver.yaml
  - pod.yaml
  - rbac.yaml
