# What members call this cluster: a DNS label of at most 50 characters. Required, and fixed once it is set.
name: ""

# The controller's image. Required unless `controller` is false. None is published: build one from the Dockerfile.
image: ""
imagePullSecrets: []

# false leaves the controller out, to run `fedsync run` some other way.
controller: true

# One replica leads; the others stand by.
replicas: 2

# Globs of the Helm charts that instances may use.
chartSources: []

# Further arguments of `fedsync run`, such as --member-timeout=60s.
extraArgs: []

# Further environment variables, such as HTTPS_PROXY and NO_PROXY.
extraEnv: []

resources:
  requests:
    cpu: 50m
    memory: 128Mi

podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
