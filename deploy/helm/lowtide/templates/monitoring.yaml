{{- if not .Values.relay.enabled }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $.Release.Name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{ include "lowtide.labelsWith" (list $ .labels) }}
spec:
  selector:
    matchLabels: {{- include "lowtide.selector" $ | nindent 6 }}
  endpoints:
    - port: http
      path: /api/v1/metrics
      interval: {{ .interval | quote }}
      {{- with .filters }}
      params:
        {{- range $name, $value := . }}
        {{ $name }}: [{{ $value | quote }}]
        {{- end }}
      {{- end }}
      authorization:
        credentials: {name: {{ .tokenSecret.name | quote }}, key: {{ .tokenSecret.key | quote }}}
      # Or a workload's namespace and container would become exported_namespace and so on.
      honorLabels: true
      # Every web pod gives the same answer. These make them one target, the Service, so that no
      # series is stored twice and none is renamed by a rollout.
      relabelings:
        - {action: replace, targetLabel: __address__, replacement: "{{ $.Release.Name }}.{{ $.Release.Namespace }}.svc:80"}
        - {action: labeldrop, regex: pod|container|node}
{{- end }}
{{- end }}
{{- with .Values.monitoring.rules }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $.Release.Name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{ include "lowtide.labelsWith" (list $ .labels) }}
spec: {{- $.Files.Get "files/rules.yaml" | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-dashboard
  namespace: {{ .namespace | default $.Release.Namespace }}
  labels: {{ include "lowtide.labelsWith" (list $ .labels) }}
data:
  lowtide.json: {{ $.Files.Get "files/dashboard.json" | toJson }}
{{- end }}
{{- end }}
{{- end }}

{{- /* The chart's labels and a user's, as JSON. A value such as 1 must become text. */}}
{{- define "lowtide.labelsWith" -}}
{{- $labels := include "lowtide.labels" (first .) | fromYaml }}
{{- range $name, $value := last . }}
{{- $_ := set $labels $name (toString $value) }}
{{- end }}
{{- toJson $labels }}
{{- end }}
