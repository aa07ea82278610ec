# Nothing reaches a pod but what these allow. Outgoing traffic is not limited.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: metrics-only
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: headrace}
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - port: 8401
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ingest
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: ingest}
  ingress:
    - ports:
        - port: 8400
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agent
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: agent}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: headrace}
      ports:
        - port: 8402
