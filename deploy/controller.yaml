apiVersion: apps/v1
kind: Deployment
metadata:
  name: fedsync
  namespace: fedsync-system
  labels:
    app.kubernetes.io/name: fedsync
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: fedsync
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fedsync
    spec:
      serviceAccountName: fedsync
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: fedsync
      containers:
      - name: fedsync
        # No image is published: build one from the Dockerfile.
        image: fedsync.invalid/fedsync
        args: [run, --http-address, "0.0.0.0:8080"]
        env:
        - name: FEDSYNC_IDENTITY
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: HOME
          value: /tmp
        ports:
        - name: http
          containerPort: 8080
        livenessProbe:
          httpGet:
            path: /healthz
            port: http
          timeoutSeconds: 5
        readinessProbe:
          httpGet:
            path: /readyz
            port: http
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 50m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        volumeMounts:
        - name: tmp
          mountPath: /tmp
      volumes:
      # helm unpacks charts here.
      - name: tmp
        emptyDir:
          sizeLimit: 1Gi
---
apiVersion: v1
kind: Service
metadata:
  name: fedsync-metrics
  namespace: fedsync-system
  labels:
    app.kubernetes.io/name: fedsync
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: fedsync
  ports:
  - name: http
    port: 8080
    targetPort: http
