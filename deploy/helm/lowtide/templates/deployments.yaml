{{- $relay := .Values.relay.enabled }}
{{- range $process := ternary (list "relay") (list "web" "worker" "scheduler") $relay }}
{{- with $ }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-{{ $process }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "lowtide.labels" . | nindent 4 }}
spec:
  {{- if $relay }}
  replicas: 1 # A second would only read everything twice.
  {{- else }}
  replicas: {{ (index .Values $process).replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "lowtide.selector" . | nindent 6 }}
      app.kubernetes.io/component: {{ $process }}
  template: {{- include "lowtide.pod" (list . $process) | nindent 4 }}
{{- end }}
{{- end }}
