apiVersion: apps/v1
kind: Deployment
metadata:
  name: ingest
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: ingest}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ingest}
    spec:
      containers:
        - name: headrace
          args: [run, ingest]
          envFrom:
            - configMapRef: {name: headrace-settings}
            - secretRef: {name: headrace-shared, optional: true}
          env:
            - name: HEADRACE_TOKEN
              valueFrom:
                secretKeyRef: {name: headrace-token, key: token}
          ports:
            - {name: http, containerPort: 8400}
          # Requests keep coming until every node has heard that this pod is leaving.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
      volumes:
        - name: data
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: ingest
spec:
  selector: {app.kubernetes.io/name: ingest}
  ports:
    - {name: http, port: 8400, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ingest
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: ingest}
