//! A member with no cluster behind it. It is invited as any member is, and has that member's credential, connections of its
//! own and no other rights. Its watch, its backoff and its heartbeats are the real member's code, and it claims all of this
//! release's capabilities. It applies nothing, and reports each version once, as `Available`.

mod account;
mod common;
mod heart;
mod outbox;

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use fedsync::{
    api::{InstanceMirror, Phase, names},
    link::invite::{self, Request},
    runtime::{path::Path, store::Key, timing::Pace, watch::follow_at_pace},
};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

pub use self::{account::Account, common::Common};
use self::{heart::Heart, outbox::Outbox};
use crate::fleet::Site;

/// A member joins with its name as this label's value.
pub const NAME_LABEL: &str = "site";
/// This label numbers the members' groups from 0.
pub const GROUP_LABEL: &str = "group";
pub const GROUP_SIZE: usize = 100;
const FIRST_LIST_LIMIT: Duration = Duration::from_secs(120);

pub struct SimulatedMember {
    pub name: String,
    account: Account,
    common: Arc<Common>,
    running: Option<Running>,
}

/// Dropping it closes the member's connections.
struct Running {
    outbox: Arc<Outbox>,
    heart: Arc<Heart>,
    _task: AbortOnDropHandle<Infallible>,
}

impl SimulatedMember {
    /// The admin asks for the member's token, where `fedsync join` would.
    pub async fn join(alice: &Site, number: usize, common: &Arc<Common>) -> Result<Self> {
        let name = format!("member-{number:04}");
        let labels =
            [(NAME_LABEL.to_owned(), name.clone()), (GROUP_LABEL.to_owned(), (number / GROUP_SIZE).to_string())];
        let request = Request {
            member: name.clone(),
            labels: labels.into(),
            values: Default::default(),
            ttl: Duration::from_secs(3600),
            rotate: false,
        };
        invite::invite(&alice.rest, &request, |_| ()).await?;
        let account = Account::sign_in(alice, &names::outbox(&name), names::MEMBER_ACCOUNT).await?;
        let mut member = Self { name, account, common: common.clone(), running: None };
        member.start(alice, &alice.cluster.plane.url(), Duration::ZERO)?;
        Ok(member)
    }

    /// Starts afresh, as a restarted controller would. `server` is alice, or a proxy before her.
    pub fn start(&mut self, alice: &Site, server: &str, first_heartbeat_after: Duration) -> Result<()> {
        let (rest, pace, common) = (self.account.client(alice, server)?, Pace::default(), self.common.clone());
        let outbox = Arc::new(Outbox::new(rest.clone()));
        let heart = Arc::new(Heart::new(rest.clone(), &self.name, common.timing.heartbeat_period, pace.clone()));
        let path = Path::within::<InstanceMirror>(&names::outbox(&self.name));
        let task = tokio::spawn({
            let (outbox, heart) = (outbox.clone(), heart.clone());
            async move {
                let heartbeats = async {
                    sleep(first_heartbeat_after).await;
                    heart.keep_beating(&outbox, &common).await
                };
                let watch = follow_at_pace(&outbox.mirrors, &rest, path, common.timing, &pace);
                tokio::join!(watch, heartbeats, outbox.answer_offers(&common)).0
            }
        });
        self.running = Some(Running { outbox, heart, _task: AbortOnDropHandle::new(task) });
        Ok(())
    }

    pub fn stop(&mut self) {
        self.running = None;
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    fn running(&self) -> Result<&Running> {
        self.running.as_ref().with_context(|| format!("{} is stopped", self.name))
    }

    pub async fn until_watching(&self) -> Result<()> {
        let mirrors = &self.running()?.outbox.mirrors;
        let works = timeout(FIRST_LIST_LIMIT, mirrors.until(|health| health.works())).await;
        works.with_context(|| format!("{} cannot watch its outbox: {:?}", self.name, mirrors.health().failing))
    }

    pub async fn until_reported_on(&self, mirrors: usize) -> Result<()> {
        while self.running()?.outbox.count_reported() < mirrors {
            sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    /// One beside those that it sends by itself.
    pub async fn send_heartbeat(&self) -> Result<()> {
        self.running()?.heart.beat(&self.common).await?;
        Ok(())
    }

    /// Replaces its report on an instance.
    pub async fn report(&self, instance: &Key, phase: Phase, message: &str) -> Result<()> {
        let mirror = Key::new(&names::outbox(&self.name), &names::mirror(&instance.namespace, &instance.name));
        self.running()?.outbox.report_on(&mirror, phase, message).await
    }
}
