apiVersion: v2
name: fedsync
description: Runs one application across Kubernetes clusters that may belong to different owners
type: application
version: 0.2.0
appVersion: 0.2.0
# Older API servers refuse the CRDs' validation rules. The -0 admits versions with a vendor's suffix.
kubeVersion: ">=1.30.0-0"
