# Gives members a bounded part of the API server, so that they cannot crowd out its other clients. It is optional, and
# docs/install.md explains it. Heartbeats have a level of their own, where no report can hold them up.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: fedsync-heartbeats
  labels:
    app.kubernetes.io/name: fedsync
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 10
    lendablePercent: 50
    borrowingLimitPercent: 100
    limitResponse:
      type: Queue
      queuing:
        queues: 64
        handSize: 4
        queueLengthLimit: 50
---
# Without a limit on borrowing, members would take all that other levels are not using at the moment.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: fedsync-members
  labels:
    app.kubernetes.io/name: fedsync
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 75
    borrowingLimitPercent: 100
    limitResponse:
      type: Queue
      queuing:
        queues: 128
        handSize: 4
        queueLengthLimit: 50
---
# The controller writes the rules of both schemas, which name each member's namespace. They come before Kubernetes' own
# schema for all ServiceAccounts, at 9000.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: fedsync-heartbeats
  labels:
    app.kubernetes.io/name: fedsync
spec:
  matchingPrecedence: 8000
  priorityLevelConfiguration:
    name: fedsync-heartbeats
  distinguisherMethod:
    type: ByUser
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: fedsync-members
  labels:
    app.kubernetes.io/name: fedsync
spec:
  matchingPrecedence: 8010
  priorityLevelConfiguration:
    name: fedsync-members
  distinguisherMethod:
    type: ByUser
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fedsync-flow-control
  labels:
    app.kubernetes.io/name: fedsync
rules:
- apiGroups: [flowcontrol.apiserver.k8s.io]
  resources: [flowschemas]
  resourceNames: [fedsync-heartbeats, fedsync-members]
  verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fedsync-flow-control
  labels:
    app.kubernetes.io/name: fedsync
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fedsync-flow-control
subjects:
- kind: ServiceAccount
  name: fedsync
  namespace: fedsync-system
