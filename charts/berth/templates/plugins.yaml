{{- if .Values.plugins }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "berth.pluginsConfigMap" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
immutable: true
data: {{ include "berth.plugins" . }}
{{- end }}
