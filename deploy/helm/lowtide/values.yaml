image:
  repository: lowtide # Built from deploy/Dockerfile, and pushed to a registry of yours.
  tag: "" # The chart's appVersion.
  pullSecrets: [] # Such as {name: registry}.

# The address that people open, and that a relay pushes to. The default suits `kubectl port-forward`.
siteUrl: http://localhost:8000
# Further host names, such as lowtide.corp.example. The API needs none for its Service or its pods.
allowedHosts: []

# The file of docs/configuration.md, which a Job applies on each install and upgrade. Write it here
# as a mapping, or pass `--set-file config=lowtide.yaml`.
config:
# The slug of the organization that it is applied to, which is made if it does not exist.
organization: ""

# A Secret of yours, whose keys become environment variables. It must hold LOWTIDE_SECRET_KEY,
# DATABASE_URL and REDIS_URL; or for a relay, LOWTIDE_TOKEN.
secretName: lowtide

# Other variables of docs/operation.md, such as LOWTIDE_RAW_DAYS: 60.
env: {}

# For every pod, as Kubernetes spells them. They hold what {env: NAME} and {file: PATH} refer to.
extraEnvFrom: [] # Such as {secretRef: {name: tokens}}.
extraVolumes: [] # Such as {name: tokens, secret: {secretName: tokens}}.
extraVolumeMounts: [] # Such as {name: tokens, mountPath: /tokens, readOnly: true}.

web:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 2Gi}
worker:
  replicas: 1
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 2Gi}
scheduler:
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 256Mi}
    limits: {memory: 512Mi}
configJob:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# Installs only a relay, which collects here and pushes to the server at siteUrl.
relay:
  enabled: false
  kind: kubernetes # Or prometheus, or azure.
  name: "" # Of the source, such as prod.
  args: [] # More flags of `lowtide relay KIND`, such as [--url, "http://prometheus:9090"].
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 1Gi}

# Routes the host of siteUrl to the web pods.
ingress:
  enabled: false
  className: ""
  annotations: {}
  tlsSecretName: ""

rbac:
  readCluster: true # Lets a source added with --in-cluster read this cluster.
  readRss: false # Also lets it ask each kubelet for RSS.

# No user or group is fixed, so that OpenShift can assign them. Elsewhere the image's 10001 runs.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext: # Of each container.
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

serviceAccountAnnotations: {}
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []

# Results in Prometheus and Grafana: see docs/grafana.md. The first two need prometheus-operator,
# and `labels` that your Prometheus selects, such as {release: kube-prometheus-stack}.
monitoring:
  serviceMonitor:
    enabled: false
    labels: {}
    tokenSecret: {name: lowtide-metrics, key: token} # Holds an API token with the scope read.
    interval: 1m
    filters: {} # Such as {scope: prod}, for one cluster's workloads.
  rules:
    enabled: false
    labels: {}
  dashboard: # A ConfigMap, for Grafana's sidecar.
    enabled: false
    labels: {grafana_dashboard: "1"}
    namespace: "" # The release's.
