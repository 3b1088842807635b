# Fills the fullest node first, so that a node autoscaler can remove the empty ones.
# A pod's own spread constraints and anti-affinity still hold.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      score:
        enabled:
          - name: NodeResourcesFit
            weight: 5
        disabled:
          - name: NodeResourcesBalancedAllocation
    pluginConfig:
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
      # Without this, the replicas of each Service or controller are spread by default.
      - name: PodTopologySpread
        args:
          defaultingType: List
