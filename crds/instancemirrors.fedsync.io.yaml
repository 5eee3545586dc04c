apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  name: instancemirrors.fedsync.io
spec:
  group: fedsync.io
  names:
    categories:
    - fedsync
    kind: InstanceMirror
    plural: instancemirrors
    shortNames:
    - imir
    singular: instancemirror
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .spec.revision
      name: Revision
      type: integer
    - jsonPath: .spec.removal
      name: Removal
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.digest
      name: Digest
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "One cluster's share of an instance: in an outbox on the initiator, and in an inbox on the member."
        properties:
          spec:
            description: The objects that one cluster should run.
            properties:
              adopt:
                description: The instance's adopt.
                type: boolean
              capabilities:
                description: What the member must be able to do. One that lacks any of these changes nothing.
                items:
                  maxLength: 64
                  type: string
                maxItems: 64
                type: array
              chart:
                description: A chart that the member renders. It needs the capability Charts.
                nullable: true
                properties:
                  archive:
                    description: The chart's archive.
                    items:
                      description: What one piece must unpack to.
                      properties:
                        bytes:
                          description: How many those are.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        hash:
                          description: The first 32 hexadecimal digits of the SHA-256 of its bytes.
                          maxLength: 64
                          type: string
                      required:
                      - bytes
                      - hash
                      type: object
                    type: array
                  configReload:
                    description: The instance's configReload.
                    enum:
                    - Restart
                    - Live
                    type: string
                  followsInitiator:
                    description: >-
                      The initiator rendered this chart for the member before, so the member's first
                      rendering is an upgrade.
                    type: boolean
                  historyLimit:
                    default: 0
                    description: How many earlier renderings the member keeps for rollbacks.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  patches:
                    description: The parties' patches, for the chart's objects.
                    items:
                      description: A party's patch that the member applies.
                      properties:
                        hasMatched:
                          description: >-
                            It has matched one of the mirror's own objects, so it need not match one of the
                            chart's.
                          type: boolean
                        operations:
                          description: JSON Patch operations, each as JSON text.
                          items:
                            type: string
                          type: array
                        origin:
                          description: Where the instance has it, for messages.
                          type: string
                        target:
                          description: The objects to change.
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
                      - operations
                      - origin
                      - target
                      type: object
                    type: array
                  releaseName:
                    description: What the chart sees as .Release.Name.
                    type: string
                  restartedAt:
                    description: When a restart was last asked for.
                    nullable: true
                    type: string
                  secretValues:
                    description: The companion Secret whose key values.json holds further values, below those.
                    nullable: true
                    type: string
                  title:
                    default: ""
                    description: The chart's name and version, for people.
                    type: string
                  values:
                    description: Values, as JSON text.
                    type: string
                required:
                - archive
                - releaseName
                - values
                type: object
              dependsOn:
                description: "In a tombstone only: the instance's dependsOn. The initiator removes those from the cluster only after this one."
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
              digest:
                description: |-
                  A hash of all that decides what the member does: every field but serial, revision, instanceUid, stage, stranded,
                  peers, propagatedAt, pieceNames and inventory.
                maxLength: 64
                type: string
              health:
                description: The instance's health.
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
                description: The instance's ignore.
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
                description: What to post to the pods of the template.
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
                  secret:
                    description: The companion Secret, beside this mirror, whose key `token` is posted too.
                    nullable: true
                    type: string
                required:
                - port
                type: object
              instanceUid:
                description: >-
                  The UID of the instance whose revision that is. One that is created again
                  counts its revisions from one.
                maxLength: 64
                nullable: true
                type: string
              inventory:
                description: "In an inbox only: every object that the member may have created for this instance."
                nullable: true
                properties:
                  ahead:
                    description: How many of those came for a later version than this one.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  covers_template_claims:
                    description: |-
                      Whether volumeClaimPolicy Delete also means the claims of StatefulSets. It does not for an instance that had that
                      policy under the first release.
                    nullable: true
                    type: boolean
                  delete_hooks:
                    description: The chart's delete hooks, as the member will apply them.
                    items:
                      description: A manifest, and how to treat it.
                      properties:
                        hook:
                          description: Makes it a hook of a chart.
                          nullable: true
                          properties:
                            events:
                              description: >-
                                The moments of an install or upgrade at which it runs. Its annotation
                                helm.sh/hook names any others.
                              items:
                                description: A moment in the life of a chart on one cluster.
                                enum:
                                - PreInstall
                                - PostInstall
                                - PreUpgrade
                                - PostUpgrade
                                type: string
                              type: array
                            release:
                              description: Identifies the rendering of the chart. Hooks run once for each.
                              type: string
                            weight:
                              default: 0
                              description: Lower weights run first.
                              format: int32
                              type: integer
                          required:
                          - events
                          - release
                          type: object
                        manifest:
                          description: |-
                            The object, as JSON text or, in a mirror that is too large for that, as it is. It names a namespace only if that
                            is not the instance's.
                          x-kubernetes-preserve-unknown-fields: true
                        purpose:
                          description: What sets an object apart from a user's own manifest.
                          enum:
                          - Workload
                          - Parties
                          - Propagated
                          nullable: true
                          type: string
                        role:
                          description: >-
                            The role that it belongs to. Without one, it counts for every role on the
                            cluster.
                          nullable: true
                          type: string
                        secret:
                          description: "For a Secret: the companion Secret, beside this mirror, that holds its data."
                          nullable: true
                          type: string
                      required:
                      - manifest
                      type: object
                    type: array
                  home:
                    description: "While `namespace` is a targetNamespace: the member's namespace that goes with the source."
                    nullable: true
                    type: string
                  hook_run:
                    description: How far the chart's hooks have come.
                    nullable: true
                    properties:
                      action:
                        description: Which hooks run.
                        enum:
                        - Install
                        - Upgrade
                        - Rollback
                        - Delete
                        type: string
                      deadline:
                        description: "For a deletion: when it goes on without the hooks of this stage."
                        format: date-time
                        nullable: true
                        type: string
                      id:
                        description: >-
                          Tells the objects of this run from those that an earlier run made of the same
                          manifests.
                        type: string
                      stage:
                        description: What is under way.
                        enum:
                        - Pre
                        - Objects
                        - Post
                        - Done
                        type: string
                    required:
                    - action
                    - stage
                    type: object
                  initialized:
                    description: >-
                      One hash for each pod whose present containers have taken the present init
                      request.
                    items:
                      type: string
                    type: array
                  namespace:
                    description: The member's namespace that holds those of them that name none.
                    type: string
                  objects:
                    description: Each object is listed before it is created, and until it is gone.
                    items:
                      description: One object in an inventory.
                      properties:
                        apiVersion:
                          description: Its group and version.
                          type: string
                        applied:
                          description: "For Jobs, hooks and shared objects: the hash of the manifest that this instance last applied."
                          nullable: true
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        namespace:
                          description: Its namespace, if that is not the instance's.
                          nullable: true
                          type: string
                        outcome:
                          description: How a Job ended.
                          enum:
                          - Complete
                          - Failed
                          nullable: true
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                    type: array
                  past_releases:
                    description: >-
                      Hashes of the renderings that got past their hooks, the latest last. A return
                      to one is a rollback.
                    items:
                      type: string
                    type: array
                  release:
                    description: The rendering of the chart whose hooks ran last.
                    nullable: true
                    properties:
                      id:
                        description: The hooks' release.
                        type: string
                      installed:
                        description: The install has got past all of its hooks, or this is an upgrade.
                        type: boolean
                      upgrade:
                        description: It follows an earlier one, so upgrade hooks run and install hooks do not.
                        type: boolean
                    required:
                    - id
                    type: object
                  unfinished:
                    description: "Under the policy's windows: a later version that the member has begun to apply."
                    nullable: true
                    properties:
                      halted:
                        description: >-
                          It was refused or withdrawn after the window had closed, so the rest of it
                          waits for the next.
                        type: boolean
                      version:
                        description: A hash of the version, without its counts of replicas.
                        type: string
                    required:
                    - version
                    type: object
                  unproven:
                    description: >-
                      How many of the last objects no version that was available has had. A version
                      that drops one does not wait.
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - namespace
                type: object
              objects:
                description: What to apply. A tombstone keeps only the objects' names.
                items:
                  description: A manifest, and how to treat it.
                  properties:
                    hook:
                      description: Makes it a hook of a chart.
                      nullable: true
                      properties:
                        events:
                          description: >-
                            The moments of an install or upgrade at which it runs. Its annotation
                            helm.sh/hook names any others.
                          items:
                            description: A moment in the life of a chart on one cluster.
                            enum:
                            - PreInstall
                            - PostInstall
                            - PreUpgrade
                            - PostUpgrade
                            type: string
                          type: array
                        release:
                          description: Identifies the rendering of the chart. Hooks run once for each.
                          type: string
                        weight:
                          default: 0
                          description: Lower weights run first.
                          format: int32
                          type: integer
                      required:
                      - events
                      - release
                      type: object
                    manifest:
                      description: |-
                        The object, as JSON text or, in a mirror that is too large for that, as it is. It names a namespace only if that
                        is not the instance's.
                      x-kubernetes-preserve-unknown-fields: true
                    purpose:
                      description: What sets an object apart from a user's own manifest.
                      enum:
                      - Workload
                      - Parties
                      - Propagated
                      nullable: true
                      type: string
                    role:
                      description: >-
                        The role that it belongs to. Without one, it counts for every role on the
                        cluster.
                      nullable: true
                      type: string
                    secret:
                      description: "For a Secret: the companion Secret, beside this mirror, that holds its data."
                      nullable: true
                      type: string
                  required:
                  - manifest
                  type: object
                type: array
              packed:
                description: "In a large share: the pieces that hold its objects, but for those with a purpose or a companion Secret."
                items:
                  description: What one piece must unpack to.
                  properties:
                    bytes:
                      description: How many those are.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    hash:
                      description: The first 32 hexadecimal digits of the SHA-256 of its bytes.
                      maxLength: 64
                      type: string
                  required:
                  - bytes
                  - hash
                  type: object
                type: array
              peers:
                description: The instance's parties, under shareStatus.
                items:
                  description: A party, as the others see it.
                  properties:
                    availableReplicas:
                      default: 0
                      description: The replicas that are available.
                      format: int32
                      type: integer
                    cluster:
                      description: Its cluster.
                      type: string
                    endpoints:
                      description: How to reach it.
                      items:
                        description: One way to reach a party.
                        properties:
                          address:
                            description: "An IP address or a host name. A NodePort has none: it is open on every node."
                            maxLength: 253
                            type: string
                          kind:
                            description: >-
                              ClusterIP, Headless, NodePort, LoadBalancer, ExternalIP, ExternalName or
                              Ingress.
                            maxLength: 32
                            type: string
                          name:
                            description: The name of the Service or Ingress.
                            maxLength: 253
                            type: string
                          port:
                            description: The port.
                            format: int32
                            maximum: 65535.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                        required:
                        - kind
                        - name
                        type: object
                      type: array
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
                    replicas:
                      default: 0
                      description: The replicas that it wants.
                      format: int32
                      type: integer
                    role:
                      description: Its role.
                      type: string
                  required:
                  - cluster
                  - phase
                  - role
                  type: object
                type: array
              pieceNames:
                description: >-
                  The ContentPieces, in the instance's namespace on the initiator, that hold the
                  pieces which this refers to.
                items:
                  type: string
                type: array
              propagatedAt:
                description: >-
                  When the propagated objects were read. Where instances share one, the latest
                  content wins.
                format: date-time
                nullable: true
                type: string
              protocol:
                description: "The version of this format: 1 or 2. A member that does not know it changes nothing."
                format: int32
                type: integer
              removal:
                description: What removal does to the objects on a member.
                enum:
                - Delete
                - Orphan
                nullable: true
                type: string
              replaceImmutable:
                description: The instance's replaceImmutable.
                type: boolean
              revision:
                default: 0
                description: The instance's revision, for people.
                format: int64
                type: integer
              roles:
                description: The roles that this cluster plays.
                items:
                  type: string
                maxItems: 16
                type: array
              serial:
                default: 0
                description: >-
                  Grows with each change of the digest, so that a report on A is not taken for
                  one on A after B.
                format: int64
                type: integer
              source:
                description: The instance that this is a share of.
                properties:
                  initiator:
                    description: The initiator's own name.
                    type: string
                  name:
                    description: The instance's name.
                    type: string
                  namespace:
                    description: The instance's namespace.
                    type: string
                required:
                - initiator
                - name
                - namespace
                type: object
              stage:
                description: The stage that the cluster was in when it got that revision.
                maxLength: 40
                nullable: true
                type: string
              stranded:
                description: The instance is missing, though nobody was seen to delete it. What runs is kept.
                type: boolean
              targetNamespace:
                description: >-
                  The member's namespace for the objects that name none, if that is not the one
                  that goes with the source.
                maxLength: 63
                nullable: true
                type: string
              volumeClaimPolicy:
                description: The instance's volumeClaimPolicy.
                enum:
                - Retain
                - Delete
                type: string
            required:
            - digest
            - protocol
            - source
            type: object
            x-kubernetes-map-type: atomic
          status:
            description: The member's report.
            nullable: true
            properties:
              awaitsRemoval:
                description: >-
                  The member keeps objects that this version drops, until the version is
                  available or is promoted.
                type: boolean
              digest:
                default: ""
                description: The spec.digest that this report is about.
                maxLength: 64
                type: string
              hasVolumeClaims:
                description: What runs has volume claims, so it moves only under failover.withVolumeClaims.
                type: boolean
              message:
                description: The reason in words.
                maxLength: 1024
                type: string
              parties:
                description: One report per role.
                items:
                  description: The state of one role on one cluster.
                  properties:
                    activePod:
                      description: A ready pod of the template that is not terminating.
                      nullable: true
                      properties:
                        ip:
                          default: ""
                          description: Its address in the member's pod network.
                          maxLength: 64
                          type: string
                        name:
                          description: Its name.
                          maxLength: 253
                          type: string
                      required:
                      - name
                      type: object
                    availableReplicas:
                      default: 0
                      description: The replicas that are available.
                      format: int32
                      maximum: 2147483647.0
                      minimum: 0.0
                      type: integer
                    causes:
                      description: What keeps it from being available, as far as the member's policy shares that.
                      items:
                        description: One thing that is wrong on the member.
                        properties:
                          log:
                            description: The last lines of a crashed container, if the member shares Logs.
                            maxLength: 1024
                            type: string
                          message:
                            description: What is wrong, in words.
                            maxLength: 1024
                            type: string
                          object:
                            description: The object, as `Kind/name`.
                            maxLength: 320
                            type: string
                          reason:
                            description: What is wrong, in one word.
                            maxLength: 64
                            type: string
                        required:
                        - object
                        - reason
                        type: object
                      maxItems: 5
                      type: array
                    chart:
                      description: The name and version of the chart that the member last applied.
                      maxLength: 128
                      nullable: true
                      type: string
                    endpoints:
                      description: What the member assigned to the party's Services and Ingresses.
                      items:
                        description: One way to reach a party.
                        properties:
                          address:
                            description: "An IP address or a host name. A NodePort has none: it is open on every node."
                            maxLength: 253
                            type: string
                          kind:
                            description: >-
                              ClusterIP, Headless, NodePort, LoadBalancer, ExternalIP, ExternalName or
                              Ingress.
                            maxLength: 32
                            type: string
                          name:
                            description: The name of the Service or Ingress.
                            maxLength: 253
                            type: string
                          port:
                            description: The port.
                            format: int32
                            maximum: 65535.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                        required:
                        - kind
                        - name
                        type: object
                      maxItems: 16
                      type: array
                    images:
                      description: >-
                        The images of what the member last applied, the template's first. Those of a
                        version that waits are not here.
                      items:
                        maxLength: 255
                        type: string
                      maxItems: 8
                      type: array
                    leaves:
                      description: "If the member is a regional initiator: the clusters to which it sends the instances among the manifests."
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
                    message:
                      description: The reason in words.
                      maxLength: 1024
                      type: string
                    omittedImages:
                      description: How many more images there are.
                      format: int32
                      maximum: 2147483647.0
                      minimum: 0.0
                      type: integer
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
                    replicas:
                      default: 0
                      description: The replicas that the workload wants on the member.
                      format: int32
                      maximum: 2147483647.0
                      minimum: 0.0
                      type: integer
                    role:
                      description: The role; `main` for a party with none.
                      maxLength: 63
                      type: string
                    runningPhase:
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
                    unplacedReplicas:
                      description: The replicas that no node fits, or that a quota refuses.
                      format: int32
                      maximum: 2147483647.0
                      minimum: 0.0
                      type: integer
                    updatedReplicas:
                      default: 0
                      description: The replicas that run the workload's current template.
                      format: int32
                      maximum: 2147483647.0
                      minimum: 0.0
                      type: integer
                  required:
                  - phase
                  - role
                  type: object
                maxItems: 16
                type: array
              phase:
                default: Pending
                description: The phase of the worst party.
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
                description: >-
                  Why. Removed confirms a tombstone. In an inbox, Stranded flags workloads that
                  have lost their source.
                maxLength: 64
                nullable: true
                type: string
              revision:
                description: >-
                  The revision that the member last applied. It is an earlier one while this
                  version is refused or waits.
                format: int64
                minimum: 0.0
                nullable: true
                type: integer
              rolledOut:
                description: >-
                  The roles that have been available on this version, and whose phase no longer
                  shows it.
                items:
                  maxLength: 63
                  type: string
                maxItems: 16
                type: array
              serial:
                default: 0
                description: The spec.serial that this report is about.
                format: int64
                type: integer
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        title: InstanceMirror
        type: object
    served: true
    storage: true
    subresources:
      status: {}
