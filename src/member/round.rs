//! One round of a reconcile: it observes the objects of the admitted version, plans, and writes.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::{
    admit::{
        policy::Rules,
        target::{Mode, Target},
    },
    apply::{
        adopters::Adopters,
        plan::{
            self,
            input::Input,
            memory::Memory,
            serving,
            step::{Apply, Plan, Step},
        },
        stop::Stop,
        tenancy::Tenancy,
        writer::{Deleter, Writer},
    },
    observe::{
        delivered,
        objects::{Observation, Observer},
        pods::TemplatePods,
    },
    pacing::{self, RepairPace, RepairTurn},
    pull::{companions, inbox::Inbox, mirrors::Mirrors, outbox::Outbox},
    queue::{Requeuer, source_namespace},
    report::findings::Findings,
    router::Router,
    state::ApplyState,
};
use crate::{api::ObjectId, problem::Problem, runtime::clock};

/// The parts of a link that a round needs.
pub struct Rounds<'a> {
    pub outbox: &'a Outbox,
    pub inbox: &'a Inbox,
    pub adopters: &'a Adopters,
    pub pods: &'a TemplatePods,
    pub tenancy: &'a Tenancy,
    pub router: &'a Router,
}

/// What one round observed and planned. The plan's problem includes a write that failed.
#[derive(Default)]
pub struct Round {
    pub observation: Observation,
    pub plan: Plan,
    /// The round has changed or learnt something, so another plan may have more to do.
    pub needs_another: bool,
}

impl Rounds<'_> {
    /// Observes, decides and writes, once.
    pub async fn run(
        &self,
        mirrors: &Mirrors<'_>,
        target: &Target<'_>,
        rules: Rules<'_>,
        observer: &mut Observer<'_>,
        state: &mut ApplyState,
        requeuer: &mut Requeuer<'_>,
    ) -> Round {
        let ApplyState { memory, repair_pace } = state;
        let accepted = mirrors.accepted();

        let has_other_holders = |id: &ObjectId| {
            !self.inbox.other_holders(mirrors.name, &id.absolute(&target.identity.namespace)).is_empty()
        };
        let mut observation = observer.observe(target, plan::object_ids(target, accepted), has_other_holders).await;
        delivered::observe(&mut observation, self.inbox, mirrors.name, target);

        self.recall(mirrors, target, &observation, memory);

        let mut plan = self.plan(mirrors, target, rules, &observation, memory);
        for delay in [plan.look_again, observer.look_again()].into_iter().flatten() {
            requeuer.again_in(delay);
        }
        let mut steps = take_due_steps(&mut plan, memory, requeuer);
        if target.is_tombstone() && self.puts_off_confirmation(mirrors.name, &steps, requeuer) {
            steps.clear();
            plan.wait_for(Problem::waiting("other instances are being removed first"));
        }

        let written = async {
            let _round = (!steps.is_empty()).then(|| self.tenancy.begin_round(&target.identity));
            self.prepare(mirrors, target, rules, &observation, &steps).await?;
            wait_for_turn(&steps, repair_pace, requeuer).await?;
            let (inbox, tenancy, deleter, observation) = (self.inbox, self.tenancy, Deleter::Applier, &observation);
            Writer { inbox, tenancy, rules, deleter, mirrors, target, observation, observer, memory }
                .carry_out(&steps)
                .await
        };
        let needs_another = match written.await {
            Ok(()) => !steps.is_empty(),
            Err(Stop::Replan) => true,
            Err(Stop::Failed { problem, retry_after }) => {
                tracing::info!(problem = problem.message, "a write failed");
                requeuer.retry_no_sooner_than(retry_after);
                plan.give_up(problem);
                false
            }
        };
        if memory.take_has_undone_an_edit() {
            repair_pace.note_repaired(Instant::now());
        }
        Round { observation, plan, needs_another }
    }

    /// Whether `steps` would only make sure of a removal, and other removals go first.
    fn puts_off_confirmation(&self, mirror: &str, steps: &[Step], requeuer: &mut Requeuer) -> bool {
        !steps.is_empty()
            && steps.iter().all(|step| matches!(step, Step::Read(_) | Step::DeleteRecord))
            && self.router.bulk_removals.is_under_way(source_namespace(mirror), Instant::now())
            && requeuer.should_defer()
    }

    /// Brings `memory` up to date with what the watches and the earlier reports tell.
    fn recall(&self, mirrors: &Mirrors, target: &Target, observation: &Observation, memory: &mut Memory) {
        memory.forget_unobserved(observation);
        // These are taken after the observation, so that no Job is seen to be gone before its end is known.
        memory.ended_jobs.extend(self.router.ended_jobs.take(mirrors.name));
        if target.is_tombstone() {
            return;
        }
        let Some(accepted) = mirrors.accepted() else { return };
        if accepted.removal.is_some() {
            // An instance that is created again runs its Jobs again.
            memory.ended_jobs.clear();
        } else if serving::has_been_available(accepted, target.spec, mirrors.statuses(), observation) {
            memory.note_available(accepted);
        }
    }

    fn plan(
        &self,
        mirrors: &Mirrors,
        target: &Target,
        rules: Rules,
        observation: &Observation,
        memory: &mut Memory,
    ) -> Plan {
        let accepted = mirrors.accepted();
        let heirs = &self.adopters.heirs(target, observation, || self.outbox.adopting(mirrors.name));
        let (is_promoted, now) = (mirrors.is_promoted(target.spec), clock::now());
        let decide = |memory: &Memory| {
            plan::plan(&Input { target, accepted, observation, rules, memory, heirs, is_promoted, now })
        };
        let mut plan = decide(memory);
        if plan.is_complete() && !target.is_tombstone() {
            memory.note_complete(target.spec);
            if !memory.was_available(target.spec)
                && Findings::new(target, accepted, observation, &plan, self.pods.of(target)).is_available()
            {
                memory.note_available(target.spec);
                if !plan.awaiting_removal.is_empty() {
                    plan = decide(memory);
                }
            }
        }
        memory.borrowed.clone_from(&plan.borrowed);
        if let Some(why) = &plan.abandoned_hook {
            tracing::warn!("{why}");
        }
        plan
    }

    /// Puts in place what the target's objects need before they can be applied: the namespaces, and their Secrets' data.
    async fn prepare(
        &self,
        mirrors: &Mirrors<'_>,
        target: &Target<'_>,
        rules: Rules<'_>,
        observation: &Observation,
        steps: &[Step],
    ) -> Result<(), Stop> {
        if target.is_tombstone() {
            return Ok(());
        }
        let has_applies = steps.iter().any(|step| step.as_apply().is_some());
        let is_recorded = mirrors.record.is_some();
        // A changed policy reaches a namespace that is in use, even if nothing is to be written in it.
        if has_applies || (is_recorded && self.tenancy.is_usable(rules, target, &target.identity.namespace)) {
            self.tenancy.prepare(rules, target).await?;
        }
        let applied = steps.iter().filter_map(Step::as_apply).map(|apply| &apply.id);
        let written_to = other_namespaces(applied, observation);
        for name in other_namespaces(target.objects.iter().map(|object| &object.id), observation) {
            if written_to.contains(name) || (is_recorded && self.tenancy.is_usable(rules, target, name)) {
                self.tenancy.prepare_namespace(rules, target, name).await?;
            }
        }
        // A companion that was lost is fetched at once, since the initiator may be away when a repair needs it.
        if has_applies || (is_recorded && target.mode == Mode::Converge) {
            companions::copy_missing(self.outbox, self.inbox, rules, mirrors.name, target.spec).await?;
        }
        Ok(())
    }
}

/// Takes the steps out of `plan`, less a record that is put off.
fn take_due_steps(plan: &mut Plan, memory: &mut Memory, requeuer: &mut Requeuer) -> Vec<Step> {
    let mut steps = std::mem::take(&mut plan.steps);
    if plan.record_may_wait && pacing::puts_off_record(steps.len() - 1, || requeuer.should_defer()) {
        memory.put_off_record(&mut steps);
    }
    // A Namespace that the version itself brings has to exist before the applier can be given rights in it.
    let creates_namespace = |apply: &Apply| apply.id.group_kind() == ("", "Namespace") && apply.existing.is_none();
    if let Some(last) = steps.iter().rposition(|step| step.as_apply().is_some_and(creates_namespace))
        && steps.iter().filter_map(Step::as_apply).any(|apply| apply.id.namespace.is_some())
    {
        steps.truncate(last + 1);
    }
    steps
}

/// The namespaces besides the instance's own that hold these objects.
fn other_namespaces<'a>(ids: impl Iterator<Item = &'a ObjectId>, observation: &Observation) -> BTreeSet<&'a str> {
    ids.filter(|id| !observation.cluster_wide.contains(id)).filter_map(|id| id.namespace.as_deref()).collect()
}

/// Waits until `steps` may be taken. It fails if they undo an edit, and it is too soon for that.
async fn wait_for_turn(steps: &[Step], pace: &RepairPace, requeuer: &mut Requeuer<'_>) -> Result<(), Problem> {
    if steps.iter().any(Step::undoes_an_edit) {
        match pace.decide(Instant::now()) {
            RepairTurn::At(time) => tokio::time::sleep_until(time).await,
            RepairTurn::After(delay) => {
                requeuer.again_in(delay);
                return Err(Problem::waiting("something on the member keeps changing its objects back"));
            }
        }
    }
    if !steps.is_empty() {
        requeuer.mark_busy();
    }
    Ok(())
}
