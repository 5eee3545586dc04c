//! The keys of the labels and annotations that fedsync reads and writes.

/// The field manager of every write, and the value of [`MANAGED_BY`].
pub const MANAGER: &str = "fedsync";
/// Holds an instance until its members have been told to remove it, and a pool or a claim until its instances are gone.
pub const FINALIZER: &str = "fedsync.io/cascade";

/// Label: set on applied objects whose manifest has none.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// Label: the initiator, by the name that the member knows it under.
pub const INITIATOR: &str = "fedsync.io/initiator";
/// Label: the instance's name.
pub const INSTANCE: &str = "fedsync.io/instance";
/// Label: the party's role.
pub const ROLE: &str = "fedsync.io/role";
/// The role of a party that names none.
pub const MAIN_ROLE: &str = "main";
/// Label: `true` lets instances propagate this ConfigMap or Secret, and those of other namespaces depend on this instance.
pub const SHARE: &str = "fedsync.io/share";
/// Label on a propagated ConfigMap or Secret: `true` gives its copies [`SHARE`], so that a region can propagate them in turn.
pub(crate) const PASS_ON: &str = "fedsync.io/pass-on";
/// Label on an outbox namespace, and on the binding by which pieces are fetched: the member that it serves.
pub const MEMBER: &str = "fedsync.io/member";
/// Label on mirrors, companion Secrets, pieces and their namespaces: [`OUTBOX`] or [`INBOX`].
pub const BOX: &str = "fedsync.io/box";
/// A value of [`BOX`].
pub const OUTBOX: &str = "outbox";
/// A value of [`BOX`].
pub const INBOX: &str = "inbox";
/// Label on a ControllerRevision: the instance that it is a revision of.
pub const REVISION_OF: &str = "fedsync.io/revision-of";
/// Label on a Secret that holds a rendered chart: the instance that it was rendered for.
pub const RENDERING_OF: &str = "fedsync.io/rendering-of";
/// Label on an inbox mirror that only waits for approval.
pub const PROPOSAL: &str = "fedsync.io/proposal";
/// Label on an instance: the pool that made it.
pub const POOL: &str = "fedsync.io/pool";
/// Label on an instance: the claim that took it. It is never removed, so the instance is never handed out again.
pub const CLAIM: &str = "fedsync.io/claim";

/// Annotation on a pool's instance: a hash of the `spec.instance` that it was made from.
pub const POOL_HASH: &str = "fedsync.io/pool-hash";
/// Annotation on a claim: the instance that it last set out to take.
pub const CANDIDATE: &str = "fedsync.io/candidate";
/// Annotation on a claim: its UID when it wrote [`CANDIDATE`]. A claim that has another UID now is from a backup.
pub(crate) const CANDIDATE_FOR: &str = "fedsync.io/candidate-for";
/// Annotation on a claimed instance that a restored claim has taken back. It may be in use, so it is never given up.
pub(crate) const TAKEN_BACK: &str = "fedsync.io/taken-back";
/// Annotation on a claimed instance: Warm, Starting or Created.
pub const CLAIM_SOURCE: &str = "fedsync.io/claim-source";
/// Annotation on a claimed instance that is only kept under `keepFailed`.
pub const FAILED: &str = "fedsync.io/preparation-failed";
/// Annotation on an applied object: `<initiator>/<mirror>`.
pub const OWNER: &str = "fedsync.io/owner";
/// Annotation on an applied object: a hash of the manifest that was applied.
pub const APPLIED: &str = "fedsync.io/applied";
/// Annotation on an applied object that several instances may hold.
pub const SHARED: &str = "fedsync.io/shared";
/// Annotation on a shared object: `spec.propagatedAt` of the mirror whose content it has.
pub(crate) const PROPAGATED_AT: &str = "fedsync.io/propagated-at";
/// Annotation on a shared Secret: a hash of its content that is the same for every instance that delivers it.
pub(crate) const CONTENT: &str = "fedsync.io/content";
/// Annotation on a generated Deployment: a patch sets its replicas, so scaling the instance does not.
pub const FIXED_REPLICAS: &str = "fedsync.io/fixed-replicas";
/// Annotation on an object of a large share: it holds one of its cluster's `spec.values`, so it goes into no piece.
pub(crate) const HOLDS_VALUES: &str = "fedsync.io/holds-values";
/// Annotation on an object that an instance left behind, in place of [`OWNER`]. That instance may take it back.
pub const RELEASED_BY: &str = "fedsync.io/released-by";
/// Annotation on an autoscaled workload: the replicas that its manifest named. Until the manifest names others, the
/// autoscaler's count stays, even after the autoscaler has gone.
pub const AUTOSCALED_FROM: &str = "fedsync.io/autoscaled-from";
/// Annotation on a namespace that was created as one of the `otherNamespaces`: the source namespace that it was for.
pub(crate) const CREATED_FOR: &str = "fedsync.io/created-for";
/// Annotation on a companion Secret or a piece: the mirror that refers to it.
pub const MIRROR: &str = "fedsync.io/mirror";
/// Annotation on a piece: its compressed size.
pub(crate) const BYTES: &str = "fedsync.io/bytes";
/// Annotation on a revision or a rendered chart: the hashes of the pieces that it keeps, with commas between them.
pub(crate) const PIECES: &str = "fedsync.io/pieces";
/// Annotation on a rendered chart: a hash of the spec's reference and version.
pub const CHART: &str = "fedsync.io/chart";
/// Annotation on a rendered chart: the version that was fetched.
pub const CHART_VERSION: &str = "fedsync.io/chart-version";
/// Annotation on a rendered chart: the numbers of the revisions that have used it, with commas between them.
pub const REVISIONS: &str = "fedsync.io/revisions";
/// Annotation on an applied object, by Helm's convention: `keep` leaves it behind where it would be deleted.
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
/// Annotation on an applied CRD: it is among the templates of a chart that the member rendered, so it goes with its
/// instance if nothing else needs it.
pub(crate) const TEMPLATED: &str = "fedsync.io/templated";
/// Annotation on a proposal: the digest that the member's admin approved.
pub const APPROVED: &str = "fedsync.io/approved";
/// Annotation on a proposal whose copy in the inbox hashes differently from the outbox's stored JSON: the copy's digest.
pub(crate) const CONTENT_DIGEST: &str = "fedsync.io/content-digest";
/// Annotation on an outbox mirror: `<serial>/<time>`, since when that version has been available.
pub const AVAILABLE_SINCE: &str = "fedsync.io/available-since";
/// Annotation on an outbox mirror: the serial of the version that may remove what it drops before it is available.
pub const PROMOTED: &str = "fedsync.io/promoted";
/// Annotation on an outbox mirror: its instance was deleted, and it becomes a tombstone once the instance's dependents
/// have left the cluster. The value is JSON, and says how.
pub(crate) const DEFERRED_REMOVAL: &str = "fedsync.io/deferred-removal";
/// Annotation on a revision that the spec has returned to: the numbers that it had before, with commas between them.
pub(crate) const FORMER_NUMBERS: &str = "fedsync.io/former-numbers";
/// Annotation on a heartbeat Lease: the member's Kubernetes version.
pub const KUBERNETES_VERSION: &str = "fedsync.io/kubernetes-version";
/// Annotation on a heartbeat Lease: the version and the capabilities of the member's fedsync.
pub(crate) const BUILD: &str = "fedsync.io/build";
/// Annotation on a pod template: a hash of the configuration, so that a change rolls the pods.
pub const CONFIG_HASH: &str = "fedsync.io/config-hash";
/// Annotation on a pod template: when a restart was asked for.
pub const RESTARTED_AT: &str = "fedsync.io/restarted-at";
/// Annotation on a revision that the spec has returned to: when that was.
pub const RESTORED_AT: &str = "fedsync.io/restored-at";
/// Annotation on a revision, in place of [`CHANGE_CAUSE`]: the instance still carried the cause of an earlier change.
pub const EARLIER_CAUSE: &str = "fedsync.io/earlier-cause";
/// Annotation on an instance and its revisions: why it was changed.
pub const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";
