export const TEMPLATES = {
  Pod: `apiVersion: v1
kind: Pod
metadata:
  generateName: pod-
  labels: {app: example}
spec:
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources:
        requests: {cpu: 500m, memory: 1Gi}
`,
  Deployment: `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 6
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: "1", memory: 2Gi}
`,
  Node: `apiVersion: v1
kind: Node
metadata:
  name: extra
  labels:
    kubernetes.io/hostname: extra
    topology.kubernetes.io/zone: zone-a
status:
  capacity: {cpu: "8", memory: 32Gi, pods: "110"}
`,
  Namespace: `apiVersion: v1
kind: Namespace
metadata:
  name: shop
`,
  PriorityClass: `apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: urgent
value: 1000
`,
  StorageClass: `apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: local
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
`,
  PersistentVolume: `apiVersion: v1
kind: PersistentVolume
metadata:
  generateName: disk-
spec:
  storageClassName: local
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce]
  hostPath: {path: /data}
`,
  PersistentVolumeClaim: `apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
`,
};
