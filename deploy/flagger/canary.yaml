# An example. Copy both webhooks into your own Canary. See docs/canaries.md.
# Put a token whose only scope is `canary` in place of TOKEN. Flagger sets no headers, but its
# HTTP client turns a password in the URL into one, and keeps it out of its error messages.
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: api
  namespace: shop
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: api}
  service:
    port: 8080
  analysis:
    interval: 1m
    threshold: 5
    stepWeight: 2  # 25 steps outlast min_minutes, so a clean canary seldom has to wait.
    maxWeight: 50
    webhooks:
      # Flagger reads a 200 as "do it", so each type must have its own URL. Neither may be of the
      # type `rollout`, which would count every "not yet" towards the threshold, and roll back.
      # A failure rolls back at once.
      - name: lowtide-memory-failed
        type: rollback
        url: http://flagger:TOKEN@lowtide.lowtide.svc/api/v1/canaries/flagger/rollback
        metadata: &lowtide
          tolerance_percent: "10"
          min_minutes: "20"
      # Only a pass promotes. Until then the canary stays at maxWeight, and Flagger sends an alert.
      - name: lowtide-memory-passed
        type: confirm-promotion
        url: http://flagger:TOKEN@lowtide.lowtide.svc/api/v1/canaries/flagger/confirm-promotion
        metadata: *lowtide
