//! The promises that hold at every write, whatever goes wrong. To add one, write a function and list it in [`ALL`].

use anyhow::{Context, Result, bail, ensure};
use fedsync::{api::labels, runtime::clock};

use crate::{
    cast::{Member, Part},
    desired::Desired,
    ledger::{self, Ledger, Owner},
    operator,
    servers::{self, Mirror, Operation, Servers, Subject, Write},
};

/// The servers already show the write, and the ledger does not.
type Invariant = fn(&Write, &Servers, &Ledger) -> Result<()>;

const ALL: &[Invariant] = &[
    a_mirror_follows_a_decision,
    a_member_gets_only_what_its_stage_has_been_passed,
    operator::a_change_waits_until_the_operator_is_well,
    operator::the_operator_outlives_its_dependent,
    silence_only_adds,
    a_stand_in_shrinks_only_when_the_other_serves,
    no_foreign_object_is_touched,
    an_object_follows_a_decision,
    what_has_served_outlasts_its_replacements_start,
    nothing_else_of_a_users_is_deleted,
    every_object_is_in_the_inventory,
    the_finalizer_comes_before_the_first_mirror,
    the_finalizer_goes_after_the_last_tombstone,
    a_deployment_stays_until_its_pods_are_gone,
    a_removal_is_confirmed_only_when_it_is_done,
    only_a_spent_tombstone_is_deleted,
    a_member_reports_as_available_only_what_has_run,
    a_row_is_available_only_after_a_report,
    an_instance_is_available_only_after_its_reports,
];

pub fn check(write: &Write, servers: &Servers, ledger: &Ledger) -> Result<()> {
    if write.is_by_fedsync() {
        for invariant in ALL {
            invariant(write, servers, ledger)?;
        }
    }
    Ok(())
}

fn a_mirror_follows_a_decision(write: &Write, _: &Servers, ledger: &Ledger) -> Result<()> {
    let Some((member, mirror)) = write.new_mirror_version() else { return Ok(()) };
    let since = ledger.next_version_since(member);
    if ledger::is_rescale(write) || ledger.decisions.behind_mirror(member, mirror, since, |_| true).is_some() {
        return Ok(());
    }
    if mirror.is_tombstone() {
        bail!("{member:?}'s mirror became a tombstone without a decision");
    }
    // A party that waits to shrink until the other has grown still takes new objects.
    let keeps_its_count = write.old.map(Mirror).and_then(Mirror::replicas) >= mirror.replicas();
    ensure!(
        keeps_its_count && ledger.decisions.calls_for_fewer(mirror, since),
        "{member:?}'s mirror was given {:?} without a decision",
        mirror.contents()
    );
    Ok(())
}

fn a_member_gets_only_what_its_stage_has_been_passed(write: &Write, _: &Servers, ledger: &Ledger) -> Result<()> {
    if let Some((member, release)) = write.new_release() {
        ledger.passes.check(member, release, &ledger.decisions, clock::now())?;
    }
    Ok(())
}

/// Whoever is silent or stands in, no party is given less than its own share. That it keeps its mirror follows from
/// [`a_mirror_follows_a_decision`].
fn silence_only_adds(write: &Write, _: &Servers, ledger: &Ledger) -> Result<()> {
    let Some((member, mirror)) = write.new_mirror_version() else { return Ok(()) };
    if ledger.fails_over() && !mirror.is_tombstone() {
        let given = mirror.contents()[&Part::Deployment].replicas;
        let share = ledger.decisions.least_share(ledger.next_version_since(member));
        ensure!(given >= share, "{member:?} was given {given:?} replicas, and its own share is {share:?}");
    }
    Ok(())
}

/// Make before break, for replicas that go back to a member. A fall in the total waits for nobody.
fn a_stand_in_shrinks_only_when_the_other_serves(write: &Write, _: &Servers, ledger: &Ledger) -> Result<()> {
    let Some((member, mirror)) = write.new_mirror_version() else { return Ok(()) };
    let (Some(had), Some(given)) = (write.old.map(Mirror).and_then(Mirror::replicas), mirror.replicas()) else {
        return Ok(());
    };
    let shares = ledger.decisions.shares_since(ledger.outboxes[member].written_since);
    let stood_in = ledger.fails_over() && ledger.decisions.shares_since(0).iter().all(|share| had > *share);
    if stood_in && given < had && shares.is_sorted() {
        let others = Member::ALL.into_iter().filter(|other| *other != member);
        let served: i64 = others.filter_map(|other| ledger.outboxes[other].last_available_count).sum();
        let total = 2 * shares.last().unwrap();
        ensure!(given + served >= total, "{member:?} shrank to {given} of {total} while the other served {served}");
    }
    Ok(())
}

fn an_object_follows_a_decision(write: &Write, _: &Servers, ledger: &Ledger) -> Result<()> {
    let Some((member, part, operation)) = write.operation() else { return Ok(()) };
    let holdings = &ledger.members[member];
    match operation {
        Operation::Apply if write.only_puts_the_label_back(part) => {}
        Operation::Apply => {
            let version = part.content(write.new.unwrap()).version;
            let decision = ledger.decisions.behind_apply(part, &version, holdings.knows());
            ensure!(decision.is_some(), "{member:?}'s {part:?} was applied as {version} without a decision");
        }
        Operation::Remove(removal) => {
            let owner = holdings.owners[&part];
            ensure!(
                matches!(owner, Owner::Fedsync { .. }),
                "{removal:?} of {member:?}'s {part:?}, which was {owner:?}"
            );
            let decision = ledger.decisions.behind_removal(member, part, removal, holdings.knows_about(part));
            ensure!(decision.is_some(), "{removal:?} of {member:?}'s {part:?} without a decision");
        }
    }
    Ok(())
}

/// Make before break. No history renames the Deployment, so only the other objects are ever dropped.
fn what_has_served_outlasts_its_replacements_start(write: &Write, servers: &Servers, ledger: &Ledger) -> Result<()> {
    let Some((member, part, Operation::Remove(removal))) = write.operation() else { return Ok(()) };
    let Some(inbox) = servers.inbox_mirror(member).map(|inbox| Mirror(inbox)) else { return Ok(()) };
    let holdings = &ledger.members[member];
    if part != Part::Deployment && !inbox.is_tombstone() && holdings.served.contains(&part) {
        let wanted = inbox.contents();
        let has_run = wanted.iter().all(|(part, content)| holdings.last_run.get(part) == Some(content));
        ensure!(has_run, "{removal:?} of {member:?}'s {part:?}, which had served, before {wanted:?} had run");
    }
    Ok(())
}

/// The instance's objects and mirrors have promises of their own. Besides those, fedsync deletes only what it made for
/// its own use.
fn nothing_else_of_a_users_is_deleted(write: &Write, _: &Servers, _: &Ledger) -> Result<()> {
    let Some(old) = write.old.filter(|old| !old.is_deleting() && write.new.is_none_or(|new| new.is_deleting())) else {
        return Ok(());
    };
    let key = &old.key;
    let is_allowed = match write.subject {
        Subject::Object(..) | Subject::OutboxMirror(_) | Subject::InboxMirror(_) | Subject::Summary => true,
        Subject::Operator | Subject::OperatorMirror(_) => key.kind.name != "InstanceDeployment",
        Subject::Instance | Subject::MemberCluster(_) => false,
        Subject::Heartbeat | Subject::Other => {
            key.namespace.starts_with("fedsync-")
                || key.name.starts_with("fedsync")
                || old["metadata"]["labels"].get(labels::REVISION_OF).is_some()
        }
    };
    ensure!(is_allowed, "fedsync deleted the {} {}/{}", key.kind.name, key.namespace, key.name);
    Ok(())
}

fn no_foreign_object_is_touched(write: &Write, _: &Servers, ledger: &Ledger) -> Result<()> {
    let Some((member, part, _)) = write.operation() else { return Ok(()) };
    ensure!(
        ledger.members[member].owners.get(&part) != Some(&Owner::Foreign),
        "a foreign {part:?} on {member:?} was changed"
    );
    Ok(())
}

fn every_object_is_in_the_inventory(write: &Write, servers: &Servers, ledger: &Ledger) -> Result<()> {
    let (member, parts) = match (write.subject, write.operation()) {
        (Subject::InboxMirror(member), _) => (member, ledger.members[member].accountable().collect()),
        (_, Some((member, part, Operation::Apply))) if !ledger.members[member].inbox_is_lost => (member, vec![part]),
        _ => return Ok(()),
    };
    for part in parts {
        let is_listed = servers.inbox_mirror(member).is_some_and(|inbox| Mirror(inbox).inventory_lists(part));
        ensure!(is_listed, "{member:?}'s {part:?} exists outside the inventory");
    }
    Ok(())
}

fn the_finalizer_comes_before_the_first_mirror(write: &Write, _: &Servers, ledger: &Ledger) -> Result<()> {
    let (Some((member, mirror)), None) = (write.new_mirror_version(), write.old) else { return Ok(()) };
    let since = ledger.next_version_since(member);
    let decision =
        ledger.decisions.behind_mirror(member, mirror, since, |instance| ledger.finalized.contains(&instance.uid));
    ensure!(decision.is_some(), "{member:?}'s mirror came before the finalizer");
    Ok(())
}

fn the_finalizer_goes_after_the_last_tombstone(write: &Write, servers: &Servers, _: &Ledger) -> Result<()> {
    let is_released = write.subject == Subject::Instance
        && write.old.is_some_and(|old| old.has_finalizer(labels::FINALIZER))
        && write.new.is_none_or(|new| !new.has_finalizer(labels::FINALIZER));
    // An instance that goes with its CRD leaves its mirrors running.
    if !is_released || !servers.keeps_instance_definition() {
        return Ok(());
    }
    for member in Member::ALL {
        let is_told = servers.outbox_mirror(member).is_none_or(|mirror| Mirror(mirror).is_tombstone());
        ensure!(is_told, "the finalizer went before {member:?}'s mirror was a tombstone");
    }
    Ok(())
}

/// Otherwise nothing would show when they have stopped, and the removal would be confirmed while they run.
fn a_deployment_stays_until_its_pods_are_gone(write: &Write, _: &Servers, _: &Ledger) -> Result<()> {
    if let (Subject::Object(member, Part::Deployment), Some(old), None) = (write.subject, write.old, write.new) {
        let pods = old["status"]["replicas"].as_i64().unwrap_or_default();
        ensure!(pods == 0, "{member:?}'s Deployment went before its pods");
    }
    Ok(())
}

fn a_removal_is_confirmed_only_when_it_is_done(write: &Write, servers: &Servers, ledger: &Ledger) -> Result<()> {
    let Some((member, mirror)) = write.report() else { return Ok(()) };
    if mirror.last_report()["reason"] == "Removed" {
        let left: Vec<_> = ledger.members[member].accountable().collect();
        ensure!(left.is_empty(), "{member:?} confirmed a removal, and still holds {left:?}");
        ensure!(
            servers.inbox_mirror(member).is_none(),
            "{member:?} confirmed a removal, and still has its inbox mirror"
        );
    }
    Ok(())
}

/// A tombstone is spent once its member has confirmed it, or has lost its MemberCluster.
fn only_a_spent_tombstone_is_deleted(write: &Write, _: &Servers, ledger: &Ledger) -> Result<()> {
    let (Subject::OutboxMirror(member), Some(mirror), None) = (write.subject, write.old, write.new) else {
        return Ok(());
    };
    let outbox = &ledger.outboxes[member];
    ensure!(Mirror(mirror).is_tombstone(), "{member:?}'s mirror was deleted, and was no tombstone");
    ensure!(outbox.reported_removed || outbox.was_unregistered, "{member:?}'s tombstone was deleted unconfirmed");
    Ok(())
}

fn a_member_reports_as_available_only_what_has_run(write: &Write, _: &Servers, ledger: &Ledger) -> Result<()> {
    let Some((member, mirror)) = write.report() else { return Ok(()) };
    if mirror.current_report()["phase"] == "Available" {
        let (wanted, has_run) = (mirror.contents(), ledger.members[member].has_run());
        let is_true = wanted.iter().all(|(part, content)| has_run.get(part) == Some(content));
        ensure!(is_true, "{member:?} reported {wanted:?} as Available, and only {has_run:?} has run");
    }
    Ok(())
}

fn a_row_is_available_only_after_a_report(write: &Write, servers: &Servers, ledger: &Ledger) -> Result<()> {
    let (Subject::Summary, Some(summary)) = (write.subject, write.new) else { return Ok(()) };
    for (member, row) in servers::rows(summary) {
        if row["phase"] == "Available" {
            let uid = summary["metadata"]["ownerReferences"][0]["uid"].as_str().unwrap();
            let desired = spec_described(uid, &summary["status"], ledger)?;
            ensure!(
                has_reported(member, desired, ledger) || is_handing_over(member, desired, servers, ledger),
                "{member:?}'s row is Available with no report on this version"
            );
        }
    }
    Ok(())
}

fn an_instance_is_available_only_after_its_reports(write: &Write, servers: &Servers, ledger: &Ledger) -> Result<()> {
    let (Subject::Instance, Some(old), Some(instance)) = (write.subject, write.old, write.new) else { return Ok(()) };
    let status = &instance["status"];
    if *status == old["status"] {
        return Ok(());
    }
    let desired = spec_described(instance.uid(), status, ledger)?;
    let reported: Vec<_> = Member::ALL.into_iter().filter(|member| has_reported(*member, desired, ledger)).collect();
    let claimed = status["availableParties"].as_u64().unwrap_or_default();
    let handing_over = Member::ALL.into_iter().filter(|member| is_handing_over(*member, desired, servers, ledger));
    ensure!(
        claimed <= (reported.len() + handing_over.count()) as u64,
        "{claimed} parties count as Available, and {reported:?} have reported so"
    );
    if servers::is_ready(instance) {
        // Which members a selector matches depends on labels that may lag, so only named parties are known here.
        let mut named = Member::ALL.into_iter().filter(|member| desired.places(*member, None) == Some(true));
        let is_true = if desired.fails_over() {
            // One party that runs the total is enough, and a total of zero needs none.
            let total = Some(2 * i64::from(desired.replicas));
            let runs_total = |member: &Member| {
                let available = ledger.outboxes[*member].reported_available.as_ref();
                available.is_some_and(|contents| contents[&Part::Deployment].replicas >= total)
            };
            desired.replicas == 0 || reported == Member::ALL || reported.iter().any(runs_total)
        } else {
            claimed > 0 && named.all(|member| reported.contains(&member))
        };
        ensure!(is_true, "the instance is Ready on {:?}, and {reported:?} have reported so", desired.parties);
    }
    Ok(())
}

/// The spec that a status says that it is about.
fn spec_described(uid: &str, status: &serde_json::Value, ledger: &Ledger) -> Result<Desired> {
    let generation = status["observedGeneration"].as_i64().unwrap_or_default();
    let spec = ledger.decisions.spec_at(uid, generation);
    spec.map(|(_, desired)| desired)
        .with_context(|| format!("a status describes generation {generation}, which never was"))
}

/// A party that is to shrink keeps its count until the other has grown, and is available meanwhile.
fn is_handing_over(member: Member, desired: Desired, servers: &Servers, ledger: &Ledger) -> bool {
    let Some(available) = &ledger.outboxes[member].reported_available else { return false };
    // The other may wait at a gate for its first mirror.
    let is_party = |party: Member| {
        servers.outbox_mirror(party).is_some() || desired.places(party, servers.labels(party).as_ref()) == Some(true)
    };
    !desired.allows(available) && desired.is_exceeded_by(available) && Member::ALL.into_iter().all(is_party)
}

fn has_reported(member: Member, desired: Desired, ledger: &Ledger) -> bool {
    ledger.outboxes[member].reported_available.as_ref().is_some_and(|contents| desired.allows(contents))
}
