# A base: an overlay must set the cluster's name and the image. See docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../crds
- namespace.yaml
- name.yaml
- rbac.yaml
- roles.yaml
- controller.yaml
- flow-control.yaml
