apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redpanda
spec:
  replicas: 1
  serviceName: redpanda
  selector:
    matchLabels: {app.kubernetes.io/name: redpanda}
  template:
    metadata:
      labels: {app.kubernetes.io/name: redpanda}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 101
        fsGroup: 101
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redpanda
          image: redpandadata/redpanda:v26.2.1
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          args:
            - redpanda
            - start
            - --mode=dev-container
            # That mode would acknowledge writes that are not on disk. This flag and postStart undo it.
            - --unsafe-bypass-fsync=false
            - --smp=1
            - --memory=1G
            - --kafka-addr=0.0.0.0:9092
            - --advertise-kafka-addr=redpanda-0.redpanda.$(NAMESPACE).svc:9092
            - --schema-registry-addr=0.0.0.0:8081
          ports:
            - {name: kafka, containerPort: 9092}
            - {name: registry, containerPort: 8081}
          lifecycle:
            postStart:
              exec:
                command:
                  - /bin/sh
                  - -ec
                  - |
                    timeout 300 sh -c 'until rpk cluster config set write_caching_default disabled; do sleep 1; done'
                    rpk cluster config set auto_create_topics_enabled false
                    rpk cluster config set enable_metrics_reporter false
          readinessProbe:
            httpGet: {path: /v1/status/ready, port: 9644}
            periodSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1280Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/redpanda/data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: redpanda
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: redpanda}
  ports:
    - {name: kafka, port: 9092, targetPort: kafka}
    - {name: registry, port: 8081, targetPort: registry}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redpanda
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: redpanda}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: headrace}
      ports:
        - port: 9092
        - port: 8081
