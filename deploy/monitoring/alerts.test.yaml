# For `promtool test rules`. `cargo xtask monitoring` runs it, with the `spec` of alerts.yaml as rules.yaml.
rule_files: [rules.yaml]
tests:
  - interval: 1m
    input_series:
      - series: up{job="outrigger",namespace="ns",workload="w",container="c"}
        values: 1x10 0x50
    alert_rule_test:
      - {eval_time: 19m, alertname: OutriggerDown, exp_alerts: []}
      - eval_time: 22m
        alertname: OutriggerDown
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, workload: w, container: c}
            exp_annotations:
              summary: A replica of c in ns/w does not answer scrapes.
  - interval: 1m
    input_series:
      - series: leader_election_master_status{job="outrigger",namespace="ns",workload="w",container="c",pod="a"}
        values: 1x20 0x40
      - series: leader_election_master_status{job="outrigger",namespace="ns",workload="w",container="c",pod="b"}
        values: 0x60
    alert_rule_test:
      - {eval_time: 20m, alertname: OutriggerNoLeader, exp_alerts: []}
      - {eval_time: 24m, alertname: OutriggerNoLeader, exp_alerts: []}
      - eval_time: 27m
        alertname: OutriggerNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, namespace: ns, workload: w, container: c}
            exp_annotations:
              summary: No replica of c in ns/w leads, so no work is done. Check the driver and the Lease permissions.
  - interval: 1m
    input_series:
      - series: outrigger_queue_oldest_item_age_seconds{job="outrigger",namespace="ns",workload="w",container="c",name="claims"}
        values: 0+60x30 0x30
    alert_rule_test:
      - {eval_time: 19m, alertname: OutriggerWorkStuck, exp_alerts: []}
      - eval_time: 22m
        alertname: OutriggerWorkStuck
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, workload: w, container: c, name: claims}
            exp_annotations:
              summary: An item in the queue claims of c in ns/w has been due for over 15 minutes. The log names it.
      - {eval_time: 32m, alertname: OutriggerWorkStuck, exp_alerts: []}
  - interval: 1m
    input_series:
      - series: csi_sidecar_operations_seconds_count{job="outrigger",namespace="ns",workload="w",container="c",method_name="Create",grpc_status_code="OK"}
        values: 0+10x90
      - series: csi_sidecar_operations_seconds_count{job="outrigger",namespace="ns",workload="w",container="c",method_name="Create",grpc_status_code="Internal"}
        values: 0+5x30 200+50x60
    alert_rule_test:
      - {eval_time: 30m, alertname: OutriggerDriverErrors, exp_alerts: []}
      - eval_time: 55m
        alertname: OutriggerDriverErrors
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, workload: w, container: c, method_name: Create}
            exp_annotations:
              summary: Most Create calls from c in ns/w fail.
  - interval: 1m
    input_series:
      - series: outrigger_api_requests_total{job="outrigger",namespace="ns",workload="w",container="c",code="2xx"}
        values: 0+100x90
      - series: outrigger_api_requests_total{job="outrigger",namespace="ns",workload="w",container="c",code="409"}
        values: 0+50x90
      - series: outrigger_api_requests_total{job="outrigger",namespace="ns",workload="w",container="c",code="503"}
        values: 0+1x30 100+70x60
    alert_rule_test:
      - {eval_time: 30m, alertname: OutriggerApiErrors, exp_alerts: []}
      - eval_time: 55m
        alertname: OutriggerApiErrors
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, workload: w, container: c}
            exp_annotations:
              summary: The API server fails over a tenth of the requests of c in ns/w.
  - interval: 1m
    input_series:
      - series: outrigger_api_throttled_seconds_total{job="outrigger",namespace="ns",workload="w",container="c"}
        values: 0+30x30 1500+600x60
    alert_rule_test:
      - {eval_time: 30m, alertname: OutriggerThrottled, exp_alerts: []}
      - eval_time: 55m
        alertname: OutriggerThrottled
        exp_alerts:
          - exp_labels: {severity: info, namespace: ns, workload: w, container: c}
            exp_annotations:
              summary: Requests of c in ns/w keep waiting for the rate limit or a free slot. Check --kube-api-qps.
  - interval: 1m
    input_series:
      - series: outrigger_journal_durable{job="outrigger",namespace="ns",workload="w",container="c"}
        values: 1x10 0x50
    alert_rule_test:
      - {eval_time: 24m, alertname: OutriggerJournalNotDurable, exp_alerts: []}
      - eval_time: 27m
        alertname: OutriggerJournalNotDurable
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, workload: w, container: c}
            exp_annotations:
              summary: A crash of c in ns/w can leak volumes. Grant it get, create and update on Leases.
  - interval: 1m
    input_series:
      - series: outrigger_journal_parked_entries{job="outrigger",namespace="ns",workload="w",container="c"}
        values: 0x10 1x50
    alert_rule_test:
      - {eval_time: 24m, alertname: OutriggerVolumesInDoubt, exp_alerts: []}
      - eval_time: 27m
        alertname: OutriggerVolumesInDoubt
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, workload: w, container: c}
            exp_annotations:
              summary: The journal of c in ns/w has parked entries, whose volumes may exist without a PersistentVolume.
  - interval: 1m
    input_series:
      - series: outrigger_journal_evicted_total{job="outrigger",namespace="ns",workload="w",container="c"}
        values: 0x10 1x90
    alert_rule_test:
      - {eval_time: 10m, alertname: OutriggerJournalOverflowed, exp_alerts: []}
      - eval_time: 12m
        alertname: OutriggerJournalOverflowed
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ns, workload: w, container: c}
            exp_annotations:
              summary: Parked entries of c in ns/w were moved to its log, which is now their only record.
      - {eval_time: 80m, alertname: OutriggerJournalOverflowed, exp_alerts: []}
