apiVersion: v1
kind: Namespace
metadata:
  name: fedsync-system
  labels:
    app.kubernetes.io/name: fedsync
    pod-security.kubernetes.io/enforce: restricted
