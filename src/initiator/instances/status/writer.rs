//! Writes an instance's status and its summary.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};

use super::{overall::Report, pacing::StatusChange, silence};
use crate::{
    api::{
        InstanceDeployment, InstanceDeploymentStatus, InstanceSummary, InstanceSummaryStatus, PartyRow, Phase, labels,
    },
    model::{Instance, Summary},
    runtime::{
        echo::Echoes,
        events,
        failure::{Failure, found},
        path::Path,
        rest::{Rest, Write},
        store::{Cached, Key, Store},
        stored::{Meta, new_meta},
        writer::Writer,
    },
};

static NO_STATUS: LazyLock<InstanceDeploymentStatus> = LazyLock::new(InstanceDeploymentStatus::default);

pub struct StatusWriter {
    rest: Rest,
    instances: Arc<Store<Instance>>,
    pub summaries: Arc<Store<Summary>>,
    status_echoes: Echoes<InstanceDeploymentStatus>,
    summary_echoes: Echoes<InstanceSummaryStatus>,
}

impl StatusWriter {
    pub fn new(rest: Rest, instances: Arc<Store<Instance>>, summaries: Arc<Store<Summary>>) -> Self {
        Self { rest, instances, summaries, status_echoes: Echoes::default(), summary_echoes: Echoes::default() }
    }

    /// How `report` differs from what is stored. `None` if there is nothing to write.
    pub fn change<'a>(&self, instance: &'a Instance, report: &'a Report) -> Option<StatusChange<'a>> {
        let meta = &instance.meta;
        let before = instance.status.as_ref().unwrap_or(&NO_STATUS);
        let summary = self.summaries.get(&meta.key());
        if *before == report.status && !is_stale(summary.as_deref(), meta, &report.summary) {
            return None;
        }
        let shown = summary.as_ref().and_then(|summary| summary.status.as_ref());
        Some(StatusChange {
            before,
            after: &report.status,
            is_pressing: report.has_moves || (!meta.is_deleting() && shows_a_dropped_party(shown, report)),
            has_new_silence: shown.is_some_and(|shown| silence::has_spread(shown, &report.summary)),
            summary_phase: shown.map(|shown| shown.phase),
            is_deleting: meta.is_deleting(),
            is_pooled: meta.labels.get(labels::POOL).is_some(),
        })
    }

    /// Writes the status if it differs, and then the events that go with it.
    pub async fn write_status(&self, instance: &Instance, report: &Report) -> Result<(), Failure> {
        let (meta, status) = (&instance.meta, &report.status);
        if instance.status.as_ref() == Some(status) {
            return Ok(());
        }
        let writer = self.instances.writer::<InstanceDeployment>(&self.rest);
        let written = found(self.status_echoes.expect(meta, status, writer.set_status(meta, status)).await)?;
        if written.is_some() {
            for event in &report.events {
                events::record::<InstanceDeployment>(&self.rest, meta, event).await;
            }
        }
        Ok(())
    }

    /// Writes the summary if it differs.
    pub async fn write_summary(&self, instance: &Meta, status: &InstanceSummaryStatus) -> Result<(), Failure> {
        let stored = self.summaries.get(&instance.key());
        if !is_stale(stored.as_deref(), instance, status) {
            return Ok(());
        }
        let writer = self.summary_writer();
        let written = match stored.as_deref() {
            None => writer.create(&instance.namespace, &new_summary(instance, status)).await,
            Some(stored) if is_owned_by(stored, instance) => {
                self.summary_echoes.expect(&stored.meta, status, self.update_summary(&stored.meta, status)).await
            }
            // That a deleted instance's summary has no owner is all that tells of `--cascade=orphan` later.
            Some(stored) if stored.meta.owner_references.is_empty() && self.is_going(instance).await? => {
                writer.set_embedded_status(&stored.meta, status).await
            }
            // It is an earlier instance's, and the garbage collector would take it with that one.
            Some(stored) => {
                let mut summary = new_summary(instance, status);
                summary.metadata.resource_version = Some(stored.meta.resource_version.clone());
                writer.replace(&instance.namespace, &summary).await
            }
        };
        if written.is_err() {
            // The retry needs to know whether there is a summary, and the watch may be behind.
            let _ = writer.refresh(&instance.key()).await;
        }
        written.map(drop)
    }

    /// A summary can have a thousand rows. An update that ends the tracking of its fields' owners costs the API server
    /// less than a patch, and the rows are not asked back, since we know them.
    async fn update_summary(&self, stored: &Meta, status: &InstanceSummaryStatus) -> Result<Arc<Summary>, Failure> {
        let metadata = ObjectMeta {
            name: Some(stored.name.clone()),
            uid: Some(stored.uid.clone()),
            resource_version: Some(stored.resource_version.clone()),
            labels: Some(stored.labels.to_map()),
            annotations: Some(stored.annotations.to_map()),
            finalizers: Some(stored.finalizers.clone()),
            owner_references: Some(stored.owner_references.clone()),
            managed_fields: Some(vec![ManagedFieldsEntry::default()]),
            ..ObjectMeta::default()
        };
        let summary = InstanceSummary { metadata, status: Some(status.clone()), ..InstanceSummary::default() };
        let path = Path::within::<InstanceSummary>(&stored.namespace).join(&stored.name);
        match self.rest.metadata_only().write(Write::Replace, &path, &summary).await {
            Err(failure) if failure.is_conflict() => self.summary_writer().set_embedded_status(stored, status).await,
            answer => {
                self.summaries.keep_as(&answer?, |json| Summary { status: summary.status, ..Summary::read(json) })
            }
        }
    }

    /// The server is asked, since the cache of instances may be behind that of summaries.
    async fn is_going(&self, instance: &Meta) -> Result<bool, Failure> {
        let path = Path::within::<InstanceDeployment>(&instance.namespace).join(&instance.name);
        Ok(self.rest.get_meta(&path).await?.is_none_or(|now| now.is_deleting()))
    }

    pub async fn delete_summary(&self, instance: &Key) -> Result<(), Failure> {
        match self.summaries.get(instance) {
            Some(summary) => self.summary_writer().delete(instance, summary.meta.same_object()).await,
            None => Ok(()),
        }
    }

    /// Whether a change in the cache is nothing but the answer to [`Self::write_status`].
    pub fn is_own_status_write(&self, key: &Key, old: Option<&Instance>, new: Option<&Instance>) -> bool {
        self.status_echoes.is_echo(key, old, new)
    }

    /// Whether a change in the cache is nothing but the answer to [`Self::write_summary`].
    pub fn is_own_summary_write(&self, key: &Key, old: Option<&Summary>, new: Option<&Summary>) -> bool {
        self.summary_echoes.is_echo(key, old, new)
    }

    fn summary_writer(&self) -> Writer<'_, InstanceSummary, Summary> {
        self.summaries.writer(&self.rest)
    }
}

/// Whether the stored summary shows as `Available` a party that is being removed.
fn shows_a_dropped_party(shown: Option<&InstanceSummaryStatus>, report: &Report) -> bool {
    fn in_phase(rows: &[PartyRow], phase: Phase) -> impl Iterator<Item = (&str, &str)> {
        let rows = rows.iter().filter(move |row| row.report.phase == phase);
        rows.map(|row| (row.cluster.as_str(), row.report.role.as_str()))
    }
    let Some(shown) = shown else { return false };
    let dropped: BTreeSet<_> = in_phase(&report.summary.parties, Phase::Terminating).collect();
    !dropped.is_empty() && in_phase(&shown.parties, Phase::Available).any(|party| dropped.contains(&party))
}

fn is_stale(stored: Option<&Summary>, instance: &Meta, wanted: &InstanceSummaryStatus) -> bool {
    match stored {
        Some(stored) => {
            stored.status.as_ref() != Some(wanted) || !(is_owned_by(stored, instance) || instance.is_deleting())
        }
        // Nothing is created for an instance that is on its way out.
        None => !instance.is_deleting(),
    }
}

fn is_owned_by(summary: &Summary, instance: &Meta) -> bool {
    summary.meta.owner_references.iter().any(|owner| owner.uid == instance.uid)
}

fn new_summary(instance: &Meta, status: &InstanceSummaryStatus) -> InstanceSummary {
    let mut metadata = new_meta(&instance.name, &[(labels::MANAGED_BY, labels::MANAGER)]);
    metadata.owner_references = Some(vec![instance.owner_reference::<InstanceDeployment>()]);
    InstanceSummary { metadata, status: Some(status.clone()), ..InstanceSummary::default() }
}
