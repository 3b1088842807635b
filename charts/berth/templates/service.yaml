apiVersion: v1
kind: Service
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector:
    {{- include "berth.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ include "berth.port" . }}
      targetPort: metrics
