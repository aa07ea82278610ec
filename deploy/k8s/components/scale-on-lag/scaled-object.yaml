apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: agent
spec:
  scaleTargetRef: {kind: StatefulSet, name: agent}
  # Never zero: schedules fire only while an agent runs.
  minReplicaCount: 2
  # More agents than partitions would stand idle.
  maxReplicaCount: 12
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 900
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        # Every ingest pod reports the same figures.
        query: sum(max by (partition) (headrace_consumer_lag{group="headrace.agent"}))
        threshold: "2000"
    # An agent takes inputs quickly even when its core is full, so lag alone would react late.
    - type: cpu
      metricType: AverageValue
      metadata:
        value: 700m
