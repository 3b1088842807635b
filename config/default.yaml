# kube-scheduler's default rules and weights. `berth config default` writes them all out.
# A profile without a schedulerName is called berth, or by the chart's schedulerName value.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: LeastAllocated
