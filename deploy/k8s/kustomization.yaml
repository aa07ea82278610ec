# To try Headrace: one of each service, and a one-node Redpanda. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: headrace
resources:
  - base
  - redpanda
replicas:
  - {name: ingest, count: 1}
  - {name: agent, count: 1}
  - {name: reply, count: 1}
configMapGenerator:
  - name: headrace-settings
    behavior: merge
    literals:
      - HEADRACE_BROKERS=redpanda:9092
      - HEADRACE_SCHEMA_REGISTRY=http://redpanda:8081
      - HEADRACE_PARTITIONS=12
patches:
  # A small cluster's default storage can't be shared among nodes.
  - target: {kind: PersistentVolumeClaim, name: workspaces}
    patch: |
      - {op: replace, path: /spec/accessModes, value: [ReadWriteOnce]}
