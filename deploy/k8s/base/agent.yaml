apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: agent
spec:
  replicas: 3
  serviceName: agent
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: agent}
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: agent}
      containers:
        - name: headrace
          args: [run, agent]
          envFrom:
            - configMapRef: {name: headrace-settings}
            - secretRef: {name: headrace-shared, optional: true}
            - secretRef: {name: headrace-agent, optional: true}
          env:
            - name: HEADRACE_AGENT_HOST
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          ports:
            - {name: reads, containerPort: 8402}
          # The limit leaves room for a bash command, which may take 2 GB.
          resources:
            requests: {cpu: 500m, memory: 768Mi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: workspaces, mountPath: /data/workspaces}
      volumes:
        - name: workspaces
          persistentVolumeClaim: {claimName: workspaces}
  # Only a cache of the journal. Keeping it spares a restarted pod the replay.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: agent
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: agent}
  ports:
    - {name: reads, port: 8402, targetPort: reads}
---
# Users' files. A session can move to any agent, so all of them mount it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: workspaces
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: agent
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: agent}
