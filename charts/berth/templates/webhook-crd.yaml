{{- if .Values.webhooks.installCRD }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulerpluginwebhookconfigurations.core.kubeadmiral.io
  labels:
    {{- include "berth.labels" . | nindent 4 }}
  annotations:
    # Deleting a CRD deletes its objects.
    helm.sh/resource-policy: keep
spec:
  group: core.kubeadmiral.io
  scope: Cluster
  names:
    kind: SchedulerPluginWebhookConfiguration
    plural: schedulerpluginwebhookconfigurations
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [payloadVersions, urlPrefix]
              properties:
                payloadVersions: {type: array, minItems: 1, items: {type: string}}
                urlPrefix: {type: string}
                filterPath: {type: string}
                scorePath: {type: string}
                selectPath: {type: string}
                httpTimeout: {type: string, format: duration, default: 5s}
                tlsConfig:
                  type: object
                  properties:
                    insecure: {type: boolean}
                    serverName: {type: string}
                    caData: {type: string, format: byte}
                    certData: {type: string, format: byte}
                    keyData: {type: string, format: byte}
{{- end }}
