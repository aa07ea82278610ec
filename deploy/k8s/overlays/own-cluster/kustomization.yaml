# Copy this folder, and put in your own image, brokers and storage class. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: headrace
resources:
  - ../../base
# With KEDA installed, this scales the agents on lag:
# components:
#   - ../../components/scale-on-lag
images:
  - {name: headrace, newName: registry.example.com/headrace, newTag: 0.1.0}
configMapGenerator:
  - name: headrace-settings
    behavior: merge
    literals:
      # The login goes in the secret headrace-shared.
      - HEADRACE_BROKERS=kafka-0.example.com:9093,kafka-1.example.com:9093,kafka-2.example.com:9093
      - HEADRACE_TLS=true
      - HEADRACE_CONFIG=/config/headrace.toml
  - name: headrace-config
    files:
      - headrace.toml
patches:
  - target: {kind: PersistentVolumeClaim, name: workspaces}
    patch: |
      - {op: add, path: /spec/storageClassName, value: your-read-write-many-class}
