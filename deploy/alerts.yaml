# Generated from charts/berth by `make deploy`. For Prometheus's rule_files: see docs/runbook.md.
groups:
  - name: "berth.berth"
    rules:
      - alert: BerthNoMetrics
        expr: |-
          absent(leader_election_master_status{job="berth"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica of berth can be scraped, so its pods may be waiting.
      - alert: BerthNoLeader
        expr: |-
          max by (job, namespace) (leader_election_master_status{job="berth"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of berth leads, so it places no pod.
      - alert: BerthStalled
        expr: |-
          sum by (job, namespace) (scheduler_pending_pods{job="berth", queue="active"}) > 0
          and sum by (job, namespace) (irate(scheduler_schedule_attempts_total{job="berth"}[5m])) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: berth leads and pods are ready to be tried, but no attempt ends.
      - alert: BerthReplicaDown
        expr: |-
          up{job="berth"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The replica at {{ $labels.instance }} is down. A new one may have refused its configuration or a plugin."
      - alert: BerthPodPendingTooLong
        expr: |-
          max by (job, namespace, profile) (scheduler_oldest_pending_pod_age_seconds{job="berth"}) > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A pod has waited {{ $value | humanizeDuration }} for {{ $labels.profile }}."
      - alert: BerthConfigurationRejected
        expr: |-
          min by (job, namespace) (scheduler_config_last_reload_successful{job="berth"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: berth refused its ConfigMap. It goes on with the last good one, but no replica can restart.
      - alert: BerthPluginErrors
        expr: |-
          sum by (job, namespace, plugin) (increase(scheduler_plugin_method_failures_total{job="berth"}[10m])) > 0
          or sum by (job, namespace, plugin) (increase(scheduler_plugin_refresh_failures_total{job="berth"}[10m])) > 0
        # Longer than the window, so that a single error is not enough.
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The plugin {{ $labels.plugin }} keeps failing."
      - alert: BerthKubeletRejections
        # The series of a rare reason starts at 1, which increase() does not see.
        expr: |-
          sum by (job, namespace, reason) (
            increase(scheduler_kubelet_rejections_total{job="berth"}[15m]) > 0
            or (scheduler_kubelet_rejections_total{job="berth"} > 0 unless scheduler_kubelet_rejections_total{job="berth"} offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: "A kubelet refused a pod that berth placed, with {{ $labels.reason }}."
      - alert: BerthViewLagging
        expr: |-
          max by (job, namespace) (max_over_time(scheduler_view_lag_seconds{job="berth"}[5m])) > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: berth's watch of pods keeps falling behind, and it places none meanwhile.
      - alert: BerthKindMissing
        # Many a healthy cluster serves no PodGroups or device claims.
        expr: |-
          max by (job, namespace, kind) (
            scheduler_kind_missing{job="berth", kind!~"PodGroup.*|DeviceClass|ResourceClaim|ResourceSlice"}
          ) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "berth cannot watch {{ $labels.kind }}, so the pods that need it wait."
