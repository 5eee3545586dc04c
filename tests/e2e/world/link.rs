//! A link that belongs to one test.

use std::marker::PhantomData;

use fedsync::api::names;
use fedsync::testbed::{Fault, FaultProxy, LinkOptions};
use kube::api::DeleteParams;

use super::{Site, World, block_on, eventually, fleet, must, objects, unique};

/// `Ready` at both ends when it is handed out, and deleted at both ends when it is dropped.
pub struct Link<'world> {
    /// The name of the MemberCluster: what a party's `cluster` says.
    pub member: String,
    /// The name of the InitiatorCluster on the member.
    pub alias: String,
    /// The initiator, seen in the link's outbox.
    pub outbox: Site,
    /// The member, seen in the link's inbox.
    pub inbox: Site,
    proxy: Option<FaultProxy>,
    world: PhantomData<&'world World>,
}

impl Link<'_> {
    pub(super) fn new(initiator: &Site, member: &Site, mut options: LinkOptions, faulty: bool) -> Self {
        let proxy = faulty.then(|| must(FaultProxy::start(&initiator.plane)));
        options.server = proxy.as_ref().map(FaultProxy::url).or(options.server);
        let name = options.member.get_or_insert_with(|| unique(member.name())).clone();
        let alias = options.alias.get_or_insert_with(|| unique(initiator.name())).clone();
        let mut link = Self::named(initiator, member, name, alias);
        link.proxy = proxy;
        must(initiator.link(member, &options));
        must(fleet::ready(link.ends()));
        link
    }

    pub(super) fn named(initiator: &Site, member: &Site, name: String, alias: String) -> Self {
        Self {
            outbox: initiator.within(&names::outbox(&name)),
            inbox: member.within(&names::inbox(&alias)),
            member: name,
            alias,
            proxy: None,
            world: PhantomData,
        }
    }

    pub fn proxy(&self) -> &FaultProxy {
        self.proxy.as_ref().expect("only a faulty link has a proxy")
    }

    pub fn await_settings(&self) {
        eventually("the member has its new settings", || {
            let initiator = self.inbox.json("InitiatorCluster", &self.alias);
            assert_eq!(initiator["status"]["conditions"][0]["observedGeneration"], initiator["metadata"]["generation"]);
        });
    }

    pub fn fault(&self, fault: Fault) {
        self.proxy().set(fault);
    }

    /// Merges into the member's `spec.policy`.
    pub fn set_policy(&self, policy: serde_json::Value) {
        self.inbox.patch("InitiatorCluster", &self.alias, serde_json::json!({"spec": {"policy": policy}}));
    }

    fn ends(&self) -> [fleet::End<'_>; 2] {
        [(&self.outbox, "MemberCluster", &self.member), (&self.inbox, "InitiatorCluster", &self.alias)]
    }
}

impl Drop for Link<'_> {
    fn drop(&mut self) {
        for (cluster, kind, name) in self.ends() {
            let delete = async || {
                anyhow::Ok(objects::api(cluster, kind, "").await?.delete(name, &DeleteParams::default()).await?)
            };
            // The test may have deleted it, or have left the server stopped.
            let _ = block_on(async {
                cluster.plane.start_api_server().await?;
                delete().await
            });
        }
    }
}
