# The services alone. An overlay must set HEADRACE_BROKERS, and you create the secret headrace-token.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: headrace
resources:
  - namespace.yaml
  - ingest.yaml
  - agent.yaml
  - consumers.yaml
  - network.yaml
labels:
  - pairs: {app.kubernetes.io/part-of: headrace}
    includeTemplates: true
configMapGenerator:
  - name: headrace-settings
    literals:
      - HEADRACE_LOG_FORMAT=json
patches:
  - path: pod.yaml
    target: {kind: Deployment|StatefulSet}
