# Three nodes with a price label, or none, and two pods. The tutorial uses it.
apiVersion: v1
kind: Node
metadata: {name: large, labels: {price: "0.90"}}
status: {allocatable: {cpu: "16", memory: 64Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata: {name: spot, labels: {price: "0.25"}}
status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata: {name: unpriced}
status: {allocatable: {cpu: "8", memory: 32Gi, pods: "110"}}
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  schedulerName: berth
  containers: [{name: web, image: example.com/web:1, resources: {requests: {cpu: "1", memory: 1Gi}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: thrifty, annotations: {max-price: "0.10"}}
spec:
  schedulerName: berth
  containers: [{name: job, image: example.com/job:1, resources: {requests: {cpu: "1", memory: 1Gi}}}]
