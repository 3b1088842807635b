apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        enabled:
          - {name: TeamCap}
          - {name: Cheapest, weight: 5}
          - {name: RealLoad, weight: 3}
    pluginConfig:
      - name: TeamCap
        args: {maxPods: 2}
      - name: RealLoad
        args: {url: "http://127.0.0.1:9090"}
