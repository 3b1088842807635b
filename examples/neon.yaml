# A node with a VM that uses 1 CPU and has been granted 3, and a second VM that is waiting for a place.
apiVersion: v1
kind: Node
metadata: {name: a}
status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: orders-x7k2p
  labels: {autoscaling.neon.tech/enabled: "true"}
  annotations:
    vm.neon.tech/resources: '{"cpus":{"min":1,"max":4,"use":1},"memorySlots":{"min":4,"max":16,"use":4},"memorySlotSize":"1Gi"}'
    internal.autoscaling.neon.tech/resources-approved: '{"vCPUs":3,"mem":"12Gi"}'
  ownerReferences: [{apiVersion: vm.neon.tech/v1, kind: VirtualMachine, name: orders, uid: "1", controller: true}]
spec:
  schedulerName: autoscale-scheduler
  nodeName: a
  containers: [{name: neonvm-runner, image: example.com/runner:1}]
---
apiVersion: v1
kind: Pod
metadata:
  name: billing-q9d4f
  labels: {autoscaling.neon.tech/enabled: "true"}
  annotations:
    vm.neon.tech/resources: '{"cpus":{"min":1,"max":4,"use":2},"memorySlots":{"min":4,"max":16,"use":4},"memorySlotSize":"1Gi"}'
  ownerReferences: [{apiVersion: vm.neon.tech/v1, kind: VirtualMachine, name: billing, uid: "2", controller: true}]
spec:
  schedulerName: autoscale-scheduler
  containers: [{name: neonvm-runner, image: example.com/runner:1}]
