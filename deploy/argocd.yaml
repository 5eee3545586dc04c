# Teaches Argo CD the health of an InstanceDeployment. It is a patch for Argo CD's own ConfigMap:
#
#   kubectl -n argocd patch configmap argocd-cm --type merge --patch-file deploy/argocd.yaml
data:
  resource.customizations.health.fedsync.io_InstanceDeployment: |
    local status = obj.status
    if status == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "fedsync has not seen the latest change yet"}
    end

    local holds, message = {}, ""
    for _, condition in ipairs(status.conditions or {}) do
      holds[condition.type] = condition.status == "True"
      if condition.type == "Ready" then
        message = condition.message or ""
      end
    end

    local health = "Progressing"
    if holds.Ready then
      health = "Healthy"
    elseif holds.Stalled or status.phase == "Unavailable" or status.phase == "PartialAvailable" then
      health = "Degraded"
    elseif status.phase == "Unknown" then
      health = "Unknown"
    elseif obj.spec.suspend and status.phase ~= "Terminating" then
      health = "Suspended"
    end
    return {status = health, message = message}
