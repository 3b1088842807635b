# Generated from charts/berth by `make deploy`. Change the chart, or patch this with kustomize.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: "berth.berth"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
value: 1000000000
description: For the berth scheduler's own pods.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "berth"
  namespace: "berth"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: "berth"
      app.kubernetes.io/instance: "berth"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "berth"
  namespace: "berth"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
---
# It grants nothing. Only one release can own it, so Helm refuses a second that would serve the same name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "berth:one-release-per-scheduler-name:berth"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "berth.berth"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes, namespaces, services, replicationcontrollers]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers, csinodes, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, patch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status]
    verbs: [patch]
  # From Kubernetes 1.36, writing an allocation needs this too.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/binding]
    verbs: [patch]
  - apiGroups: [scheduling.x-k8s.io, scheduling.k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "berth.berth"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "berth.berth"
subjects:
  - kind: ServiceAccount
    name: "berth"
    namespace: "berth"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "berth"
  namespace: "berth"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
rules:
  # RBAC cannot limit create to one name. list lets `berth explain` in the pod find the deployed profiles.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: ["berth"]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "berth"
  namespace: "berth"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "berth"
subjects:
  - kind: ServiceAccount
    name: "berth"
    namespace: "berth"
---
apiVersion: v1
kind: Service
metadata:
  name: "berth"
  namespace: "berth"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
  ports:
    - name: metrics
      port: 10251
      targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "berth"
  namespace: "berth"
  labels:
    app.kubernetes.io/name: "berth"
    app.kubernetes.io/instance: "berth"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: "berth"
      app.kubernetes.io/instance: "berth"
  # An old pod stops only when a new one has read its configuration and synced its caches.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: berth
        app.kubernetes.io/name: berth
        app.kubernetes.io/version: 0.1.0
      # The files are part of the template, so an old pod can still be replaced while a bad upgrade is stalled.
      annotations:
        berth-scheduler/config.yaml: |
          apiVersion: kubescheduler.config.k8s.io/v1
          kind: KubeSchedulerConfiguration
          leaderElection:
            leaderElect: true
            resourceName: berth
            resourceNamespace: berth
          profiles:
          - schedulerName: berth
    spec:
      serviceAccountName: "berth"
      enableServiceLinks: false
      priorityClassName: "berth.berth"
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      # Unlike required anti-affinity, this also lets a one-node cluster run both, and a two-node cluster roll.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: "berth"
              app.kubernetes.io/instance: "berth"
        - topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: "berth"
              app.kubernetes.io/instance: "berth"
      containers:
        - name: berth
          image: "berth:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/berth/config.yaml
            # No host means every address, IPv4 and IPv6.
            - --listen=:10251
            - --log-level=info
          ports:
            - name: metrics
              containerPort: 10251
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 250m
              memory: 384Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          env:
            # With these, `berth explain` in this pod needs no flags.
            - {name: BERTH_DEPLOYED_CONFIG, value: /etc/berth/config.yaml}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/berth, readOnly: true}
      volumes:
        # The Kubernetes client writes a kubeconfig's inline certificates there.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        - name: config
          downwardAPI:
            items:
              - path: config.yaml
                fieldRef: {fieldPath: "metadata.annotations['berth-scheduler/config.yaml']"}
