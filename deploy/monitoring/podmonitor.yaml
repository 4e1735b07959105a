apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: outrigger
spec:
  # The Pods belong to the drivers and have no label in common, so containers are chosen by image.
  namespaceSelector: {any: true}
  selector: {}
  podMetricsEndpoints:
    - relabelings:
        # A Pod's ports need different names, so any that begins with "metrics" counts.
        - action: keep
          sourceLabels: [__meta_kubernetes_pod_container_port_name]
          regex: metrics.*
        - action: keep
          sourceLabels: [__meta_kubernetes_pod_container_image]
          regex: (.*/)?(outrigger|livenessprobe|snapshot-controller|csi-(provisioner|attacher|resizer|snapshotter|external-health-monitor-controller))([:@][^/]*)?
        - action: replace
          targetLabel: job
          replacement: outrigger
        # The Deployment, StatefulSet or DaemonSet, which tells apart the drivers of one namespace.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_controller_kind, __meta_kubernetes_pod_controller_name]
          regex: ReplicaSet;(.+)-[^-]+|.*;(.+)
          targetLabel: workload
          replacement: $1$2
