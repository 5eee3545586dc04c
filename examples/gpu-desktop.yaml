# A desktop with a GPU and a home folder that outlives it. The image is a placeholder.
# Switch it off with: kubectl scale idep/desktop --replicas=0
apiVersion: fedsync.io/v1alpha1
kind: InstanceDeployment
metadata:
  name: desktop
spec:
  workloadKind: Pod
  replicas: 1
  template:
    spec:
      securityContext:
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
      - name: desktop
        image: example.com/gpu-desktop:24.04
        ports:
        - containerPort: 6080
        startupProbe:
          tcpSocket: {port: 6080}
          periodSeconds: 5
          failureThreshold: 60
        resources:
          limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: 1}
        volumeMounts:
        - {name: shm, mountPath: /dev/shm}
      volumes:
      - name: shm
        emptyDir: {medium: Memory, sizeLimit: 2Gi}
  volumeClaims:
  - {name: home, mountPath: /home/user, size: 50Gi}
  volumeClaimPolicy: Retain
  service:
    type: NodePort
    ports:
    - port: 6080
  parties:
  - cluster: bob
