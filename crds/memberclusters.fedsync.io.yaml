apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    kustomize.toolkit.fluxcd.io/substitute: disabled
  name: memberclusters.fedsync.io
spec:
  group: fedsync.io
  names:
    categories:
    - fedsync
    kind: MemberCluster
    plural: memberclusters
    shortNames:
    - mcl
    singular: membercluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.kubernetesVersion
      name: Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .spec.scheduling
      name: Scheduling
      type: string
    - jsonPath: .status.fedsyncVersion
      name: Fedsync
      priority: 1
      type: string
    - jsonPath: .metadata.labels
      name: Labels
      priority: 1
      type: string
    - jsonPath: .status.heartbeat.periodSeconds
      name: Period
      priority: 1
      type: integer
    - jsonPath: .status.heartbeat.timeoutSeconds
      name: Timeout
      priority: 1
      type: integer
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A cluster that instances can be placed on. Created by `fedsync invite`.
        properties:
          spec:
            description: Who may use this member. Its labels are what parties' selectors match.
            properties:
              scheduling:
                description: |-
                  Open (the default) takes anything. Cordoned keeps what it has and gains nothing. Draining also gives up its
                  picks and divided replicas, where another cluster can take them; a party that names it stays.
                enum:
                - Open
                - Cordoned
                - Draining
                type: string
              sourceNamespaces:
                description: |-
                  Globs of the namespaces whose instances may use this member. Unset, all may. Narrowing it holds back
                  changes and deletes nothing.
                items:
                  type: string
                nullable: true
                type: array
              values:
                additionalProperties:
                  maxLength: 65536
                  type: string
                description: |-
                  Text by key, for `${cluster.values.KEY}` in the instances that substitute. It is sent to this member alone. It is
                  no place for secrets: whoever may place an instance here can read it.
                maxProperties: 256
                type: object
                x-kubernetes-validations:
                - message: a key has at most 253 letters, digits and the characters - _ . /
                  rule: self.all(key, key.matches(r'^[-\w./]{1,253}$'))
            type: object
          status:
            description: What the initiator knows of the member.
            nullable: true
            properties:
              capabilities:
                description: What the member can do beyond protocol 1.
                items:
                  maxLength: 64
                  type: string
                type: array
              charts:
                description: >-
                  Whose charts the member renders, and the APIs that a chart rendered here is
                  told of.
                nullable: true
                properties:
                  apiVersions:
                    description: >-
                      The kinds that it serves, as `apps/v1=DaemonSet,Deployment`, with spaces
                      between the group versions.
                    type: string
                  renderCharts:
                    default: []
                    description: >-
                      The source namespaces whose charts the member renders, or does not. The first
                      entry that matches counts.
                    items:
                      description: A member's word on the charts of some namespaces.
                      properties:
                        allowed:
                          default: false
                          description: The member renders their charts.
                          type: boolean
                        namespaces:
                          default: []
                          description: Globs of source namespaces.
                          items:
                            type: string
                          type: array
                      type: object
                    type: array
                type: object
              clusterUid:
                description: >-
                  The UID of the member's kube-system namespace. No other cluster can join under
                  this name.
                nullable: true
                type: string
              conditions:
                description: Ready is True while heartbeats arrive, and from one cluster only.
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
              fedsyncVersion:
                description: The version of the member's fedsync. The first release reports none.
                nullable: true
                type: string
              heartbeat:
                description: How often the member sends a heartbeat, and how long it may be silent.
                nullable: true
                properties:
                  offeredPeriodSeconds:
                    description: >-
                      The period that the initiator of a large fleet has asked for. A shorter one
                      shows once the member has accepted it.
                    format: int64
                    nullable: true
                    type: integer
                  periodSeconds:
                    description: >-
                      The longer of the member's own period and the offered one. The first release
                      reports none.
                    format: int64
                    nullable: true
                    type: integer
                  timeoutSeconds:
                    description: After this long without a heartbeat the member is unreachable.
                    format: int64
                    type: integer
                required:
                - timeoutSeconds
                type: object
              kubernetesVersion:
                description: The member's Kubernetes version.
                nullable: true
                type: string
              lastContact:
                description: "While the member is unreachable: its last heartbeat, by the initiator's clock."
                format: date-time
                nullable: true
                type: string
              staleReports:
                description: The reports that the member says it cannot write. Their parties are Unknown.
                nullable: true
                properties:
                  message:
                    description: Why one of them could not be written.
                    type: string
                  mirrors:
                    description: The names of their mirrors or, if there are more than 64, only `*`.
                    items:
                      type: string
                    maxItems: 64
                    type: array
                required:
                - message
                - mirrors
                type: object
            type: object
        required:
        - spec
        title: MemberCluster
        type: object
        x-kubernetes-validations:
        - message: the name must be a DNS label of at most 50 characters
          rule: self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,48}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
