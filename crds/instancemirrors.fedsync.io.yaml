apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
              digest:
                description: |-
                  A hash of all that decides what the member does: source, roles, objects, init, removal and the three
                  policies.
                maxLength: 64
                type: string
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
              inventory:
                description: "In an inbox only: every object that the member may have created for this instance."
                nullable: true
                properties:
                  initialized:
                    description: >-
                      One hash for each pod whose present containers have taken the present init
                      request.
                    items:
                      type: string
                    type: array
                  namespace:
                    description: The member's namespace that holds them.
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
                          description: The moments at which it runs.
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
                      description: "The object, with no namespace: as JSON text or, in a mirror that is too large for that, as it is."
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
              protocol:
                description: The version of this format. A member that does not know it changes nothing.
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
              stranded:
                description: The instance is missing, though nobody was seen to delete it. What runs is kept.
                type: boolean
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
              digest:
                default: ""
                description: The spec.digest that this report is about.
                maxLength: 64
                type: string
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
                    message:
                      description: The reason in words.
                      maxLength: 1024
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
