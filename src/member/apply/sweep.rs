//! Removes instances at a person's word, with no controller. It turns their records into tombstones, and then follows
//! the same plans as the controller does for a tombstone.
//!
//! Objects are deleted with the person's rights. A chart's delete hooks are the initiator's code, so those are created
//! with the applier's.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, anyhow, bail};
use k8s_openapi::api::core::v1::Secret;
use tokio::time::Instant;

use super::{
    plan::{
        self,
        input::{Heirs, Input},
        memory::Memory,
        step::{Plan, Step},
    },
    stop::Stop,
    tenancy::Tenancy,
    writer::{Deleter, Writer},
};
use crate::{
    api::{ClusterResources, InstanceMirror, InstanceMirrorSpec, ObjectId, Policy, PolicyOverride, labels, names},
    member::{
        admit::{
            desired::Rank,
            policy::Rules,
            target::{Mode, Target},
        },
        observe::{autoscalers::Autoscalers, kinds::Kinds, objects::Observer, related::Related},
        pull::{
            inbox::{Inbox, Inboxes, is_proposal},
            mirrors::Mirrors,
        },
    },
    model::pieces,
    runtime::{
        clock,
        failure::Failure,
        path::Path,
        rest::Rest,
        store::{Cached, Health, Store},
        stored::Meta,
        timing::Timing,
        watch::follow,
    },
};

const TIMING: Timing = Timing { heartbeat_period: Duration::from_secs(10), member_timeout: Duration::from_secs(40) };
const POLL: Duration = Duration::from_millis(200);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// How many rounds in a row may fail. Some do when a controller that is still running works on the same tombstone.
const MAX_FAILURES: usize = 5;
const MAX_ROUNDS: usize = 24;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub runs_hooks: bool,
    pub timeout: Duration,
    /// Is told what a removal has long been waiting for, and of hooks that it goes on without.
    pub tell: &'a dyn Fn(&str),
}

#[derive(Debug)]
pub enum Swept {
    Removed,
    /// A controller has taken a new version of the instance meanwhile.
    WantedAgain,
    Unfinished(anyhow::Error),
}

/// Removes the instances whose records in the inbox of `initiator` have these `names`, and waits until they are gone.
pub async fn remove_instances(
    rest: &Rest,
    initiator: &str,
    names: &[String],
    options: Options<'_>,
) -> anyhow::Result<BTreeMap<String, Swept>> {
    let caches = Inboxes::default();
    let sweep = Sweep {
        rest,
        initiator,
        options,
        inbox: Inbox::new(rest.clone(), caches.clone(), initiator),
        kinds: Kinds::new(rest.clone(), initiator, TIMING, |_, _, _| {}),
        related: Related::new(rest, TIMING, Autoscalers::default()),
        tenancy: Tenancy::new(rest.clone(), initiator, Store::new()),
    };
    let namespace = names::inbox(initiator);
    let removal = async {
        let has_answered = |health: &Health| health.synced || health.failing.is_some();
        tokio::join!(caches.mirrors.until(has_answered), caches.secrets.until(has_answered));
        if let Some((failure, _)) = caches.mirrors.health().failing.or(caches.secrets.health().failing) {
            bail!("cannot read {namespace}: {failure}");
        }
        Ok(sweep.run(names).await)
    };
    let companions = Path::within::<Secret>(&namespace).labelled(labels::BOX);
    tokio::select! {
        biased;
        outcome = removal => outcome,
        never = follow(&caches.mirrors, rest, Path::within::<InstanceMirror>(&namespace), TIMING) => match never {},
        never = follow(&caches.secrets, rest, companions, TIMING) => match never {},
    }
}

struct Sweep<'a> {
    rest: &'a Rest,
    initiator: &'a str,
    options: Options<'a>,
    inbox: Inbox,
    kinds: Kinds,
    related: Related,
    tenancy: Tenancy,
}

/// One instance on its way out.
#[derive(Default)]
struct Removal {
    memory: Memory,
    failures: usize,
    /// What it last waited for.
    awaited: String,
}

impl Sweep<'_> {
    async fn run(&self, names: &[String]) -> BTreeMap<String, Swept> {
        let mut outcomes = BTreeMap::new();
        let mut removals = BTreeMap::new();
        for name in names {
            match self.write_tombstone(name).await {
                Ok(()) => drop(removals.insert(name.clone(), Removal::default())),
                Err(error) => drop(outcomes.insert(name.clone(), Swept::Unfinished(error))),
            }
        }
        let started = Instant::now();
        let mut next_word = Duration::from_secs(5);
        while !removals.is_empty() && started.elapsed() < self.options.timeout {
            let blockers: Vec<_> = removals.keys().filter(|name| self.has_custom_resources(name)).cloned().collect();
            for name in removals.keys().cloned().collect::<Vec<_>>() {
                let blocker = blockers.iter().find(|other| **other != name).map(String::as_str);
                let Some(removal) = removals.get_mut(&name) else { continue };
                if let Some(outcome) = self.advance(&name, removal, blocker).await {
                    removals.remove(&name);
                    outcomes.insert(name, outcome);
                }
            }
            if started.elapsed() > next_word {
                next_word *= 2;
                for (name, removal) in &removals {
                    (self.options.tell)(&format!("{name}: {}", removal.awaited));
                }
            }
            tokio::time::sleep(POLL).await;
        }
        for (name, removal) in removals {
            outcomes.insert(name, Swept::Unfinished(anyhow!("time is up, and it is still {}", removal.awaited)));
        }
        outcomes
    }

    /// A running controller would put the objects back for as long as the record wants them.
    async fn write_tombstone(&self, name: &str) -> anyhow::Result<()> {
        let mut attempts = 1;
        loop {
            let Some(record) = self.inbox.get(name) else { return Ok(()) };
            // Nothing of a proposal runs.
            if is_proposal(&record) {
                return Ok(self.inbox.delete(&record).await?);
            }
            let spec = record.spec.as_ref().map_err(|unreadable| anyhow!("cannot read it: {}", unreadable.error))?;
            let mut tombstone = spec.tombstone(spec.removal.unwrap_or_default());
            tombstone.inventory.clone_from(&spec.inventory);
            if !self.options.runs_hooks
                && let Some(inventory) = &mut tombstone.inventory
            {
                inventory.delete_hooks.clear();
            }
            match self.inbox.record(name, Some(&record), &tombstone).await {
                Err(_) if attempts < MAX_FAILURES => attempts += 1,
                written => return written.context("cannot mark it as removed"),
            }
        }
    }

    fn has_custom_resources(&self, name: &str) -> bool {
        self.inbox.get(name).is_some_and(|record| record.spec.as_ref().is_ok_and(lists_custom_resources))
    }

    /// Takes one removal as far as it can go now. `blocker` is another instance that still has custom resources.
    async fn advance(&self, name: &str, removal: &mut Removal, blocker: Option<&str>) -> Option<Swept> {
        let mut observer = Observer::new(self.rest, &self.kinds, &self.related);
        for _ in 0..MAX_ROUNDS {
            let mirrors = Mirrors::read(name, None, &self.inbox);
            let Some(tombstone) = mirrors.accepted() else {
                let tidied = self.delete_what_is_beside(name).await;
                return Some(tidied.map_or_else(|failure| Swept::Unfinished(failure.into()), |()| Swept::Removed));
            };
            if tombstone.removal.is_none() {
                return Some(Swept::WantedAgain);
            }
            // This instance may hold the operator that has to clean up after the other's custom resources.
            if let Some(blocker) = blocker
                && !lists_custom_resources(tombstone)
            {
                removal.awaited = format!("waiting for the custom resources of {blocker} to go");
                return None;
            }
            match self.round(&mirrors, tombstone, &mut observer, removal, blocker.is_some()).await {
                Ok(()) => {
                    removal.failures = 0;
                    return None;
                }
                Err(Stop::Replan) => {}
                Err(Stop::Failed { problem, .. }) => {
                    removal.failures += usize::from(problem.reason.is_some());
                    if removal.failures >= MAX_FAILURES {
                        return Some(Swept::Unfinished(problem.into()));
                    }
                    removal.awaited = problem.message;
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                    return None;
                }
            }
        }
        None
    }

    /// Observes, decides and writes, once. It is `Ok` if there was nothing to do but wait.
    async fn round(
        &self,
        mirrors: &Mirrors<'_>,
        tombstone: &InstanceMirrorSpec,
        observer: &mut Observer<'_>,
        removal: &mut Removal,
        is_blocked: bool,
    ) -> Result<(), Stop> {
        let policy = policy_for(tombstone);
        let rules = Rules { initiator: self.initiator, policy: &policy };
        let identity = rules.identity(tombstone, tombstone.inventory.as_ref());
        let target = &Target { spec: tombstone, identity, objects: Vec::new(), mode: Mode::Converge };
        let accepted = Some(tombstone);

        let has_other_holders = |id: &ObjectId| {
            !self.inbox.other_holders(mirrors.name, &id.absolute(&target.identity.namespace)).is_empty()
        };
        let observation = &observer.observe(target, plan::object_ids(target, accepted), has_other_holders).await;
        let memory = &mut removal.memory;
        let (heirs, now) = (&Heirs::default(), clock::now());
        let input = Input { target, accepted, observation, rules, memory, heirs, is_promoted: false, now };
        let Plan { mut steps, problem, abandoned_hook, .. } = plan::plan(&input);
        if is_blocked && matches!(steps.first(), Some(Step::Record(record)) if !lists_custom_resources(record)) {
            steps.truncate(1);
        }
        if let Some(why) = abandoned_hook {
            (self.options.tell)(&format!("{}: {why}", mirrors.name));
        }
        if steps.is_empty() {
            removal.awaited = problem.map(|problem| problem.message).unwrap_or_default();
            return Ok(());
        }
        let (inbox, tenancy, deleter) = (&self.inbox, &self.tenancy, Deleter::Person(self.rest));
        let mut writer = Writer { inbox, tenancy, rules, deleter, mirrors, target, observation, observer, memory };
        match writer.carry_out(&steps).await {
            // The plan gives up on a hook that cannot be created, so that is no reason to give up on the removal.
            Err(Stop::Failed { problem, .. }) if steps.iter().any(|step| step.as_apply().is_some()) => {
                removal.awaited = problem.message;
                Ok(())
            }
            written => written.and(Err(Stop::Replan)),
        }
    }

    /// Deletes what the inbox holds for an instance besides its record: companion Secrets, renderings and pieces.
    async fn delete_what_is_beside(&self, name: &str) -> Result<(), Failure> {
        let path = Path::within::<Secret>(&self.inbox.namespace);
        let mut secrets = Vec::new();
        self.rest.metadata_only().list_each(&path, |json| secrets.push(Meta::read(json.get()))).await?;
        for secret in secrets {
            if secret.annotations.get(labels::MIRROR) == Some(name) {
                self.rest.delete(&path.join(&secret.name)).await?;
            }
        }
        pieces::delete_all(self.rest, &self.inbox.namespace, name).await
    }
}

fn lists_custom_resources(record: &InstanceMirrorSpec) -> bool {
    record.inventory.iter().flat_map(|inventory| &inventory.objects).any(|entry| Rank::of(&entry.id) == Rank::Others)
}

/// The link and its policy may be gone. The hooks were admitted with their version, and the applier's bindings still
/// bound what they can do.
fn policy_for(tombstone: &InstanceMirrorSpec) -> Policy {
    let namespaces = vec![tombstone.source.namespace.clone()];
    let cluster_resources = ClusterResources { namespaces: namespaces.clone(), cluster_role: String::new() };
    let hooks = tombstone.inventory.iter().flat_map(|inventory| &inventory.delete_hooks);
    let other_namespaces = hooks.filter_map(|hook| ObjectId::of(&hook.manifest.value()).namespace).collect();
    let overrides =
        vec![PolicyOverride { namespaces: namespaces.clone(), other_namespaces, ..PolicyOverride::default() }];
    Policy { namespaces, cluster_resources: Some(cluster_resources), overrides, ..Policy::default() }
}
