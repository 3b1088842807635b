# The schedulerName that pods set. It names the one profile, unless config.profiles lists its own.
# No two releases in a cluster may serve one name.
schedulerName: berth
# Allows the name default-scheduler, in a cluster whose own scheduler has been stopped.
replaceDefaultScheduler: false

# The labels of the only nodes on which berth places pods, such as {pool: batch}. Taint them too: see docs/moving.md.
nodePool: {}

routing:
  # Gives berth the new pods of each namespace labelled berth-scheduler/name=<a profile's name>.
  # Needs MutatingAdmissionPolicy, which is on by default from Kubernetes 1.36.
  enabled: false

# Stock kube-scheduler under berth's names. It is for `helm template`, and no part of a release: see docs/moving.md.
emergency:
  enabled: false
  # Match the cluster's minor version.
  image: registry.k8s.io/kube-scheduler:v1.34.3

# A KubeSchedulerConfiguration, as a map or as a file's text (--set-file config=config/bin-packing.yaml).
# The chart adds apiVersion and kind, and always names the Lease itself.
config: {}

# false: a changed configuration rolls the pods, so a bad one stalls the rollout and the old pods go on.
# true: the pods follow the ConfigMap without a restart, and refuse a bad change with an Event.
watchConfig: false

# Python plugins, as name and source: --set-file plugins.cheapest=cheapest.py. A change rolls the pods.
# Enable each in config, and give it credentials through env, envFrom or volumes.
plugins: {}

webhooks:
  # Installs KubeAdmiral's SchedulerPluginWebhookConfiguration. A webhook whose spec is in config does not need it.
  installCRD: false

gangs:
  # Installs scheduler-plugins' PodGroup, which Kubeflow and KubeRay create.
  installCRD: false
  # Also serves the first profile as scheduler-plugins-scheduler, the name that KubeRay sets.
  serveSchedulerPluginsName: false

# Replaces Neon's autoscale-scheduler: see docs/neon.md. Install it in kube-system.
neon:
  enabled: false
  # Holds Neon's autoscale-enforcer-config.json, which is read unless config gives AutoscaleEnforcer args.
  configMap: scheduler-plugin-config
  agentPort: 10299
  # In place of port.
  metricsPort: 9100
  networkPolicy: true
  # Who may reach agentPort.
  agents:
    - podSelector:
        matchLabels: {name: autoscaler-agent}

# One replica leads; the others keep warm caches.
replicaCount: 2

image:
  # No image is published: build one with `make image`, push it, and name it here.
  repository: berth
  tag: "" # the chart's appVersion
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

logLevel: info

# There is no memory limit, since use grows with the cluster, and no CPU limit, since throttling delays bindings.
resources:
  requests:
    cpu: 250m
    memory: 384Mi # enough for 5,000 nodes and 150,000 pods

priorityClass:
  create: true
  # The highest value allowed outside Kubernetes' own classes.
  value: 1000000000
# An existing class to use instead.
priorityClassName: ""

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Where berth's own pods run. The default scheduler places them.
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# Empty means that replicas go to different nodes wherever the cluster has more than one, and different zones if it can.
topologySpreadConstraints: []

serviceAccount:
  create: true
  name: ""
  annotations: {}
rbac:
  create: true
  # Added to the ClusterRole, for plugins that call the API.
  extraRules: []

# /metrics and the probes.
port: 10251
service:
  annotations: {}
serviceMonitor:
  # Needs the Prometheus Operator's CRD.
  enabled: false
  interval: 30s
  labels: {}

# See docs/runbook.md.
alerts:
  enabled: false
  # PrometheusRule for the Prometheus Operator, or ConfigMap for a rule file to mount.
  format: PrometheusRule
  labels: {}
  # PromQL matchers for this release's series. Empty means the job and namespace that the ServiceMonitor gives them.
  selector: ""
  # How long a pod may wait.
  pendingSeconds: 900
dashboard:
  # A ConfigMap for Grafana's sidecar. One serves every release.
  enabled: false
  labels:
    grafana_dashboard: "1"

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podAnnotations: {}
podLabels: {}
extraArgs: []
env: []
envFrom: []
volumes: []
volumeMounts: []

nameOverride: ""
fullnameOverride: ""
