# Lowtide's memory check, for Argo Rollouts 1.8 or later. See docs/canaries.md.
# Apply it in each namespace that has Rollouts, beside a Secret:
#   kubectl create secret generic lowtide-canary --from-literal=token=TOKEN
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: lowtide-memory
spec:
  args:
    - name: namespace
    - name: name
    - name: stable-hash
    - name: canary-hash
    - {name: url, value: "http://lowtide.lowtide.svc"}
    - {name: cluster, value: ""}
    - {name: tolerance-percent, value: "10"}
    - {name: min-minutes, value: "20"}
    - {name: skip-containers, value: ""}
    - {name: assume-equal-load, value: "false"}
    - name: token
      valueFrom:
        secretKeyRef: {name: lowtide-canary, key: token}
  metrics:
    - name: memory
      interval: 1m
      # Two passes in a row: the rollout goes on.
      successCondition: result.result == "pass"
      consecutiveSuccessLimit: 2
      # One failure: it is aborted.
      failureCondition: result.result == "fail"
      failureLimit: 0
      # Neither within an hour: it pauses for a person. Keep inconclusiveLimit one below count.
      count: 60
      inconclusiveLimit: 59
      # No answer for an hour, at a try every 10 s: it is aborted. Argo cannot pause on errors.
      consecutiveErrorLimit: 360
      provider:
        web:
          method: POST
          url: "{{args.url}}/api/v1/canaries/check"
          headers:
            - {key: Authorization, value: "Bearer {{args.token}}"}
          jsonBody:
            namespace: "{{args.namespace}}"
            name: "{{args.name}}"
            stable_hash: "{{args.stable-hash}}"
            canary_hash: "{{args.canary-hash}}"
            cluster: "{{args.cluster}}"
            tolerance_percent: "{{args.tolerance-percent}}"
            min_minutes: "{{args.min-minutes}}"
            skip_containers: "{{args.skip-containers}}"
            assume_equal_load: "{{args.assume-equal-load}}"
