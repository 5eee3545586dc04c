# What members call this cluster: a DNS label of at most 50 characters. Required, and fixed once it is set.
name: ""

# The controller's image. Required unless `controller` is false. None is published: docs/image.md says how to build one.
image: ""
imagePullSecrets: []

# false leaves the controller out, to run `fedsync run` some other way.
controller: true

# false leaves out the FlowSchemas that keep members from crowding out the API server's other clients.
flowControl: true

# One replica leads; the others stand by.
replicas: 2

# Globs of the Helm charts that instances may use.
chartSources: []

# PEM certificates of authorities to trust for chart sources, besides the system's: --set-file chartCA=ca.pem
chartCA: ""

# The times of leader election, such as 60s, 40s and 5s. Empty ones have the defaults of `fedsync run`. Longer ones suit
# a slow API server or a pod that is short of CPU, and make a takeover after a crash slower. The deadline must be at least
# three retry periods, and the duration at least one more than the deadline, or the controller refuses to start.
leaseDuration: ""
renewDeadline: ""
retryPeriod: ""

# Further arguments of `fedsync run`, such as --member-timeout=60s.
extraArgs: []

# Further environment variables, such as HTTPS_PROXY and NO_PROXY.
extraEnv: []

# The CPU request is the controller's share of a busy node. A CPU limit would delay the renewal of its lease. Helm's
# processes are kept within a memory limit: with charts, make it 1Gi or more.
resources:
  requests:
    cpu: 200m
    memory: 128Mi

podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
