apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  name: instancesummaries.fedsync.io
spec:
  group: fedsync.io
  names:
    categories:
    - fedsync
    kind: InstanceSummary
    plural: instancesummaries
    shortNames:
    - isum
    singular: instancesummary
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
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .status.reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .status.revision
      name: Revision
      priority: 1
      type: integer
    - jsonPath: .status.versions
      name: Versions
      priority: 1
      type: string
    - jsonPath: .status.stages[?(@.state!="Complete")].name
      name: Stage
      priority: 1
      type: string
    - jsonPath: .status.leafTally
      name: Leaves
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          How every party of the InstanceDeployment of the same name is doing. Written by
          fedsync.
        properties:
          status:
            description: How the parties are doing.
            nullable: true
            properties:
              availableParties:
                default: 0
                description: How many parties are Available.
                format: int32
                type: integer
              leafTally:
                description: "The leaves of all regions, for people: `997/1000, 1 failing, 2 unknown`."
                type: string
              leaves:
                description: "If the parties are regional initiators: the sum of their leaves."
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
                description: What is wrong, or awaited, in one line.
                type: string
              observedGeneration:
                default: 0
                description: The generation of the InstanceDeployment that this describes.
                format: int64
                type: integer
              omittedByPhase:
                description: How many of those are in each phase.
                items:
                  description: A number of parties that are in one phase.
                  properties:
                    parties:
                      description: How many they are.
                      format: int32
                      type: integer
                    phase:
                      description: Their phase.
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
                  required:
                  - parties
                  - phase
                  type: object
                type: array
              omittedParties:
                description: How many of the best parties have no row, to keep the summary under 256 KiB.
                format: int32
                type: integer
              parties:
                description: "One row per party: the worst first, and otherwise in party order."
                items:
                  description: One role on one cluster.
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
                    cluster:
                      description: The member.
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
                    revision:
                      description: The revision that the member last applied.
                      format: int64
                      nullable: true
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
                    stage:
                      description: Its cluster's stage, if the instance has rollout.stages.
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
                  - cluster
                  - phase
                  - role
                  type: object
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
                description: What is wrong, or awaited, in one word. It is absent when all is well.
                maxLength: 64
                nullable: true
                type: string
              revision:
                description: "The revision that the parties should run: the spec's or, after an automatic rollback, the earlier one."
                format: int64
                nullable: true
                type: integer
              stages:
                description: >-
                  How far the present change has got in each of the instance's rollout.stages, in
                  their order.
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
                description: How many parties there are. Those being removed do not count.
                format: int32
                type: integer
              versions:
                description: "The charts or images that the parties run, for people: `web:2`, or with counts `web:1 (998), web:2 (2)`."
                type: string
            type: object
            x-kubernetes-map-type: atomic
        title: InstanceSummary
        type: object
    served: true
    storage: true
