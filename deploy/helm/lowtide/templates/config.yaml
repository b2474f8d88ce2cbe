{{- define "lowtide.configJobSpec" -}}
# Over half an hour of tries, for a database that is still starting.
backoffLimit: 12
podFailurePolicy:
  rules:
    # A mistake in the file, which another try would not fix.
    - action: FailJob
      onExitCodes: {containerName: config-job, operator: In, values: [2]}
template: {{- include "lowtide.pod" (list . "configJob") | nindent 2 }}
{{- end }}

{{- if .Values.config }}
{{- if .Values.relay.enabled }}
{{- fail "config is for the server. A relay takes relay.args." }}
{{- end }}
{{- $file := ternary .Values.config (toYaml .Values.config) (kindIs "string" .Values.config) }}
{{- $spec := include "lowtide.configJobSpec" . }}
{{- /* A Job cannot be changed or run again, so each revision and each change names a new one. */}}
{{- $suffix := printf "-config-%d-%s" .Release.Revision (print $spec $file | sha256sum | trunc 8) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lowtide.labels" . | nindent 4 }}
data:
  lowtide.yaml: {{ toJson $file }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name | trunc (sub 63 (len $suffix) | int) | trimAll "-." }}{{ $suffix }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "lowtide.labels" . | nindent 4 }}
    app.kubernetes.io/component: config-job
spec: {{- $spec | nindent 2 }}
{{- end }}
