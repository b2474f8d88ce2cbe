# An example. Copy the analysis step into your own Rollout.
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: api
  namespace: shop
spec:
  replicas: 5
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers:
        - {name: api, image: "registry.example.com/api:1.0.0"}
  strategy:
    canary:
      steps:
        - setWeight: 20
        # A step, since a background analysis that is still waiting does not hold a rollout back.
        - analysis:
            templates:
              - templateName: lowtide-memory
            args:
              - name: namespace
                valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
              - name: name
                valueFrom: {fieldRef: {fieldPath: metadata.name}}
              - name: stable-hash
                valueFrom: {podTemplateHashValue: Stable}
              - name: canary-hash
                valueFrom: {podTemplateHashValue: Latest}
        - setWeight: 50
        - pause: {duration: 5m}
