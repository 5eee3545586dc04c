//! Prepares a namespace for an initiator: the namespace itself, its quota, and the accounts that write in it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::{
    core::v1::{Namespace, ResourceQuota, ServiceAccount},
    rbac::v1::{ClusterRoleBinding, RoleBinding, RoleRef, Subject},
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use super::policy::Rules;
use crate::{
    api::{PodSecurity, Quantity, labels, names},
    runtime::{
        failure::Failure,
        glob,
        path::Path,
        rest::{Rest, Write},
        store::{Key, Store},
        stored::{Meta, new_meta},
    },
};

const POD_SECURITY: &str = "pod-security.kubernetes.io/enforce";
const QUOTA: &str = "fedsync";
/// How long an API server may take to honour a new binding or quota.
const LAG: Duration = Duration::from_secs(3);

/// What the policy asks of one namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct Terms {
    role: String,
    cluster_role: Option<String>,
    pod_security: PodSecurity,
    quota: Option<BTreeMap<String, Quantity>>,
}

impl Terms {
    pub fn of(rules: Rules, source: &str) -> Self {
        let quota = rules.policy.quotas.iter().find(|quota| glob::any_matches(&quota.namespaces, source));
        Self {
            role: rules.policy.cluster_role.clone(),
            cluster_role: rules.cluster_role(source).map(str::to_owned),
            pod_security: rules.policy.pod_security,
            quota: quota.map(|quota| quota.hard.clone()),
        }
    }
}

#[derive(Default)]
struct Prepared {
    /// The namespace's metadata, and the terms that it was last found to meet.
    met: Option<(Arc<Meta>, Terms)>,
    bound: Option<Instant>,
}

pub struct Tenancy {
    rest: Rest,
    initiator: String,
    namespaces: Arc<Store<Meta>>,
    prepared: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Prepared>>>>,
}

impl Tenancy {
    pub fn new(rest: Rest, initiator: &str, namespaces: Arc<Store<Meta>>) -> Self {
        Self { rest, initiator: initiator.to_owned(), namespaces, prepared: Mutex::default() }
    }

    /// A client with only the rights that the policy gives for `namespace`.
    pub fn applier(&self, namespace: &str, cluster_wide: bool) -> Rest {
        self.rest.as_service_account(&names::inbox(&self.initiator), &account(namespace, cluster_wide))
    }

    fn state(&self, namespace: &str) -> Arc<tokio::sync::Mutex<Prepared>> {
        self.prepared.lock().entry(namespace.to_owned()).or_default().clone()
    }

    /// Drops what is known of namespaces that are gone.
    pub fn sweep(&self) {
        let exists = |name: &str| self.namespaces.get(&Key::new("", name)).is_some();
        self.prepared.lock().retain(|name, state| Arc::strong_count(state) > 1 || exists(name));
    }

    /// After a write that RBAC refused: whether the binding is too new to count. If not, it is checked again.
    pub async fn excuses_refusal(&self, namespace: &str) -> bool {
        let state = self.state(namespace);
        let mut state = state.lock().await;
        let is_new = state.bound.is_some_and(|at| at.elapsed() < LAG);
        state.met.take_if(|_| !is_new);
        is_new
    }

    /// Makes the namespace meet `terms`, writing only what differs.
    pub async fn prepare(&self, name: &str, terms: &Terms) -> Result<(), Failure> {
        let state = self.state(name);
        let mut state = state.lock().await;
        let existing = self.namespaces.get(&Key::new("", name));
        if state.met.as_ref().is_some_and(|(meta, met)| Some(meta) == existing.as_ref() && met == terms) {
            return Ok(());
        }
        let level = serde_json::to_value(terms.pod_security).unwrap_or_default();
        let mut namespace = match existing {
            Some(namespace) => namespace,
            None => {
                let mut metadata = self.meta(name);
                metadata
                    .labels
                    .get_or_insert_default()
                    .insert(POD_SECURITY.into(), level.as_str().unwrap_or_default().into());
                let namespace = Namespace { metadata, ..Namespace::default() };
                self.namespaces.write(&self.rest, Write::Create, &Path::all::<Namespace>(), &namespace).await?
            }
        };
        if namespace.labels.get(labels::INITIATOR) == Some(&self.initiator) {
            if namespace.labels.get(POD_SECURITY) != level.as_str() {
                let patch = json!({"metadata": {"uid": namespace.uid, "labels": {POD_SECURITY: level}}});
                namespace = self
                    .namespaces
                    .write(&self.rest, Write::Merge, &Path::all::<Namespace>().join(name), &patch)
                    .await?;
            }
            self.quota(name, terms.quota.as_ref()).await?;
        }
        self.bind_all(name, terms, &mut state).await?;
        state.met = Some((namespace, terms.clone()));
        Ok(())
    }

    /// Gives the appliers their rights and nothing else, for a removal from a namespace that is no longer allowed.
    pub async fn bind_only(&self, name: &str, terms: &Terms) -> Result<(), Failure> {
        self.bind_all(name, terms, &mut *self.state(name).lock().await).await
    }

    /// A cluster-wide binding that the policy no longer asks for stays, so that its objects can still be removed.
    async fn bind_all(&self, namespace: &str, terms: &Terms, state: &mut Prepared) -> Result<(), Failure> {
        let inbox = names::inbox(&self.initiator);
        let mut wrote =
            self.bind(Path::within::<RoleBinding>(namespace), &inbox, &account(namespace, false), &terms.role).await?;
        if let Some(role) = &terms.cluster_role {
            let name = format!("{inbox}.{namespace}");
            wrote |= self.bind(Path::all::<ClusterRoleBinding>(), &name, &account(namespace, true), role).await?;
        }
        if wrote {
            state.bound = Some(Instant::now());
        }
        Ok(())
    }

    async fn bind(&self, bindings: Path, name: &str, account: &str, role: &str) -> Result<bool, Failure> {
        #[derive(Deserialize, serde::Serialize, PartialEq)]
        #[serde(rename_all = "camelCase")]
        struct Grant {
            role_ref: RoleRef,
            #[serde(default)]
            subjects: Vec<Subject>,
        }
        let inbox = names::inbox(&self.initiator);
        let wanted = Grant {
            role_ref: RoleRef {
                api_group: "rbac.authorization.k8s.io".into(),
                kind: "ClusterRole".into(),
                name: role.into(),
            },
            subjects: vec![Subject {
                kind: "ServiceAccount".into(),
                name: account.into(),
                namespace: Some(inbox.clone()),
                api_group: None,
            }],
        };
        match self.rest.get::<Grant>(&bindings.join(name)).await? {
            Some(existing) if existing == wanted => return Ok(false),
            // A binding's role cannot be changed.
            Some(_) => self.rest.delete(&bindings.join(name)).await?,
            None => {}
        }
        let account = ServiceAccount { metadata: self.meta(account), ..ServiceAccount::default() };
        match self.rest.write(Write::Create, &Path::within::<ServiceAccount>(&inbox), &account).await {
            Err(failure) if !failure.is_conflict() => return Err(failure),
            _ => {}
        }
        let binding = json!({"metadata": self.meta(name), "roleRef": wanted.role_ref, "subjects": wanted.subjects});
        self.rest.write(Write::Create, &bindings, &binding).await.map(|_| true)
    }

    async fn quota(&self, namespace: &str, hard: Option<&BTreeMap<String, Quantity>>) -> Result<(), Failure> {
        let path = Path::within::<ResourceQuota>(namespace).join(QUOTA);
        let existing = self.rest.get::<ResourceQuota>(&path).await?;
        let applied = existing.as_ref().and_then(|quota| quota.metadata.annotations.as_ref()?.get(labels::APPLIED));
        let Some(hard) = hard else {
            return if applied.is_some() { self.rest.delete(&path).await } else { Ok(()) };
        };
        // Quantities come back normalised, so the annotation says which ones were applied.
        let hash = names::hash(json!(hard).to_string().as_bytes(), 16);
        if applied == Some(&hash) {
            return Ok(());
        }
        let mut metadata = self.meta(QUOTA);
        metadata.annotations = Some([(labels::APPLIED.to_owned(), hash)].into());
        let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}});
        self.rest.write(Write::Apply, &path, &quota).await?;
        // Admission goes by the quota's status, so pods would slip past one that its controller has not seen.
        let deadline = Instant::now() + LAG;
        while Instant::now() < deadline {
            let quota = self.rest.get::<ResourceQuota>(&path).await?.unwrap_or_default();
            if quota.status.and_then(|status| status.hard) == quota.spec.and_then(|spec| spec.hard) {
                break;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    fn meta(&self, name: &str) -> kube::api::ObjectMeta {
        new_meta(name, &[(labels::MANAGED_BY, labels::MANAGER), (labels::INITIATOR, &self.initiator)])
    }
}

fn account(namespace: &str, cluster_wide: bool) -> String {
    if cluster_wide { format!("{namespace}.cluster") } else { namespace.to_owned() }
}
