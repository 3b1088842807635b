# Three nodes, one running pod and three pending ones, for `berth explain` and `berth simulate`.
apiVersion: v1
kind: Node
metadata:
  name: a
  labels: {kubernetes.io/hostname: a, topology.kubernetes.io/zone: east}
status:
  allocatable: {cpu: 4, memory: 16Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: b
  labels: {kubernetes.io/hostname: b, topology.kubernetes.io/zone: west}
status:
  allocatable: {cpu: 2, memory: 8Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu
  labels: {kubernetes.io/hostname: gpu, topology.kubernetes.io/zone: west}
spec:
  taints: [{key: dedicated, value: ml, effect: NoSchedule}]
status:
  allocatable: {cpu: 16, memory: 64Gi, pods: 110, nvidia.com/gpu: 2}
---
apiVersion: v1
kind: Pod
metadata: {name: db, namespace: shop}
spec:
  schedulerName: berth
  nodeName: a
  containers:
    - {name: db, image: postgres, resources: {requests: {cpu: 1400m, memory: 4Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: report, namespace: shop}
spec:
  schedulerName: berth
  containers:
    - {name: report, image: python, resources: {requests: {cpu: 3, memory: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop}
spec:
  schedulerName: berth
  containers:
    - {name: web, image: nginx, resources: {requests: {cpu: 500m, memory: 512Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: train, namespace: ml}
spec:
  schedulerName: berth
  tolerations: [{key: dedicated, value: ml}]
  containers:
    - {name: train, image: python, resources: {limits: {cpu: 8, nvidia.com/gpu: 1}}}
