{{- if and .Values.neon.enabled .Values.neon.networkPolicy }}
# The agents' protocol has no authentication, and whoever reaches it can reserve a node.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ .Values.neon.agentPort }}, protocol: TCP}]
      from:
        {{- toYaml .Values.neon.agents | nindent 8 }}
    - ports: [{port: {{ include "berth.port" . }}, protocol: TCP}]
{{- end }}
