# What members call this cluster: a DNS label of at most 50 characters. `fedsync invite` refuses the placeholder.
apiVersion: v1
kind: ConfigMap
metadata:
  name: fedsync
  namespace: fedsync-system
  labels:
    app.kubernetes.io/name: fedsync
data:
  name: CHANGE_ME
