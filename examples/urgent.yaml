# A pod that can only run by evicting another. Use it with cluster.yaml.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 1000
---
apiVersion: v1
kind: Pod
metadata: {name: checkout, namespace: shop}
spec:
  schedulerName: berth
  priorityClassName: urgent
  containers:
    - {name: checkout, image: nginx, resources: {requests: {cpu: 3, memory: 1Gi}}}
