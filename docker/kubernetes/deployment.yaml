apiVersion: apps/v1
kind: Deployment
metadata:
  name: ndops
spec:
  # The autoscaler owns the number of replicas.
  selector:
    matchLabels:
      app.kubernetes.io/name: ndops
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ndops
    spec:
      enableServiceLinks: false  # the Service would inject NDOPS_PORT=tcp://...
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 315  # over NDOPS_DRAIN_DELAY plus NDOPS_DRAIN_TIMEOUT
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: ndops
      containers:
        - name: ndops
          image: ndops
          ports:
            - name: http
              containerPort: 8000
          env:
            - name: NDOPS_TOKEN
              valueFrom:
                secretKeyRef:
                  name: ndops-token
                  key: NDOPS_TOKEN
            - name: NDOPS_DRAIN_DELAY  # serves on while the Service forgets the pod
              value: "10"
          resources:
            requests:
              cpu: "2"
              memory: 6Gi
            limits:
              cpu: "2"
              memory: 6Gi
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: ndops-data
        - name: scratch
          emptyDir: {}
