# `spec` is also a rule file for a Prometheus without the operator.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: outrigger
spec:
  groups:
    - name: outrigger
      rules:
        - alert: OutriggerDown
          expr: min by (namespace, workload, container) (up{job="outrigger"}) == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: >-
              A replica of {{ $labels.container }} in {{ $labels.namespace }}/{{ $labels.workload }} does not answer
              scrapes.
        - alert: OutriggerNoLeader
          expr: max by (namespace, workload, container, name) (leader_election_master_status{job="outrigger"}) == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: >-
              No replica of {{ $labels.container }} in {{ $labels.namespace }}/{{ $labels.workload }} leads, so no work
              is done. Check the driver and the Lease permissions.
        - alert: OutriggerWorkStuck
          expr: |
            max by (namespace, workload, container, name) (outrigger_queue_oldest_item_age_seconds{job="outrigger"}) > 900
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              An item in the queue {{ $labels.name }} of {{ $labels.container }} in
              {{ $labels.namespace }}/{{ $labels.workload }} has been due for over 15 minutes. The log names it.
        - alert: OutriggerDriverErrors
          expr: |
            sum by (namespace, workload, container, method_name) (rate(csi_sidecar_operations_seconds_count{job="outrigger",grpc_status_code!="OK"}[10m]))
              / sum by (namespace, workload, container, method_name) (rate(csi_sidecar_operations_seconds_count{job="outrigger"}[10m])) > 0.5
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              Most {{ $labels.method_name }} calls from {{ $labels.container }} in
              {{ $labels.namespace }}/{{ $labels.workload }} fail.
        - alert: OutriggerApiErrors
          expr: |
            sum by (namespace, workload, container) (rate(outrigger_api_requests_total{job="outrigger",code=~"429|5..|none"}[10m]))
              / sum by (namespace, workload, container) (rate(outrigger_api_requests_total{job="outrigger"}[10m])) > 0.1
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              The API server fails over a tenth of the requests of {{ $labels.container }} in
              {{ $labels.namespace }}/{{ $labels.workload }}.
        - alert: OutriggerThrottled
          expr: |
            max by (namespace, workload, container) (rate(outrigger_api_throttled_seconds_total{job="outrigger"}[10m])) > 1
          for: 15m
          labels: {severity: info}
          annotations:
            summary: >-
              Requests of {{ $labels.container }} in {{ $labels.namespace }}/{{ $labels.workload }} keep waiting for the
              rate limit or a free slot. Check --kube-api-qps.
        - alert: OutriggerJournalNotDurable
          expr: max by (namespace, workload, container) (outrigger_journal_durable{job="outrigger"}) == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              A crash of {{ $labels.container }} in {{ $labels.namespace }}/{{ $labels.workload }} can leak volumes.
              Grant it get, create and update on Leases.
        - alert: OutriggerVolumesInDoubt
          expr: max by (namespace, workload, container) (outrigger_journal_parked_entries{job="outrigger"}) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: >-
              The journal of {{ $labels.container }} in {{ $labels.namespace }}/{{ $labels.workload }} has parked
              entries, whose volumes may exist without a PersistentVolume.
        - alert: OutriggerJournalOverflowed
          expr: |
            sum by (namespace, workload, container) (increase(outrigger_journal_evicted_total{job="outrigger"}[1h])) > 0
          labels: {severity: warning}
          annotations:
            summary: >-
              Parked entries of {{ $labels.container }} in {{ $labels.namespace }}/{{ $labels.workload }} were moved to
              its log, which is now their only record.
