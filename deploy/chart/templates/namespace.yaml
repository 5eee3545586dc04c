{{- /* A release that is kept in fedsync-system needs that namespace before it is installed. */}}
{{- if ne .Release.Namespace "fedsync-system" }}
apiVersion: v1
kind: Namespace
metadata:
  name: fedsync-system
  labels:
    app.kubernetes.io/name: fedsync
    pod-security.kubernetes.io/enforce: restricted
{{- end }}
