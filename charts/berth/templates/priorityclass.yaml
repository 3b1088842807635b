{{- if and .Values.priorityClass.create (not .Values.priorityClassName) }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "berth.clusterName" . | quote }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
value: {{ int64 .Values.priorityClass.value }}
description: For the berth scheduler's own pods.
{{- end }}
