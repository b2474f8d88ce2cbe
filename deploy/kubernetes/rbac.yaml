# All that Lowtide needs to read a cluster. For RSS, apply rbac-rss.yaml as well.
apiVersion: v1
kind: Namespace
metadata:
  name: lowtide
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lowtide-reader
  namespace: lowtide
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lowtide-reader
rules:
  # Limits and kills; which kills were a probe's; team and environment labels.
  - apiGroups: [""]
    resources: [pods, events, namespaces]
    verbs: [list]
  # Working set and CPU.
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  # These two name the Deployment, Rollout or CronJob above them.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list]
  # Only for their lowtide.io/ annotations.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [list]
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: [list]
  # Advice must not push a workload over its autoscaler's memory target.
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lowtide-reader
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: lowtide-reader
subjects:
  - kind: ServiceAccount
    name: lowtide-reader
    namespace: lowtide
