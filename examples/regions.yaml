# One application on the members of several regional initiators. See docs/regions.md.
#
# The regions are members of this cluster with the label tier=region, and their policies name the ClusterRole
# fedsync-region. Each has members of its own with the label tier=edge.
apiVersion: v1
kind: Secret
metadata:
  name: checkout-token
  labels:
    fedsync.io/share: "true"
    fedsync.io/pass-on: "true"       # the regions may propagate their copies
stringData:
  token: change-me
---
apiVersion: fedsync.io/v1alpha1
kind: InstanceDeployment
metadata:
  name: checkout
spec:
  parties:
  - selector: {matchLabels: {tier: region}}
  rollout: {maxConcurrent: 1}        # one region at a time
  substitute: true
  propagate:
  - {kind: Secret, name: checkout-token}
  manifests:
  - apiVersion: fedsync.io/v1alpha1
    kind: InstanceDeployment
    metadata:
      name: checkout
    spec:
      parties:
      - selector: {matchLabels: {tier: edge}}
      rollout: {maxConcurrent: 20}   # twenty of a region's members at a time
      maxUnknown: 5%
      substitute: true
      propagate:
      - {kind: Secret, name: checkout-token}
      replicas: 1
      template:
        spec:
          containers:
          - name: checkout
            image: registry.example.com/checkout:1
            env:
            - {name: REGION, value: "${cluster.name}"}   # filled in here
            - {name: STORE, value: "$${cluster.name}"}   # filled in by the region
            - name: TOKEN
              valueFrom:
                secretKeyRef: {name: checkout-token, key: token}
