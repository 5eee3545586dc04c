# What an initiator may create in a namespace, unless the member's policy names another role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fedsync-workloads
  labels:
    app.kubernetes.io/name: fedsync
rules:
- apiGroups: [""]
  resources: [pods, services, configmaps, secrets, persistentvolumeclaims, serviceaccounts]
  verbs: [get, create, update, patch, delete]
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets, replicasets]
  verbs: [get, create, update, patch, delete]
- apiGroups: [batch]
  resources: [jobs, cronjobs]
  verbs: [get, create, update, patch, delete]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [get, create, update, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [ingresses, networkpolicies]
  verbs: [get, create, update, patch, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, create, update, patch, delete]
---
# For a policy that makes its cluster a regional initiator. It lets the initiator above place work on this cluster's
# members, and run nothing here.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fedsync-region
  labels:
    app.kubernetes.io/name: fedsync
rules:
- apiGroups: [fedsync.io]
  resources: [instancedeployments]
  verbs: [get, create, update, patch, delete]
- apiGroups: [""]
  resources: [configmaps, secrets]
  verbs: [get, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fedsync-viewer
  labels:
    app.kubernetes.io/name: fedsync
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [fedsync.io]
  resources: ["*"]
  verbs: [get, list, watch]
---
# Mirrors, summaries and the two cluster kinds are never an editor's to write.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fedsync-editor
  labels:
    app.kubernetes.io/name: fedsync
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [fedsync.io]
  resources: ["*"]
  verbs: [get, list, watch]
- apiGroups: [fedsync.io]
  resources: [instancedeployments, instancepools, instanceclaims]
  verbs: [create, update, patch, delete, deletecollection]
- apiGroups: [fedsync.io]
  resources: [instancedeployments/scale, instancepools/scale]
  verbs: [update, patch]
---
# For `fedsync promote`. It is no part of `edit`, so that one person can change and another say go.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fedsync-promoter
  labels:
    app.kubernetes.io/name: fedsync
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [fedsync.io]
  resources: [instancedeployments, instancesummaries, instancepromotions]
  verbs: [get, list, watch]
- apiGroups: [fedsync.io]
  resources: [instancepromotions]
  verbs: [create, update, patch, delete]
---
# For people who may see how an instance is doing, but not what it is.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fedsync-summary-viewer
  labels:
    app.kubernetes.io/name: fedsync
rules:
- apiGroups: [fedsync.io]
  resources: [instancesummaries]
  verbs: [get, list, watch]
---
# The controller binds it to a member whose mirrors refer to pieces. With no `list`, that gets only those that they name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fedsync-piece-reader
  labels:
    app.kubernetes.io/name: fedsync
rules:
- apiGroups: [fedsync.io]
  resources: [contentpieces]
  verbs: [get]
---
# For `fedsync logs`, `get` and `events` through a link. It is no part of `view`, since a log can hold secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fedsync-inspector
  labels:
    app.kubernetes.io/name: fedsync
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
- apiGroups: [fedsync.io]
  resources: [instancesummaries]
  verbs: [get, list, watch]
- apiGroups: [fedsync.io]
  resources: [instanceinspections]
  verbs: [get, list, watch, create, patch, delete]
# These hold the answers, each encrypted for its asker.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
  resourceNames:
  - fedsync-inspection-0
  - fedsync-inspection-1
  - fedsync-inspection-2
  - fedsync-inspection-3
  - fedsync-inspection-4
  - fedsync-inspection-5
  - fedsync-inspection-6
  - fedsync-inspection-7
---
# The controller binds it in a member's outbox when that member is first asked. With no `create`, the member can write
# only the slots that the controller has made.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fedsync-answer-writer
  labels:
    app.kubernetes.io/name: fedsync
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [patch]
  resourceNames:
  - fedsync-answer-slot-0
  - fedsync-answer-slot-1
  - fedsync-answer-slot-2
  - fedsync-answer-slot-3
  - fedsync-answer-slot-4
  - fedsync-answer-slot-5
  - fedsync-answer-slot-6
  - fedsync-answer-slot-7
