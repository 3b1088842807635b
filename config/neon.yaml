# Schedules and resizes Neon's autoscaling VMs, with the settings that Neon ships. See docs/neon.md.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: autoscale-scheduler
    plugins:
      multiPoint:
        enabled: [{name: AutoscaleEnforcer}]
      score:
        # These spread by requests, which say nothing of a VM's size.
        disabled: [{name: NodeResourcesFit}, {name: NodeResourcesBalancedAllocation}, {name: ImageLocality}]
    # Without these args, Neon's own file is read.
    pluginConfig:
      - name: AutoscaleEnforcer
        args:
          watermark: 0.9
          scoring: {minUsageScore: 0.5, maxUsageScore: 0, scorePeak: 0.8, randomize: true}
