apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "berth.configMap" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
{{- if not .Values.watchConfig }}
immutable: true
{{- end }}
data:
  config.yaml: |
    {{- include "berth.config" . | nindent 4 }}
