apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: headrace
resources:
  # With its one-node Redpanda. For your own brokers, start from deploy/k8s/overlays/own-cluster.
  - ../../../deploy/k8s
images:
  - {name: headrace, newName: support-bot, newTag: local}
replicas:
  - {name: rag, count: 1}
configMapGenerator:
  - name: headrace-settings
    behavior: merge
    literals:
      # SHOP_TOKEN and the model's key go in the secret headrace-agent.
      - SHOP_URL=https://shop.example.com/api
