{{- define "berth.binding" -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ include "berth.serviceAccount" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $lease := (include "berth.config" . | fromYaml).leaderElection }}
{{- $name := include "berth.fullname" . }}
{{- $clusterName := include "berth.clusterName" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName | quote }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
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
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName | quote }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
{{ include "berth.binding" (dict "root" . "kind" "ClusterRole" "name" $clusterName) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name | quote }}
  namespace: {{ $lease.resourceNamespace | quote }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit create to one name. list lets `berth explain` in the pod find the deployed profiles.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $lease.resourceName | quote }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name | quote }}
  namespace: {{ $lease.resourceNamespace | quote }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
{{ include "berth.binding" (dict "root" . "kind" "Role" "name" $name) }}
{{- if .Values.watchConfig }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "berth.configMap" . | quote }}]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
{{ include "berth.binding" (dict "root" . "kind" "Role" "name" (printf "%s-config" $name)) }}
{{- end }}
{{- end }}
