{{- $name := required "set name to what members will call this cluster" .Values.name }}
{{- $before := dig "data" "name" $name (lookup "v1" "ConfigMap" "fedsync-system" "fedsync") }}
{{- if ne $before $name }}
{{- fail (printf "this cluster is already named %q, and its links depend on that" $before) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: fedsync
  namespace: fedsync-system
  labels:
    app.kubernetes.io/name: fedsync
data:
  name: {{ quote $name }}
