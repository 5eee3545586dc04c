apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  name: instancedeployments.fedsync.io
spec:
  group: fedsync.io
  names:
    categories:
    - fedsync
    kind: InstanceDeployment
    plural: instancedeployments
    shortNames:
    - idep
    singular: instancedeployment
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.availableParties
      name: Available
      type: integer
    - jsonPath: .status.totalParties
      name: Parties
      type: integer
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.leafTally
      name: Leaves
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An application that fedsync runs across member clusters.
        properties:
          spec:
            description: What runs, on which clusters, and how it is changed and removed.
            properties:
              adopt:
                description: Takes over objects that already exist, where the member's policy allows it too.
                type: boolean
              artifactImage:
                description: >-
                  The image of the init container that downloads artifacts. It needs sh, curl and
                  sha256sum.
                nullable: true
                type: string
              artifacts:
                description: Files that are downloaded, or mounted from a claim, before the containers start.
                items:
                  description: A file or folder that the containers need.
                  properties:
                    env:
                      description: A variable that gets the artifact's path.
                      nullable: true
                      type: string
                    mountPath:
                      description: The folder in which the containers find it.
                      pattern: ^/
                      type: string
                    sha256:
                      description: The download's SHA-256, in hexadecimal. The pod does not start with another.
                      nullable: true
                      pattern: ^[0-9a-fA-F]{64}$
                      type: string
                    url:
                      description: An `http://` or `https://` URL to download, or `pvc://claim/path` to mount.
                      maxLength: 4096
                      pattern: ^(https?|pvc)://.+
                      type: string
                  required:
                  - mountPath
                  - url
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .sha256
                    message: only a download can be checked
                    rule: "!has(self.sha256) || !self.url.startsWith('pvc://')"
                maxItems: 32
                type: array
              autoscaling:
                description: >-
                  A HorizontalPodAutoscaler for the workload on each member. Its target is filled
                  in.
                nullable: true
                properties:
                  behavior:
                    description: How fast to scale, as in a HorizontalPodAutoscaler.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  maxReplicas:
                    description: The most replicas on each member.
                    format: int32
                    minimum: 1.0
                    type: integer
                  metrics:
                    description: What to scale by, as in a HorizontalPodAutoscaler.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  minReplicas:
                    description: The fewest replicas on each member. The default is 1.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                required:
                - maxReplicas
                type: object
                x-kubernetes-validations:
                - fieldPath: .minReplicas
                  message: must not exceed maxReplicas
                  rule: "!has(self.minReplicas) || self.minReplicas <= self.maxReplicas"
              bulkRemovalDelay:
                description: |-
                  How long a bulk removal waits: an edit after which no cluster matches, a change that drops more than half of
                  three or more clusters, or a relabelling that takes more than ten instances from one cluster. The default is
                  10m, and 0s is none.
                maxLength: 20
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    must be whole hours, minutes and seconds in that order, such as 90s, 10m, 1h30m
                    or 24h, with at most 9999h
                  rule: self != '' && self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,7}s)?$')
              chart:
                description: A Helm chart, applied once per cluster.
                nullable: true
                properties:
                  pullSecret:
                    description: >-
                      A Secret of this namespace with `username` and `password`, or a
                      `.dockerconfigjson`.
                    nullable: true
                    type: string
                  ref:
                    description: |-
                      `oci://host/path/chart`, a repository's URL followed by `/chart`, or the URL of a `.tgz` archive. The
                      controller's --chart-source must allow it.
                    maxLength: 2048
                    pattern: ^(oci|https?)://.+
                    type: string
                  releaseName:
                    description: What the chart sees as .Release.Name. The default is the instance's name.
                    maxLength: 53
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  renderOn:
                    description: The cluster on which helm runs.
                    enum:
                    - Member
                    - Initiator
                    nullable: true
                    type: string
                  values:
                    description: Values, over the chart's defaults.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  valuesFrom:
                    description: Files of values, merged in order below `values`.
                    items:
                      description: A YAML file of values, in a ConfigMap or Secret.
                      properties:
                        key:
                          description: The key that holds the file. The default is values.yaml.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        kind:
                          description: ConfigMap or Secret.
                          enum:
                          - ConfigMap
                          - Secret
                          type: string
                        name:
                          description: Its name in the instance's namespace. It needs the label fedsync.io/share=true.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    maxItems: 32
                    type: array
                  version:
                    description: >-
                      The chart's version or a range. The default is the newest when it is first
                      rendered.
                    maxLength: 128
                    nullable: true
                    type: string
                required:
                - ref
                type: object
              config:
                additionalProperties:
                  type: string
                description: File name to text, mounted at /etc/fedsync/config.
                type: object
              configReload:
                description: |-
                  What a change of config or of a propagated object does: Restart (the default) rolls the pods, and Live
                  updates the files in running pods.
                enum:
                - Restart
                - Live
                type: string
              deletionPolicy:
                description: |-
                  What deleting the instance, or dropping a cluster, does: Delete (the default) removes the objects, and
                  Orphan leaves them running, no longer managed.
                enum:
                - Delete
                - Orphan
                type: string
              dependsOn:
                description: |-
                  The instances that this one needs on each of its clusters. A change waits there until they are Available, picks
                  and stand-ins go only where they are placed, and they are removed from a cluster only after this one.
                items:
                  description: Another InstanceDeployment on the same initiator.
                  properties:
                    name:
                      description: Its name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    namespace:
                      description: |-
                        Its namespace. The default is that of the instance that depends on it. An instance in another namespace must
                        have the label fedsync.io/share=true.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 16
                type: array
              failover:
                description: |-
                  Gives the divided replicas and the picks of a party that is silent or fails to other clusters, until it is well
                  again. A silent member keeps running its copy, so two may run at once. Without it, nothing moves by itself.
                nullable: true
                properties:
                  after:
                    description: >-
                      How long a party must be silent, failing or out of room before it gets
                      stand-ins. The default is 2m.
                    maxLength: 20
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be whole hours, minutes and seconds in that order, such as 90s, 10m, 1h30m
                        or 24h, with at most 9999h
                      rule: self != '' && self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,7}s)?$')
                  returnAfter:
                    description: How long it must be well again before they go. The default is 5m.
                    maxLength: 20
                    nullable: true
                    type: string
                    x-kubernetes-validations:
                    - message: >-
                        must be whole hours, minutes and seconds in that order, such as 90s, 10m, 1h30m
                        or 24h, with at most 9999h
                      rule: self != '' && self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,7}s)?$')
                  withVolumeClaims:
                    description: >-
                      Lets an instance with volume claims fail over and be drained. It starts on the
                      other cluster without its data.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - fieldPath: .after
                  message: must be more than zero
                  rule: "!has(self.after) || self.after.matches('[1-9]')"
              health:
                description: >-
                  How to tell whether objects are well. The first rule whose target matches an
                  object decides.
                items:
                  description: How to tell whether objects are well.
                  properties:
                    condition:
                      description: They are well while the condition of this type is True.
                      maxLength: 316
                      minLength: 1
                      nullable: true
                      type: string
                    equals:
                      description: >-
                        The value at `path` of an object that is well. Write a number or a boolean in
                        quotes.
                      maxLength: 256
                      nullable: true
                      type: string
                    failsOn:
                      description: The values at `path` of an object that has failed.
                      items:
                        maxLength: 256
                        type: string
                      maxItems: 32
                      type: array
                    path:
                      description: >-
                        A JSON Pointer into their status, such as `/status/phase`. They are well while
                        its value is `equals`.
                      maxLength: 512
                      nullable: true
                      pattern: ^/status(/([^/~]|~[01])+)+$
                      type: string
                    skip:
                      description: They are well as soon as they are applied.
                      type: boolean
                    target:
                      description: The objects to judge.
                      properties:
                        kind:
                          description: Their kind.
                          type: string
                        name:
                          description: One object's name. The default is every object of the kind.
                          nullable: true
                          type: string
                      required:
                      - kind
                      type: object
                  required:
                  - target
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of condition, path and skip
                    rule: "[has(self.condition), has(self.path), has(self.skip) && self.skip].exists_one(chosen, chosen)"
                  - fieldPath: .path
                    message: >-
                      must be a JSON Pointer into the status, such as /status/phase; for a condition,
                      set condition
                    rule: "!has(self.path) || (self.path.startsWith('/status/') && !self.path.contains('['))"
                  - fieldPath: .equals
                    message: path and equals go together
                    rule: has(self.path) == has(self.equals)
                  - fieldPath: .failsOn
                    message: needs a path
                    rule: has(self.path) || !has(self.failsOn)
                maxItems: 64
                type: array
              ignore:
                description: >-
                  Fields that are set when their object is created, and then left to whoever
                  changes them.
                items:
                  description: >-
                    Fields that are set when their object is created, and then left to whoever
                    changes them.
                  properties:
                    paths:
                      description: >-
                        JSON Pointers, such as `/webhooks/*/failurePolicy`. A `*` stands for every item
                        of a list or key of a map.
                      items:
                        maxLength: 512
                        pattern: ^(/([^/~]|~[01])+)+$
                        type: string
                      maxItems: 32
                      minItems: 1
                      type: array
                    target:
                      description: The objects that have the fields.
                      properties:
                        kind:
                          description: Their kind.
                          type: string
                        name:
                          description: One object's name. The default is every object of the kind.
                          nullable: true
                          type: string
                      required:
                      - kind
                      type: object
                  required:
                  - paths
                  - target
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .paths
                    message: >-
                      must be JSON Pointers, such as /spec/replicas, /spec/ports/0/port or
                      /webhooks/*/failurePolicy
                    rule: self.paths.all(p, p.startsWith('/') && !p.contains('['))
                maxItems: 64
                type: array
              init:
                description: |-
                  Written by a claim. The member posts it to each pod of the template once that is ready, and again after a
                  container restarts. Until then the party is not Available.
                nullable: true
                properties:
                  env:
                    additionalProperties:
                      type: string
                    description: Posted as `env`.
                    type: object
                  mountPath:
                    description: Where each mount is posted afterwards. The default is /mount.
                    maxLength: 256
                    nullable: true
                    pattern: ^/[-A-Za-z0-9._~/]*$
                    type: string
                  mounts:
                    description: Posted to mountPath, one by one.
                    items:
                      description: Storage that the pod's runtime should mount.
                      properties:
                        driver:
                          description: The driver's name, such as nfs.csi.k8s.io.
                          maxLength: 253
                          minLength: 1
                          type: string
                        request:
                          description: What to ask of the driver. It is passed on as it is.
                          nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - driver
                      type: object
                    maxItems: 16
                    type: array
                  path:
                    description: Where env and the token are posted. The default is /init.
                    maxLength: 256
                    nullable: true
                    pattern: ^/[-A-Za-z0-9._~/]*$
                    type: string
                  port:
                    description: The pod's port. It speaks plain HTTP.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  tokenSecret:
                    description: Its value is posted as `token`.
                    nullable: true
                    properties:
                      key:
                        description: The key that holds the token. The default is `token`.
                        maxLength: 253
                        minLength: 1
                        nullable: true
                        type: string
                      name:
                        description: >-
                          The Secret's name. It is in this namespace, and has the label
                          fedsync.io/share=true.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                required:
                - port
                type: object
              manifests:
                description: >-
                  Any Kubernetes objects, applied once per cluster. A Secret's data belongs under
                  propagate.
                items:
                  properties:
                    apiVersion:
                      description: The object's group and version.
                      minLength: 1
                      type: string
                    data:
                      description: Refused on a Secret.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    kind:
                      description: The object's kind.
                      minLength: 1
                      type: string
                    metadata:
                      description: The object's metadata.
                      properties:
                        name:
                          description: The object's name.
                          minLength: 1
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    stringData:
                      description: Refused on a Secret.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - apiVersion
                  - kind
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - fieldPath: .metadata.name
                    message: every object but a List needs a name
                    rule: self.kind == 'List' || (has(self.metadata) && has(self.metadata.name))
                  - message: "a Secret's data may not be written inline: create the Secret in this namespace with the label fedsync.io/share=true, and list it under spec.propagate"
                    rule: >-
                      self.kind != 'Secret' || self.apiVersion != 'v1' || !(has(self.data) ||
                      has(self.stringData))
                type: array
              maxUnknown:
                description: |-
                  How many parties may be Unknown while the others decide the instance's phase and Ready: a count, or a share of
                  the parties such as 5%, rounded down. The default is 0.
                maximum: 2147483647.0
                minimum: 0.0
                nullable: true
                pattern: ^(100|[1-9]?[0-9])%$
                x-kubernetes-int-or-string: true
              overrides:
                description: |-
                  What differs on the clusters that have certain labels. Every entry that matches a cluster applies, in order,
                  before its party's own changes.
                items:
                  description: Changes what runs on the clusters that a selector matches. It places nothing.
                  properties:
                    config:
                      additionalProperties:
                        type: string
                      description: Files added to, or replacing those of, spec.config.
                      type: object
                    patches:
                      description: JSON Patches for the cluster's objects.
                      items:
                        description: A change to rendered objects.
                        properties:
                          patch:
                            description: JSON Patch operations (RFC 6902).
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          target:
                            description: The objects to change. It must match at least one.
                            properties:
                              kind:
                                description: Their kind.
                                type: string
                              name:
                                description: One object's name. The default is every object of the kind.
                                nullable: true
                                type: string
                            required:
                            - kind
                            type: object
                        required:
                        - patch
                        - target
                        type: object
                      type: array
                    selector:
                      description: A label selector over MemberClusters. An empty one matches all.
                      properties:
                        matchExpressions:
                          description: >-
                            matchExpressions is a list of label selector requirements. The requirements are
                            ANDed.
                          items:
                            description: >-
                              A label selector requirement is a selector that contains values, a key, and an
                              operator that relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector applies to.
                                type: string
                              operator:
                                description: >-
                                  operator represents a key's relationship to a set of values. Valid operators
                                  are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: >-
                                  values is an array of string values. If the operator is In or NotIn, the values
                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                  array must be empty. This array is replaced during a strategic merge patch.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: >-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                            "key", the operator is "In", and the values array contains only "value". The
                            requirements are ANDed.
                          type: object
                      type: object
                    templatePatch:
                      description: "Merged into the template as kubectl merges: containers and env by name."
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    values:
                      description: Chart values, over spec.chart.values.
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - selector
                  type: object
                maxItems: 256
                type: array
              parties:
                description: Where it runs. The first entry that matches a (cluster, role) wins.
                items:
                  description: One role on one cluster, or on every cluster that a selector matches.
                  properties:
                    cluster:
                      description: The name of a MemberCluster.
                      maxLength: 50
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    config:
                      additionalProperties:
                        type: string
                      description: Files added to, or replacing those of, spec.config.
                      type: object
                    patches:
                      description: JSON Patches for objects on this party's cluster.
                      items:
                        description: A change to rendered objects.
                        properties:
                          patch:
                            description: JSON Patch operations (RFC 6902).
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          target:
                            description: The objects to change. It must match at least one.
                            properties:
                              kind:
                                description: Their kind.
                                type: string
                              name:
                                description: One object's name. The default is every object of the kind.
                                nullable: true
                                type: string
                            required:
                            - kind
                            type: object
                        required:
                        - patch
                        - target
                        type: object
                      type: array
                    pick:
                      description: >-
                        How many of the selector's matches run it. A picked cluster stays while it
                        matches and is not draining.
                      format: int32
                      maximum: 2000.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    replicas:
                      description: >-
                        This party's replicas, in place of spec.replicas. Under Divided they come out
                        of the total.
                      format: int32
                      maximum: 2147483647.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    role:
                      description: >-
                        Tells apart several parties on one cluster, and is added to the workload's
                        name. The default is `main`.
                      maxLength: 30
                      nullable: true
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    selector:
                      description: A label selector over MemberClusters. Its matches are taken in name order.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: >-
                            matchExpressions is a list of label selector requirements. The requirements are
                            ANDed.
                          items:
                            description: >-
                              A label selector requirement is a selector that contains values, a key, and an
                              operator that relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector applies to.
                                type: string
                              operator:
                                description: >-
                                  operator represents a key's relationship to a set of values. Valid operators
                                  are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: >-
                                  values is an array of string values. If the operator is In or NotIn, the values
                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                  array must be empty. This array is replaced during a strategic merge patch.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: >-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                            "key", the operator is "In", and the values array contains only "value". The
                            requirements are ANDed.
                          type: object
                      type: object
                    spreadBy:
                      description: The key of a label. As few picks as possible share a value of it.
                      maxLength: 317
                      nullable: true
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    templatePatch:
                      description: "Merged into the template as kubectl merges: containers and env by name."
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    tier:
                      description: >-
                        Under Divided, a higher tier gets only what lower ones cannot run. The default
                        is 0.
                      format: int32
                      maximum: 100.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    values:
                      description: Chart values for this party's cluster, over spec.chart.values.
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    weight:
                      description: This party's share under replicaMode Divided. The default is 1.
                      format: int32
                      maximum: 1000000.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of cluster and selector
                    rule: has(self.cluster) != has(self.selector)
                  - fieldPath: .weight
                    message: a party with its own replicas takes no weight
                    rule: "!(has(self.weight) && has(self.replicas))"
                  - fieldPath: .tier
                    message: a party with its own replicas takes no tier
                    rule: "!(has(self.tier) && has(self.replicas))"
                  - fieldPath: .pick
                    message: pick chooses among a selector's matches, so it excludes cluster
                    rule: "!has(self.pick) || has(self.selector)"
                  - fieldPath: .spreadBy
                    message: spreadBy needs pick
                    rule: "!has(self.spreadBy) || has(self.pick)"
                maxItems: 256
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: "duplicate party: each (cluster, role) may be named once"
                  rule: "[self.map(p, has(p.cluster), p.cluster + '/' + (has(p.role) ? p.role : 'main'))].all(keys, keys.map(k, keys.indexOf(k)).sum() * 2 == size(keys) * (size(keys) - 1))"
              progressDeadlineSeconds:
                description: >-
                  How long the Deployment may make no progress before the party is Failed.
                  Kubernetes defaults to 600.
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              propagate:
                description: |-
                  ConfigMaps and Secrets of this namespace that follow the instance. Each needs the label
                  fedsync.io/share=true.
                items:
                  description: An object that follows the instance to its members.
                  properties:
                    kind:
                      description: ConfigMap or Secret.
                      enum:
                      - ConfigMap
                      - Secret
                      type: string
                    name:
                      description: Its name in the instance's namespace.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                maxItems: 128
                type: array
                x-kubernetes-list-map-keys:
                - kind
                - name
                x-kubernetes-list-type: map
              replaceImmutable:
                description: >-
                  Deletes and re-creates an object whose change cannot be made in place. Claims
                  are never replaced.
                type: boolean
              replicaMode:
                description: >-
                  PerParty (the default) gives each party `replicas`. Divided shares them out by
                  weight.
                enum:
                - PerParty
                - Divided
                type: string
              replicas:
                description: |-
                  The template's replicas: per party, or in all under Divided. Unset, a workload starts with one and keeps
                  whatever count it is given on the member.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                nullable: true
                type: integer
              restarts:
                description: Written by `fedsync restart`. A changed value rolls the pods.
                properties:
                  all:
                    description: On every cluster.
                    nullable: true
                    type: string
                  clusters:
                    additionalProperties:
                      type: string
                    description: On one cluster, by its name.
                    type: object
                type: object
              revisionHistoryLimit:
                description: How many earlier revisions to keep. The default is 10.
                format: int32
                maximum: 100.0
                minimum: 0.0
                nullable: true
                type: integer
              rollout:
                description: Changes a few clusters at a time. Without it, all change at once.
                nullable: true
                properties:
                  autoRollback:
                    description: |-
                      When a changed cluster fails, returns all of them to the last revision whose rollout ended. The
                      spec is not edited.
                    type: boolean
                  maxConcurrent:
                    description: |-
                      How many clusters may be changing at a time, in party order. With stages, it is the limit of each stage that
                      sets none. The default is 1.
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  minReadySeconds:
                    description: >-
                      How long a cluster must have been Available on the new revision before the next
                      starts. The default is 0.
                    format: int32
                    minimum: 0.0
                    type: integer
                  onUnreachable:
                    description: >-
                      Skip (the default) goes on past an unreachable member, which catches up when it
                      returns. Wait stops for it.
                    enum:
                    - Skip
                    - Wait
                    type: string
                  stages:
                    description: |-
                      Takes a change through these in order. A cluster is in the first that selects it, and the rest form a last one.
                      Whoever may edit this list can remove a gate.
                    items:
                      description: Clusters that change together, after those of the stages before.
                      properties:
                        approval:
                          description: Who lets a change in.
                          enum:
                          - Automatic
                          - Manual
                          nullable: true
                          type: string
                        maxConcurrent:
                          description: |-
                            How many of its clusters may be changing at a time: a count, or a share such as 25%, which is rounded down to no
                            less than one. The default is rollout.maxConcurrent.
                          maximum: 2147483647.0
                          minimum: 0.0
                          nullable: true
                          pattern: ^(100|[1-9]?[0-9])%$
                          x-kubernetes-int-or-string: true
                        name:
                          description: Names the stage in status, in commands and in its condition, `Stage-<name>`.
                          maxLength: 40
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        selector:
                          description: >-
                            A label selector over MemberClusters. An empty one takes all that no earlier
                            stage has.
                          properties:
                            matchExpressions:
                              description: >-
                                matchExpressions is a list of label selector requirements. The requirements are
                                ANDed.
                              items:
                                description: >-
                                  A label selector requirement is a selector that contains values, a key, and an
                                  operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: >-
                                      operator represents a key's relationship to a set of values. Valid operators
                                      are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: >-
                                      values is an array of string values. If the operator is In or NotIn, the values
                                      array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                      array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: >-
                                matchLabels is a map of {key,value} pairs. A single {key,value} in the
                                matchLabels map is equivalent to an element of matchExpressions, whose key field is
                                "key", the operator is "In", and the values array contains only "value". The
                                requirements are ANDed.
                              type: object
                          type: object
                        soak:
                          description: >-
                            How long all of its reachable clusters must have been Available before the
                            stage is complete. The default is 0s.
                          maxLength: 20
                          nullable: true
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be whole hours, minutes and seconds in that order, such as 90s, 10m, 1h30m
                              or 24h, with at most 9999h
                            rule: self != '' && self.matches('^([0-9]{1,4}h)?([0-9]{1,5}m)?([0-9]{1,7}s)?$')
                      required:
                      - name
                      - selector
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .maxConcurrent
                        message: must be more than zero
                        rule: "!has(self.maxConcurrent) || (type(self.maxConcurrent) == int ? self.maxConcurrent > 0 : self.maxConcurrent != '0%')"
                    maxItems: 30
                    type: array
                    x-kubernetes-validations:
                    - message: "duplicate stage: each name may be used once"
                      rule: self.all(one, self.exists_one(other, other.name == one.name))
                type: object
              service:
                description: >-
                  A ServiceSpec. The Service is named as the workload, and its selector is filled
                  in.
                nullable: true
                properties:
                  allocateLoadBalancerNodePorts:
                    description: >-
                      allocateLoadBalancerNodePorts defines if NodePorts will be automatically
                      allocated for services with type LoadBalancer.  Default is "true". It may be set to
                      "false" if the cluster load-balancer does not rely on NodePorts.  If the caller
                      requests specific NodePorts (by specifying a value), those requests will be
                      respected, regardless of this field. This field may only be set for services with type
                      LoadBalancer and will be cleared if the type is changed to any other type.
                    type: boolean
                  clusterIP:
                    description: "clusterIP is the IP address of the service and is usually assigned randomly. If an address is specified manually, is in-range (as per system configuration), and is not in use, it will be allocated to the service; otherwise creation of the service will fail. This field may not be changed through updates unless the type field is also being changed to ExternalName (which requires this field to be blank) or the type field is being changed from ExternalName (in which case this field may optionally be specified, as describe above).  Valid values are \"None\", empty string (\"\"), or a valid IP address. Setting this to \"None\" makes a \"headless service\" (no virtual IP), which is useful when direct endpoint connections are preferred and proxying is not required.  Only applies to types ClusterIP, NodePort, and LoadBalancer. If this field is specified when creating a Service of type ExternalName, creation will fail. This field will be wiped when updating a Service to type ExternalName. More info: https://kubernetes.io/docs/concepts/services-networking/service/#virtual-ips-and-service-proxies"
                    type: string
                  clusterIPs:
                    description: |-
                      ClusterIPs is a list of IP addresses assigned to this service, and are usually assigned randomly.  If an address is specified manually, is in-range (as per system configuration), and is not in use, it will be allocated to the service; otherwise creation of the service will fail. This field may not be changed through updates unless the type field is also being changed to ExternalName (which requires this field to be empty) or the type field is being changed from ExternalName (in which case this field may optionally be specified, as describe above).  Valid values are "None", empty string (""), or a valid IP address.  Setting this to "None" makes a "headless service" (no virtual IP), which is useful when direct endpoint connections are preferred and proxying is not required.  Only applies to types ClusterIP, NodePort, and LoadBalancer. If this field is specified when creating a Service of type ExternalName, creation will fail. This field will be wiped when updating a Service to type ExternalName.  If this field is not specified, it will be initialized from the clusterIP field.  If this field is specified, clients must ensure that clusterIPs[0] and clusterIP have the same value.

                      This field may hold a maximum of two entries (dual-stack IPs, in either order). These IPs must correspond to the values of the ipFamilies field. Both clusterIPs and ipFamilies are governed by the ipFamilyPolicy field. More info: https://kubernetes.io/docs/concepts/services-networking/service/#virtual-ips-and-service-proxies
                    items:
                      type: string
                    type: array
                  externalIPs:
                    description: >-
                      externalIPs is a list of IP addresses for which nodes in the cluster will also
                      accept traffic for this service.  These IPs are not managed by Kubernetes.  The
                      user is responsible for ensuring that traffic arrives at a node with this IP.  A
                      common example is external load-balancers that are not part of the Kubernetes
                      system.
                    items:
                      type: string
                    type: array
                  externalName:
                    description: >-
                      externalName is the external reference that discovery mechanisms will return as
                      an alias for this service (e.g. a DNS CNAME record). No proxying will be
                      involved.  Must be a lowercase RFC-1123 hostname (https://tools.ietf.org/html/rfc1123)
                      and requires `type` to be "ExternalName".
                    type: string
                  externalTrafficPolicy:
                    description: >-
                      externalTrafficPolicy describes how nodes distribute service traffic they
                      receive on one of the Service's "externally-facing" addresses (NodePorts, ExternalIPs,
                      and LoadBalancer IPs). If set to "Local", the proxy will configure the service
                      in a way that assumes that external load balancers will take care of balancing the
                      service traffic between nodes, and so each node will deliver traffic only to the
                      node-local endpoints of the service, without masquerading the client source IP.
                      (Traffic mistakenly sent to a node with no endpoints will be dropped.) The
                      default value, "Cluster", uses the standard behavior of routing to all endpoints evenly
                      (possibly modified by topology and other features). Note that traffic sent to an
                      External IP or LoadBalancer IP from within the cluster will always get "Cluster"
                      semantics, but clients sending to a NodePort from within the cluster may need to
                      take traffic policy into account when picking a node.
                    type: string
                  healthCheckNodePort:
                    description: >-
                      healthCheckNodePort specifies the healthcheck nodePort for the service. This
                      only applies when type is set to LoadBalancer and externalTrafficPolicy is set to
                      Local. If a value is specified, is in-range, and is not in use, it will be used. 
                      If not specified, a value will be automatically allocated.  External systems
                      (e.g. load-balancers) can use this port to determine if a given node holds endpoints
                      for this service or not.  If this field is specified when creating a Service
                      which does not need it, creation will fail. This field will be wiped when updating a
                      Service to no longer need it (e.g. changing type). This field cannot be updated
                      once set.
                    format: int32
                    type: integer
                  internalTrafficPolicy:
                    description: >-
                      InternalTrafficPolicy describes how nodes distribute service traffic they
                      receive on the ClusterIP. If set to "Local", the proxy will assume that pods only want
                      to talk to endpoints of the service on the same node as the pod, dropping the
                      traffic if there are no local endpoints. The default value, "Cluster", uses the
                      standard behavior of routing to all endpoints evenly (possibly modified by topology
                      and other features).
                    type: string
                  ipFamilies:
                    description: |-
                      IPFamilies is a list of IP families (e.g. IPv4, IPv6) assigned to this service. This field is usually assigned automatically based on cluster configuration and the ipFamilyPolicy field. If this field is specified manually, the requested family is available in the cluster, and ipFamilyPolicy allows it, it will be used; otherwise creation of the service will fail. This field is conditionally mutable: it allows for adding or removing a secondary IP family, but it does not allow changing the primary IP family of the Service. Valid values are "IPv4" and "IPv6".  This field only applies to Services of types ClusterIP, NodePort, and LoadBalancer, and does apply to "headless" services. This field will be wiped when updating a Service to type ExternalName.

                      This field may hold a maximum of two entries (dual-stack families, in either order).  These families must correspond to the values of the clusterIPs field, if specified. Both clusterIPs and ipFamilies are governed by the ipFamilyPolicy field.
                    items:
                      type: string
                    type: array
                  ipFamilyPolicy:
                    description: >-
                      IPFamilyPolicy represents the dual-stack-ness requested or required by this
                      Service. If there is no value provided, then this field will be set to SingleStack.
                      Services can be "SingleStack" (a single IP family), "PreferDualStack" (two IP
                      families on dual-stack configured clusters or a single IP family on single-stack
                      clusters), or "RequireDualStack" (two IP families on dual-stack configured clusters,
                      otherwise fail). The ipFamilies and clusterIPs fields depend on the value of
                      this field. This field will be wiped when updating a service to type ExternalName.
                    type: string
                  loadBalancerClass:
                    description: >-
                      loadBalancerClass is the class of the load balancer implementation this Service
                      belongs to. If specified, the value of this field must be a label-style
                      identifier, with an optional prefix, e.g. "internal-vip" or "example.com/internal-vip".
                      Unprefixed names are reserved for end-users. This field can only be set when the
                      Service type is 'LoadBalancer'. If not set, the default load balancer
                      implementation is used, today this is typically done through the cloud provider integration,
                      but should apply for any default implementation. If set, it is assumed that a
                      load balancer implementation is watching for Services with a matching class. Any
                      default load balancer implementation (e.g. cloud providers) should ignore Services
                      that set this field. This field can only be set when creating or updating a
                      Service to type 'LoadBalancer'. Once set, it can not be changed. This field will be
                      wiped when a service is updated to a non 'LoadBalancer' type.
                    type: string
                  loadBalancerIP:
                    description: "Only applies to Service Type: LoadBalancer. This feature depends on whether the underlying cloud-provider supports specifying the loadBalancerIP when a load balancer is created. This field will be ignored if the cloud-provider does not support the feature. Deprecated: This field was under-specified and its meaning varies across implementations. Using it is non-portable and it may not support dual-stack. Users are encouraged to use implementation-specific annotations when available."
                    type: string
                  loadBalancerSourceRanges:
                    description: "If specified and supported by the platform, this will restrict traffic through the cloud-provider load-balancer will be restricted to the specified client IPs. This field will be ignored if the cloud-provider does not support the feature.\" More info: https://kubernetes.io/docs/tasks/access-application-cluster/create-external-load-balancer/"
                    items:
                      type: string
                    type: array
                  ports:
                    description: "The list of ports that are exposed by this service. More info: https://kubernetes.io/docs/concepts/services-networking/service/#virtual-ips-and-service-proxies"
                    items:
                      description: ServicePort contains information on service's port.
                      properties:
                        appProtocol:
                          description: |-
                            The application protocol for this port. This is used as a hint for implementations to offer richer behavior for protocols that they understand. This field follows standard Kubernetes label syntax. Valid values are either:

                            * Un-prefixed protocol names - reserved for IANA standard service names (as per RFC-6335 and https://www.iana.org/assignments/service-names).

                            * Kubernetes-defined prefixed names:
                              * 'kubernetes.io/h2c' - HTTP/2 prior knowledge over cleartext as described in https://www.rfc-editor.org/rfc/rfc9113.html#name-starting-http-2-with-prior-
                              * 'kubernetes.io/ws'  - WebSocket over cleartext as described in https://www.rfc-editor.org/rfc/rfc6455
                              * 'kubernetes.io/wss' - WebSocket over TLS as described in https://www.rfc-editor.org/rfc/rfc6455

                            * Other protocols should use implementation-defined prefixed names such as mycompany.com/my-custom-protocol.
                          type: string
                        name:
                          description: >-
                            The name of this port within the service. This must be a DNS_LABEL. All ports
                            within a ServiceSpec must have unique names. When considering the endpoints for a
                            Service, this must match the 'name' field in the EndpointPort. Optional if only
                            one ServicePort is defined on this service.
                          type: string
                        nodePort:
                          description: "The port on each node on which this service is exposed when type is NodePort or LoadBalancer.  Usually assigned by the system. If a value is specified, in-range, and not in use it will be used, otherwise the operation will fail.  If not specified, a port will be allocated if this Service requires one.  If this field is specified when creating a Service which does not need it, creation will fail. This field will be wiped when updating a Service to no longer need it (e.g. changing type from NodePort to ClusterIP). More info: https://kubernetes.io/docs/concepts/services-networking/service/#type-nodeport"
                          format: int32
                          type: integer
                        port:
                          description: The port that will be exposed by this service.
                          format: int32
                          type: integer
                        protocol:
                          description: >-
                            The IP protocol for this port. Supports "TCP", "UDP", and "SCTP". Default is
                            TCP.
                          type: string
                        targetPort:
                          description: "Number or name of the port to access on the pods targeted by the service. Number must be in the range 1 to 65535. Name must be an IANA_SVC_NAME. If this is a string, it will be looked up as a named port in the target Pod's container ports. If this is not specified, the value of the 'port' field is used (an identity map). This field is ignored for services with clusterIP=None, and should be omitted or set equal to the 'port' field. More info: https://kubernetes.io/docs/concepts/services-networking/service/#defining-a-service"
                          nullable: true
                          x-kubernetes-int-or-string: true
                      required:
                      - port
                      type: object
                    type: array
                  publishNotReadyAddresses:
                    description: >-
                      publishNotReadyAddresses indicates that any agent which deals with endpoints
                      for this Service should disregard any indications of ready/not-ready. The primary
                      use case for setting this field is for a StatefulSet's Headless Service to
                      propagate SRV DNS records for its Pods for the purpose of peer discovery. The Kubernetes
                      controllers that generate Endpoints and EndpointSlice resources for Services
                      interpret this to mean that all endpoints are considered "ready" even if the Pods
                      themselves are not. Agents which consume only Kubernetes generated endpoints
                      through the Endpoints or EndpointSlice resources can safely assume this behavior.
                    type: boolean
                  selector:
                    additionalProperties:
                      type: string
                    description: "Route service traffic to pods with label keys and values matching this selector. If empty or not present, the service is assumed to have an external process managing its endpoints, which Kubernetes will not modify. Only applies to types ClusterIP, NodePort, and LoadBalancer. Ignored if type is ExternalName. More info: https://kubernetes.io/docs/concepts/services-networking/service/"
                    type: object
                  sessionAffinity:
                    description: "Supports \"ClientIP\" and \"None\". Used to maintain session affinity. Enable client IP based session affinity. Must be ClientIP or None. Defaults to None. More info: https://kubernetes.io/docs/concepts/services-networking/service/#virtual-ips-and-service-proxies"
                    type: string
                  sessionAffinityConfig:
                    description: sessionAffinityConfig contains the configurations of session affinity.
                    properties:
                      clientIP:
                        description: clientIP contains the configurations of Client IP based session affinity.
                        properties:
                          timeoutSeconds:
                            description: >-
                              timeoutSeconds specifies the seconds of ClientIP type session sticky time. The
                              value must be >0 && <=86400(for 1 day) if ServiceAffinity == "ClientIP". Default
                              value is 10800(for 3 hours).
                            format: int32
                            type: integer
                        type: object
                    type: object
                  trafficDistribution:
                    description: >-
                      TrafficDistribution offers a way to express preferences for how traffic is
                      distributed to Service endpoints. Implementations can use this field as a hint, but
                      are not required to guarantee strict adherence. If the field is not set, the
                      implementation will apply its default routing strategy. If set to "PreferClose",
                      implementations should prioritize endpoints that are in the same zone.
                    type: string
                  type:
                    description: "type determines how the Service is exposed. Defaults to ClusterIP. Valid options are ExternalName, ClusterIP, NodePort, and LoadBalancer. \"ClusterIP\" allocates a cluster-internal IP address for load-balancing to endpoints. Endpoints are determined by the selector or if that is not specified, by manual construction of an Endpoints object or EndpointSlice objects. If clusterIP is \"None\", no virtual IP is allocated and the endpoints are published as a set of endpoints rather than a virtual IP. \"NodePort\" builds on ClusterIP and allocates a port on every node which routes to the same endpoints as the clusterIP. \"LoadBalancer\" builds on NodePort and creates an external load-balancer (if supported in the current cloud) which routes to the same endpoints as the clusterIP. \"ExternalName\" aliases this service to the specified externalName. Several other fields do not apply to ExternalName services. More info: https://kubernetes.io/docs/concepts/services-networking/service/#publishing-services-service-types"
                    type: string
                type: object
              shareStatus:
                description: |-
                  Members also receive the other parties' phases, counts and endpoints, and pods find them in
                  /etc/fedsync/parties/parties.json.
                type: boolean
              strategy:
                description: How the Deployment replaces its pods.
                nullable: true
                properties:
                  rollingUpdate:
                    description: >-
                      Rolling update config params. Present only if DeploymentStrategyType =
                      RollingUpdate.
                    properties:
                      maxSurge:
                        description: "The maximum number of pods that can be scheduled above the desired number of pods. Value can be an absolute number (ex: 5) or a percentage of desired pods (ex: 10%). This can not be 0 if MaxUnavailable is 0. Absolute number is calculated from percentage by rounding up. Defaults to 25%. Example: when this is set to 30%, the new ReplicaSet can be scaled up immediately when the rolling update starts, such that the total number of old and new pods do not exceed 130% of desired pods. Once old pods have been killed, new ReplicaSet can be scaled up further, ensuring that total number of pods running at any time during the update is at most 130% of desired pods."
                        nullable: true
                        x-kubernetes-int-or-string: true
                      maxUnavailable:
                        description: "The maximum number of pods that can be unavailable during the update. Value can be an absolute number (ex: 5) or a percentage of desired pods (ex: 10%). Absolute number is calculated from percentage by rounding down. This can not be 0 if MaxSurge is 0. Defaults to 25%. Example: when this is set to 30%, the old ReplicaSet can be scaled down to 70% of desired pods immediately when the rolling update starts. Once new pods are ready, old ReplicaSet can be scaled down further, followed by scaling up the new ReplicaSet, ensuring that the total number of pods available at all times during the update is at least 70% of desired pods."
                        nullable: true
                        x-kubernetes-int-or-string: true
                    type: object
                  type:
                    description: >-
                      Type of deployment. Can be "Recreate" or "RollingUpdate". Default is
                      RollingUpdate.
                    type: string
                type: object
              substitute:
                description: |-
                  Replaces `${cluster.name}`, `${cluster.labels.KEY}` and `${cluster.values.KEY}` inside the strings of the
                  template, manifests, config, patches and chart values. `${cluster.labels.KEY:-default}` has a default, and
                  `$${cluster.` is literal. A missing key fails that cluster alone.
                type: boolean
              suspend:
                description: Holds back changes. Status still flows, and deleting the instance still works.
                type: boolean
              targetNamespace:
                description: |-
                  The members' namespace for the objects that name none. The default is the instance's own. Each member must allow
                  it, under otherNamespaces in its policy. A change moves the objects, and not the data in their volumes.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
              template:
                description: >-
                  A PodTemplateSpec. It becomes the workload `<name>`, or `<name>-<role>` for a
                  party with a role.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
              volumeClaimPolicy:
                description: >-
                  Whether PersistentVolumeClaims that are no longer wanted stay (Retain, the
                  default) or go (Delete).
                enum:
                - Retain
                - Delete
                type: string
              volumeClaims:
                description: Storage, mounted in every container. A claim can grow and is never replaced.
                items:
                  description: A PersistentVolumeClaim `<workload>-<name>`, and where it is mounted.
                  properties:
                    accessModes:
                      description: The access modes. The default is ReadWriteOnce.
                      items:
                        type: string
                      type: array
                    mountPath:
                      description: Where the containers find it.
                      pattern: ^/
                      type: string
                    name:
                      description: The name of the pod's volume.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    size:
                      description: How much storage to ask for.
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    storageClassName:
                      description: The StorageClass. The default is the member's.
                      nullable: true
                      type: string
                  required:
                  - mountPath
                  - name
                  - size
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              workloadKind:
                description: "What the template becomes: a Deployment (the default) or a single Pod."
                enum:
                - Deployment
                - Pod
                type: string
            required:
            - parties
            type: object
            x-kubernetes-validations:
            - message: "nothing to run: set template, manifests or chart"
              rule: >-
                has(self.template) || has(self.chart) || (has(self.manifests) &&
                size(self.manifests) > 0)
            - messageExpression: "has(self.strategy) ? 'strategy needs a template' : has(self.progressDeadlineSeconds) ? 'progressDeadlineSeconds needs a template' : has(self.autoscaling) ? 'autoscaling needs a template' : has(self.service) ? 'service needs a template' : has(self.volumeClaims) ? 'volumeClaims needs a template' : has(self.artifacts) ? 'artifacts needs a template' : has(self.replicas) ? 'replicas needs a template' : has(self.init) ? 'init needs a template' : has(self.config) ? 'config needs a template' : 'needs a template'"
              rule: >-
                has(self.template) || !(has(self.strategy) || has(self.progressDeadlineSeconds)
                || has(self.autoscaling) || has(self.service) || has(self.volumeClaims) ||
                has(self.artifacts) || has(self.replicas) || has(self.init) || has(self.config))
            - messageExpression: "has(self.strategy) ? 'strategy does not apply to workloadKind Pod' : has(self.progressDeadlineSeconds) ? 'progressDeadlineSeconds does not apply to workloadKind Pod' : has(self.autoscaling) ? 'autoscaling does not apply to workloadKind Pod' : 'does not apply to workloadKind Pod'"
              rule: "!has(self.workloadKind) || self.workloadKind != 'Pod' || !(has(self.strategy) || has(self.progressDeadlineSeconds) || has(self.autoscaling))"
            - fieldPath: .overrides
              message: >-
                an override's templatePatch and config need a template, and its values need a
                chart
              rule: "!has(self.overrides) || self.overrides.all(o, (has(self.template) || !(has(o.templatePatch) || has(o.config))) && (has(self.chart) || !has(o.values)))"
            - fieldPath: .substitute
              message: >-
                chart.ref and chart.version take no placeholder, and an artifact's url only
                ${cluster.name}, ${cluster.labels.KEY} and ${cluster.values.KEY}
              rule: "!has(self.substitute) || !self.substitute || ((!has(self.artifacts) || self.artifacts.all(a, size(a.url.findAll(r'\\$\\{cluster\\.')) == size(a.url.findAll(r'\\$\\$\\{cluster\\.|\\$\\{cluster\\.(name|(labels|values)\\.[-\\w./]+(:-[^}]*)?)\\}')))) && (!has(self.chart) || !(self.chart.ref.contains('${cluster.') || (has(self.chart.version) && self.chart.version.contains('${cluster.')))))"
            - fieldPath: .replicaMode
              message: Divided needs replicas and a template for a Deployment, and excludes autoscaling
              rule: "!(has(self.replicaMode) && self.replicaMode == 'Divided') || (has(self.replicas) && has(self.template) && !has(self.autoscaling) && !(has(self.workloadKind) && self.workloadKind == 'Pod'))"
            - fieldPath: .parties
              message: weight needs replicaMode Divided
              rule: >-
                (has(self.replicaMode) && self.replicaMode == 'Divided') || self.parties.all(p,
                !has(p.weight))
            - fieldPath: .parties
              message: tier needs replicaMode Divided
              rule: >-
                (has(self.replicaMode) && self.replicaMode == 'Divided') || self.parties.all(p,
                !has(p.tier))
            - fieldPath: .failover
              message: "nothing could move: failover needs replicaMode Divided, or a party with pick"
              rule: "!has(self.failover) || (has(self.replicaMode) && self.replicaMode == 'Divided') || self.parties.exists(p, has(p.pick))"
            - fieldPath: .replicas
              message: workloadKind Pod runs 0 or 1 replicas
              rule: "!(has(self.workloadKind) && self.workloadKind == 'Pod') || ((!has(self.replicas) || self.replicas <= 1) && self.parties.all(p, !has(p.replicas) || p.replicas <= 1))"
            - fieldPath: .parties
              message: a party's templatePatch, config and replicas need a template
              rule: >-
                has(self.template) || self.parties.all(p, !has(p.templatePatch) &&
                !has(p.config) && !has(p.replicas))
            - fieldPath: .parties
              message: a party's values need a chart
              rule: has(self.chart) || self.parties.all(p, !has(p.values))
          status:
            default:
              observedGeneration: -1
            description: >-
              The instance as a whole. The InstanceSummary of the same name has a row per
              party.
            nullable: true
            properties:
              availableParties:
                default: 0
                description: How many parties are Available.
                format: int32
                type: integer
              conditions:
                description: |-
                  Ready, Reconciling and Stalled, as kstatus reads them, and RolledBack, HooksSkipped, ReplicasIgnored,
                  TooFewClusters, FailedOver and FailoverHeld while they hold. Each stage has `Stage-<name>`, which is true while
                  the present change has completed it.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastAvailableRevision:
                description: The last revision that was Available on every reachable cluster.
                format: int64
                nullable: true
                type: integer
              leafTally:
                description: "The leaves of all regions, for people: `997/1000, 1 failing, 2 unknown`."
                type: string
              leaves:
                description: |-
                  The clusters that run it in the end. It is set if the parties are regional initiators, or if another initiator
                  has sent the instance here.
                nullable: true
                properties:
                  available:
                    default: 0
                    description: How many are Available on the present version.
                    format: int32
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                  causes:
                    description: What is wrong with the five worst, as far as their regions share that.
                    items:
                      description: What is wrong with one leaf, or with a region on the way to it.
                      properties:
                        cluster:
                          description: Its name behind those of the regions in between, as in `eu/edge-17`.
                          maxLength: 255
                          type: string
                        message:
                          description: The reason in words.
                          maxLength: 512
                          type: string
                        phase:
                          description: How it is doing.
                          enum:
                          - Pending
                          - Progressing
                          - Available
                          - PartialAvailable
                          - Unavailable
                          - Failed
                          - Unknown
                          - Terminating
                          type: string
                        reason:
                          description: Why, in one word.
                          maxLength: 64
                          nullable: true
                          type: string
                      required:
                      - cluster
                      - phase
                      type: object
                    maxItems: 5
                    type: array
                  failing:
                    default: 0
                    description: How many are Failed, Unavailable or PartialAvailable.
                    format: int32
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                  total:
                    default: 0
                    description: How many there are. A region that has given no count yet counts as one.
                    format: int32
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                  unknown:
                    default: 0
                    description: How many are silent, or lie behind a region that is.
                    format: int32
                    maximum: 2147483647.0
                    minimum: 0.0
                    type: integer
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              phase:
                description: How a party, or a whole instance, is doing.
                enum:
                - Pending
                - Progressing
                - Available
                - PartialAvailable
                - Unavailable
                - Failed
                - Unknown
                - Terminating
                nullable: true
                type: string
              replicas:
                default: 0
                description: |-
                  Available replicas, counted as spec.replicas is: the fewest on a party that follows it, or under Divided
                  the total.
                format: int32
                type: integer
              revision:
                description: The number of the spec's revision.
                format: int64
                nullable: true
                type: integer
              rolledBackRevision:
                description: >-
                  The revision that autoRollback took back. It is not tried again until what runs
                  is edited.
                format: int64
                nullable: true
                type: integer
              schedule:
                description: Where it runs, as decided for this generation.
                nullable: true
                properties:
                  alsoAwaited:
                    description: >-
                      The wait of a removal, while awaitedPromotion is that of a stage. Each takes a
                      promotion of its own.
                    nullable: true
                    properties:
                      hash:
                        default: ""
                        description: What an InstancePromotion must name. A later change has another.
                        type: string
                      message:
                        default: ""
                        description: What a promotion would let happen.
                        type: string
                      stage:
                        description: The stage that it would open. Absent if it would end a removal's wait.
                        nullable: true
                        type: string
                    type: object
                  awaitedPromotion:
                    description: What `fedsync promote` would pass.
                    nullable: true
                    properties:
                      hash:
                        default: ""
                        description: What an InstancePromotion must name. A later change has another.
                        type: string
                      message:
                        default: ""
                        description: What a promotion would let happen.
                        type: string
                      stage:
                        description: The stage that it would open. Absent if it would end a removal's wait.
                        nullable: true
                        type: string
                    type: object
                  failovers:
                    description: The parties that have stand-ins, or will get some if they stay as they are.
                    items:
                      description: One party in trouble, and the clusters that run its replicas meanwhile.
                      properties:
                        cluster:
                          default: ""
                          description: The party's cluster.
                          type: string
                        reason:
                          description: |-
                            MemberUnreachable, WorkloadFailed, Unschedulable or, for a stand-in that its member does not take, the member's
                            reason.
                          maxLength: 64
                          nullable: true
                          type: string
                        role:
                          default: ""
                          description: The party's role.
                          type: string
                        since:
                          description: When the trouble began.
                          format: date-time
                          nullable: true
                          type: string
                        standIns:
                          description: The clusters that stand in for it.
                          items:
                            description: A cluster that runs replicas in place of another.
                            properties:
                              cluster:
                                default: ""
                                description: The member.
                                type: string
                              replicas:
                                description: >-
                                  How many replicas it runs for the other, beside its own. Absent where the
                                  instance sets none.
                                format: int32
                                nullable: true
                                type: integer
                            type: object
                          type: array
                        wellSince:
                          description: Since when the party has been well again. failover.returnAfter counts from then.
                          format: date-time
                          nullable: true
                          type: string
                      type: object
                    type: array
                  groups:
                    description: The parties. Those that differ only in their cluster form one group.
                    items:
                      description: One role, decided alike on several clusters.
                      properties:
                        clusters:
                          default: []
                          description: The members, by name.
                          items:
                            type: string
                          type: array
                        droppedAt:
                          description: >-
                            When a bulk removal dropped them, or another role of their clusters.
                            bulkRemovalDelay counts from then.
                          format: date-time
                          nullable: true
                          type: string
                        entry:
                          description: The index in spec.parties of the entry that places them.
                          format: uint32
                          minimum: 0.0
                          nullable: true
                          type: integer
                        grownFrom:
                          description: >-
                            The replicas that they had before a change that moves more to them. Others keep
                            theirs until these are Available.
                          format: int32
                          nullable: true
                          type: integer
                        heldBy:
                          description: Why they keep this revision and count, though the spec asks for a change.
                          maxLength: 64
                          nullable: true
                          type: string
                        reason:
                          description: "Why they are parties: Named, Selected, Picked, StandingIn or, for those that no entry places any more, Dropped."
                          maxLength: 64
                          nullable: true
                          type: string
                        replicas:
                          description: The replicas of each. Absent where the instance sets none.
                          format: int32
                          nullable: true
                          type: integer
                        revision:
                          description: The revision that they are given. Absent while they are given nothing.
                          format: int64
                          nullable: true
                          type: integer
                        role:
                          default: ""
                          description: The role that they play.
                          type: string
                        share:
                          description: Their own share of a divided total, where it is not what they run.
                          format: int32
                          nullable: true
                          type: integer
                        stage:
                          description: >-
                            Their stage. While a change is on its way through the stages, it can differ
                            from what their labels say.
                          nullable: true
                          type: string
                      type: object
                    type: array
                  omittedParties:
                    description: >-
                      How many parties are left out, to keep this under 320 KiB. 5,000 parties fit,
                      in up to 300 groups.
                    format: int32
                    type: integer
                  partyInputs:
                    additionalProperties:
                      type: string
                    description: |-
                      With stages: for each party that has labels, values, patches or a restart of its own, a hash of those that have
                      been passed into its stage.
                    type: object
                  stages:
                    description: What has been passed into each stage, in their order.
                    items:
                      description: What has been passed into one stage.
                      properties:
                        availableSince:
                          description: >-
                            Since when all of its reachable clusters have been Available. The soak counts
                            from then.
                          format: date-time
                          nullable: true
                          type: string
                        complete:
                          description: Whether the last change that was passed into it has soaked.
                          type: boolean
                        earlierVersions:
                          description: >-
                            The versions that were passed into it before, the newest first. A rollback to
                            one of them waits for no stage.
                          items:
                            type: string
                          type: array
                        lastCompleted:
                          description: "Until that one has completed the stage: the last version that did."
                          nullable: true
                          properties:
                            completed:
                              description: Whether it has ever completed the stage.
                              type: boolean
                            objects:
                              description: >-
                                A hash of the ConfigMaps and Secrets that the revision read then, if it reads
                                any.
                              nullable: true
                              type: string
                            revision:
                              default: 0
                              description: The number of the revision.
                              format: int64
                              type: integer
                            time:
                              description: When it was passed.
                              format: date-time
                              nullable: true
                              type: string
                            version:
                              description: |-
                                A hash of the revision and of the other inputs that all clusters share. Absent where only the revision is known,
                                from what ran before the stage had a record.
                              nullable: true
                              type: string
                            wasEmpty:
                              description: Whether the stage had no cluster then.
                              type: boolean
                          type: object
                        name:
                          default: ""
                          description: Its name.
                          type: string
                        passed:
                          description: The version that its clusters may have.
                          nullable: true
                          properties:
                            completed:
                              description: Whether it has ever completed the stage.
                              type: boolean
                            objects:
                              description: >-
                                A hash of the ConfigMaps and Secrets that the revision read then, if it reads
                                any.
                              nullable: true
                              type: string
                            revision:
                              default: 0
                              description: The number of the revision.
                              format: int64
                              type: integer
                            time:
                              description: When it was passed.
                              format: date-time
                              nullable: true
                              type: string
                            version:
                              description: |-
                                A hash of the revision and of the other inputs that all clusters share. Absent where only the revision is known,
                                from what ran before the stage had a record.
                              nullable: true
                              type: string
                            wasEmpty:
                              description: Whether the stage had no cluster then.
                              type: boolean
                          type: object
                        selector:
                          default: ""
                          description: >-
                            A hash of its selector, which tells an edit of the stages from a change of
                            labels.
                          type: string
                      type: object
                    type: array
                type: object
              selector:
                description: >-
                  The selector of the scale subresource, which an autoscaler needs even for an
                  external metric.
                nullable: true
                type: string
              stages:
                description: How far the present change has got in each of rollout.stages, in their order.
                items:
                  description: How far the present change has got in one stage.
                  properties:
                    available:
                      default: 0
                      description: How many of those are Available with it.
                      format: int32
                      type: integer
                    clusters:
                      default: 0
                      description: How many clusters it has.
                      format: int32
                      type: integer
                    message:
                      description: What it waits for, in words.
                      type: string
                    name:
                      default: ""
                      description: Its name. The clusters that no stage selects form a last one, `rest`.
                      type: string
                    revision:
                      description: The revision that was last passed into it.
                      format: int64
                      nullable: true
                      type: integer
                    soakUntil:
                      description: "While it is Soaking: when that ends."
                      format: date-time
                      nullable: true
                      type: string
                    state:
                      default: Waiting
                      description: Waiting, AwaitingPromotion, RollingOut, Soaking, Halted, Unproven or Complete.
                      maxLength: 64
                      type: string
                    unreachable:
                      default: 0
                      description: How many of its clusters send no heartbeat.
                      format: int32
                      type: integer
                    updated:
                      default: 0
                      description: How many of them have been sent the present change.
                      format: int32
                      type: integer
                  type: object
                type: array
              totalParties:
                default: 0
                description: How many parties there are.
                format: int32
                type: integer
              upstream:
                description: "If another initiator has sent the instance here: what else that one must know."
                nullable: true
                properties:
                  hasVolumeClaims:
                    description: >-
                      A leaf has volume claims, so the region is failed over or drained only under
                      failover.withVolumeClaims.
                    type: boolean
                  observedInputs:
                    description: >-
                      The ConfigMaps and Secrets that this status rests on. A change of one makes no
                      new generation.
                    items:
                      description: A ConfigMap or Secret that an instance propagates or reads.
                      properties:
                        kind:
                          description: ConfigMap or Secret.
                          enum:
                          - ConfigMap
                          - Secret
                          type: string
                        name:
                          description: Its name.
                          type: string
                        version:
                          description: >-
                            Tells which delivery of it was read. It is absent if the object is missing, or
                            is not labelled for sharing.
                          nullable: true
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    type: array
                type: object
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        title: InstanceDeployment
        type: object
        x-kubernetes-validations:
        - message: spec.dependsOn names the instance itself
          rule: "!has(self.spec.dependsOn) || self.spec.dependsOn.all(d, has(d.__namespace__) || d.name != self.metadata.name)"
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
