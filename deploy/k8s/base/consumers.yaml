apiVersion: apps/v1
kind: Deployment
metadata:
  name: reply
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: reply}
  template:
    metadata:
      labels: {app.kubernetes.io/name: reply}
    spec:
      containers:
        - name: headrace
          args: [run, reply]
          envFrom:
            - configMapRef: {name: headrace-settings}
            - secretRef: {name: headrace-shared, optional: true}
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 1Gi}
      volumes:
        - name: data
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reply
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: reply}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: acks
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: acks}
  template:
    metadata:
      labels: {app.kubernetes.io/name: acks}
    spec:
      containers:
        - name: headrace
          args: [run, acks]
          envFrom:
            - configMapRef: {name: headrace-settings}
            - secretRef: {name: headrace-shared, optional: true}
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 512Mi}
      volumes:
        - name: data
          emptyDir: {}
---
# Off until an overlay sets HEADRACE_KNOWLEDGE and gives it a replica.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rag
spec:
  replicas: 0
  selector:
    matchLabels: {app.kubernetes.io/name: rag}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rag}
    spec:
      containers:
        - name: headrace
          args: [run, rag]
          envFrom:
            - configMapRef: {name: headrace-settings}
            - secretRef: {name: headrace-shared, optional: true}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
      volumes:
        - name: data
          emptyDir: {}
