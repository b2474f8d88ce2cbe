{{- /* Takes the chart's context and one of web, worker, scheduler, relay and configJob. */}}
{{- define "lowtide.pod" -}}
{{- $process := last . }}
{{- $name := kebabcase $process }}
{{- $relay := eq $process "relay" }}
{{- $job := eq $process "configJob" }}
{{- with first . -}}
{{- $secret := .Values.secretName -}}
metadata:
  labels:
    {{- include "lowtide.labels" . | nindent 4 }}
    app.kubernetes.io/component: {{ $name }}
    {{- range $name, $value := .Values.podLabels }}
    {{ $name }}: {{ $value | quote }}
    {{- end }}
  annotations: {{ toJson .Values.podAnnotations }}
spec:
  serviceAccountName: {{ .Release.Name }}
  automountServiceAccountToken: {{ and (ne $process "scheduler") (or (and $relay (eq .Values.relay.kind "kubernetes")) (eq (include "lowtide.readsCluster" .) "true")) }}
  # A Service named lowtide would otherwise set LOWTIDE_PORT to a URL.
  enableServiceLinks: false
  imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
  nodeSelector: {{ toJson .Values.nodeSelector }}
  tolerations: {{ toJson .Values.tolerations }}
  securityContext: {{ toJson .Values.podSecurityContext }}
  {{- if $job }}
  restartPolicy: Never
  {{- end }}
  containers:
    - name: {{ $name }}
      image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
      {{- if $relay }}
      args: {{ include "lowtide.relayArgs" . }}
      {{- else if $job }}
      args:
        - config
        - apply
        - /config/lowtide.yaml
        {{- with .Values.organization }}
        - --org
        - {{ quote . }}
        - --create-org
        {{- end }}
      {{- else }}
      args: [serve, --only, {{ $process }}, --host, 0.0.0.0]
      {{- end }}
      envFrom:
        - secretRef: {name: {{ $secret | quote }}}
        {{- range .Values.extraEnvFrom }}
        - {{ toJson . }}
        {{- end }}
      env:
        - {name: {{ ternary "LOWTIDE_URL" "LOWTIDE_SITE_URL" $relay }}, value: {{ .Values.siteUrl | quote }}}
        {{- if not $relay }}
        - {name: LOWTIDE_SERVICE_NAME, value: "{{ .Release.Name }}.{{ .Release.Namespace }}"}
        {{- with .Values.allowedHosts }}
        - {name: LOWTIDE_ALLOWED_HOSTS, value: {{ join "," . | quote }}}
        {{- end }}
        {{- end }}
        {{- /* Named, so that no pod starts on a SQLite file of its own for want of one. */}}
        {{- range ternary (list "LOWTIDE_TOKEN") (list "LOWTIDE_SECRET_KEY" "DATABASE_URL" "REDIS_URL") $relay }}
        - name: {{ . }}
          valueFrom:
            secretKeyRef: {name: {{ $secret | quote }}, key: {{ . }}}
        {{- end }}
        {{- range $name, $value := .Values.env }}
        {{- /* Through JSON, or a million would come out as 1e+06. */}}
        - {name: {{ $name }}, value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}}
        {{- end }}
      {{- if not (or $relay $job) }}
      {{- $alive := dict "httpGet" (dict "path" "/healthz" "port" "http") }}
      {{- if eq $process "web" }}
      ports:
        - {name: http, containerPort: 8000}
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        timeoutSeconds: 10
      {{- else }}
      {{- $check := printf "find /data/%s-alive -mmin -2 | grep -q ." $process }}
      {{- $alive = dict "exec" (dict "command" (list "sh" "-c" $check)) }}
      {{- end }}
      # Up to half an hour, since the first pod of a release migrates the database.
      startupProbe:
        {{- toYaml $alive | nindent 8 }}
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 360
      livenessProbe:
        {{- toYaml $alive | nindent 8 }}
        periodSeconds: 30
        timeoutSeconds: 10
      {{- end }}
      resources: {{ toJson (index .Values $process).resources }}
      securityContext: {{ toJson .Values.securityContext }}
      volumeMounts:
        - {name: data, mountPath: /data}
        - {name: tmp, mountPath: /tmp}
        {{- if $job }}
        - {name: config, mountPath: /config, readOnly: true}
        {{- end }}
        {{- range .Values.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
  volumes:
    - {name: data, emptyDir: {}}
    - {name: tmp, emptyDir: {}}
    {{- if $job }}
    - {name: config, configMap: {name: {{ .Release.Name }}-config}}
    {{- end }}
    {{- range .Values.extraVolumes }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
{{- end }}
