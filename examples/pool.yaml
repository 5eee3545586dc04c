# Three sandboxes wait on each of two members, and a claim takes one for a working day.
#
#   kubectl apply -f examples/pool.yaml
#   kubectl wait --for=condition=Ready iclaim/ada
#   fedsync claim sandbox --cluster carol --ttl 30m     # another, without a file
apiVersion: fedsync.io/v1alpha1
kind: InstancePool
metadata:
  name: sandbox
spec:
  size: 3
  clusters:
  - cluster: bob
  - cluster: carol
  instance:
    workloadKind: Pod
    template:
      spec:
        automountServiceAccountToken: false
        containers:
        - name: sandbox
          image: registry.example.com/sandbox:1.4
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          readinessProbe:
            tcpSocket: {port: 8080}
  # For a runtime that takes each user's variables, token and mounts over HTTP:
  # init: {port: 8080}
---
apiVersion: fedsync.io/v1alpha1
kind: InstanceClaim
metadata:
  name: ada
spec:
  pool: sandbox
  ttl: 8h
