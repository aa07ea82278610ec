# Needs KEDA, and a Prometheus that scrapes ingest. Asking Prometheus means that KEDA needs no Kafka login.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scaled-object.yaml
patches:
  # Otherwise each apply would undo the scaling.
  - target: {kind: StatefulSet, name: agent}
    patch: |
      - {op: remove, path: /spec/replicas}
