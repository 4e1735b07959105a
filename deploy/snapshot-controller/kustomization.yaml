# One for the whole cluster. The names are upstream's, so this also replaces an installation of theirs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-system
resources:
  - ../crds
  - deployment.yaml
  - rbac.yaml
