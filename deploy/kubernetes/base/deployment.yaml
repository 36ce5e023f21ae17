apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: sluice}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sluice}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "4195"
    spec:
      automountServiceAccountToken: false
      # Or a Service named redis or kafka would set variables that a config reads.
      enableServiceLinks: false
      # Longer than shutdown_timeout, so that the last position is stored.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: sluice}
      containers:
        - name: sluice
          image: sluice
          ports:
            - {name: http, containerPort: 4195}
          envFrom:
            - secretRef: {name: sluice}
          readinessProbe:
            httpGet: {path: /isready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /isalive, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/sluice, readOnly: true}
            - {name: tmp, mountPath: /tmp} # a large transaction waits here for its commit
      volumes:
        - name: config
          configMap: {name: sluice}
        - name: tmp
          emptyDir: {}
