# One node with no login, for trying Headrace. Only its network policy keeps other pods out.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - redpanda.yaml
