//! The pieces of instances' large content, and the members' right to fetch them.

use std::sync::Arc;

use k8s_openapi::api::rbac::v1::ClusterRoleBinding;

use crate::{
    api::{InstanceDeployment, InstanceMirrorSpec, labels, names},
    link,
    model::pieces::{Cut, Shelf},
    runtime::{
        failure::Failure,
        path::Path,
        rest::{Rest, Write},
        store::{Key, Store},
        stored::Meta,
    },
};

#[derive(Clone)]
pub struct Pieces {
    pub rest: Rest,
    pub store: Arc<Store<Meta>>,
    /// The bindings that let members fetch pieces.
    pub readers: Arc<Store<Meta>>,
}

impl Pieces {
    /// An instance's pieces are in its own namespace, and serve no other instance.
    pub fn of(&self, instance: &Meta) -> Shelf {
        Shelf {
            rest: self.rest.clone(),
            store: self.store.clone(),
            side: labels::OUTBOX,
            namespace: instance.namespace.clone(),
            mirror: names::mirror(&instance.namespace, &instance.name),
            owner: Some(instance.owner_reference::<InstanceDeployment>()),
        }
    }

    /// Puts in place all that `cluster` needs to fetch the pieces of `spec`, and returns their names. `packed` is the
    /// content of `spec.packed`.
    pub async fn publish(
        &self,
        instance: &Meta,
        cluster: &str,
        spec: &InstanceMirrorSpec,
        packed: &Cut,
    ) -> Result<Vec<String>, Failure> {
        let shelf = self.of(instance);
        shelf.store(packed).await?;
        if !self.may_fetch(cluster) {
            let path = Path::all::<ClusterRoleBinding>().join(&names::outbox(cluster));
            self.readers.write(&self.rest, Write::Apply, &path, &link::piece_reader(cluster)).await?;
            tracing::info!(cluster, cause = "its mirror refers to pieces", "let the member fetch pieces");
        }
        Ok(spec.pieces().filter_map(|piece| shelf.name_of(piece)).collect())
    }

    /// Whether [`Self::publish`] would change nothing. `stored` keeps the names that were last found from call to call.
    pub fn is_published(
        &self,
        instance: &Meta,
        cluster: &str,
        spec: &InstanceMirrorSpec,
        stored: &mut Vec<String>,
    ) -> bool {
        if spec.pieces().next().is_none() {
            return true;
        }
        let exists = |name: &String| self.store.get(&Key::new(&instance.namespace, name)).is_some();
        if spec.piece_names != *stored && spec.piece_names.iter().all(exists) {
            stored.clone_from(&spec.piece_names);
        }
        self.may_fetch(cluster) && spec.piece_names.len() == spec.pieces().count() && spec.piece_names == *stored
    }

    fn may_fetch(&self, cluster: &str) -> bool {
        self.readers.get(&Key::new("", &names::outbox(cluster))).is_some()
    }
}
