apiVersion: v2
name: fedsync
description: Runs one application across Kubernetes clusters that may belong to different owners
type: application
version: 0.1.0
appVersion: 0.1.0
