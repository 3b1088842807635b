apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        enabled: [{name: Webhook/example, weight: 2}]
    pluginConfig:
      - name: Webhook/example
        args:
          payloadVersions: [v1alpha1]
          urlPrefix: http://127.0.0.1:8080
          filterPath: filter
          scorePath: score
          selectPath: select
