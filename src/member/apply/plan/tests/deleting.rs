use super::*;
use crate::member::apply::plan::cause::DeleteCause;

/// A member that runs a chart with delete hooks, and the chart's tombstone.
fn installed(removal: DeletionPolicy) -> (Member, InstanceMirrorSpec) {
    let chart = spec([
        annotated("Job/before", "pre-delete", "", "1"),
        annotated("Job/after", "post-delete", "", "1"),
        annotated("ServiceAccount/hooks", "pre-install", "", "1"),
        plain("Deployment/app"),
    ]);
    let mut member = Member::default();
    assert_eq!(member.run(&chart), ["+ServiceAccount/hooks", "+Deployment/app"]);
    (member, chart.tombstone(removal))
}

fn pass(member: &mut Member, seconds: i64) {
    member.now = Timestamp::from_second(member.now.as_second() + seconds).unwrap();
}

#[test]
fn delete_hooks_run_around_the_removal_and_go_last() {
    let (mut member, tombstone) = installed(DeletionPolicy::Delete);
    assert_eq!(member.run(&tombstone)[..1], ["+Job/before"]);
    member.end("Job/before", "Complete");
    assert_eq!(member.run(&tombstone)[..2], ["-Deployment/app", "+Job/after"]);
    member.end("Job/after", "Complete");
    assert_eq!(member.run(&tombstone), ["-Job/before", "-Job/after", "-ServiceAccount/hooks"]);
    assert_eq!(member.inbox, None);
}

#[test]
fn an_orphaned_chart_runs_no_hook() {
    let (mut member, tombstone) = installed(DeletionPolicy::Orphan);
    assert_eq!(member.run(&tombstone), ["~Deployment/app", "~ServiceAccount/hooks"]);
}

#[test]
fn a_delete_hook_that_fails_or_hangs_is_shown_and_then_passed_over() {
    let (mut member, tombstone) = installed(DeletionPolicy::Delete);
    member.run(&tombstone);
    member.end("Job/before", "Failed");
    let shown = "the pre-delete hook Job/before failed; the deletion goes on without it at 1970-01-01T00:00:15Z";
    assert_eq!(member.run(&tombstone), [shown]);
    pass(&mut member, 14);
    assert_eq!(member.run(&tombstone), [shown]);
    pass(&mut member, 1);
    assert_eq!(member.run(&tombstone)[..2], ["-Deployment/app", "+Job/after"]);
    pass(&mut member, 299);
    assert!(member.run(&tombstone)[0].starts_with("waiting for the post-delete hook Job/after"));
    pass(&mut member, 1);
    member.run(&tombstone);
    assert!(member.objects.is_empty() && member.inbox.is_none());
}

#[test]
fn webhooks_come_after_their_servers_and_go_before_all_else() {
    let webhook = json!({"apiVersion": "admissionregistration.k8s.io/v1"});
    let all = spec([plain("Widget/a"), object("MutatingWebhookConfiguration/a", webhook), plain("Deployment/a")]);
    let mut member = Member::default();
    assert_eq!(member.run(&all), ["+Deployment/a", "+MutatingWebhookConfiguration/a", "+Widget/a"]);
    let removed = member.run(&all.tombstone(DeletionPolicy::Delete));
    assert_eq!(removed, ["-MutatingWebhookConfiguration/a", "-Widget/a", "-Deployment/a"]);
}

#[test]
fn an_object_that_keeps_coming_back_holds_up_nothing() {
    let (all, mut member) = (spec([plain("Widget/a"), plain("Deployment/a")]), Member::default());
    member.run(&all);
    let (tombstone, widget) = (all.tombstone(DeletionPolicy::Delete), member.objects["Widget/a"].0.clone());
    let come_back = |member: &mut Member, deleted: &str, uid: &str| {
        let deleted = live(&widget, json!({"metadata": {"uid": deleted}}));
        member.memory.note_deleted(&widget.id, &deleted, DeleteCause::Tombstone, &tombstone);
        member.objects.insert("Widget/a".into(), (widget.clone(), json!({"metadata": {"uid": uid}})));
    };
    come_back(&mut member, "1", "2");
    let removal = target(&tombstone, Mode::Converge);
    assert_eq!([member.round(&removal).1, member.round(&removal).1].concat(), ["-Deployment/a", "-Widget/a"]);
    come_back(&mut member, "2", "3");
    assert_eq!((member.run(&tombstone), member.inbox), (Vec::new(), None));
}

#[test]
fn no_delete_hook_runs_in_a_namespace_that_the_policy_has_closed() {
    let mut hook = annotated("Job/after", "post-delete", "", "1");
    let mut manifest = hook.manifest.value();
    manifest["metadata"]["namespace"] = "kube-system".into();
    hook.manifest = manifest.into();
    let (chart, mut member) = (spec([hook, plain("Deployment/app")]), Member::default());
    member.run(&chart);
    assert_eq!(member.run(&chart.tombstone(DeletionPolicy::Delete)), ["-Deployment/app"]);
    assert_eq!(member.inbox, None);
}

#[test]
fn what_went_with_its_record_is_not_asked_for_again_until_something_is_written() {
    let (running, mut member) = (spec([plain("Deployment/a")]), Member { has_cache_only: true, ..Member::default() });
    let tombstone = running.tombstone(DeletionPolicy::Delete);
    let removal = target(&tombstone, Mode::Converge);
    let reads = |member: &Member| member.plan(&removal).steps.iter().any(|step| matches!(step, Step::Read(_)));
    assert!(reads(&member), "the inbox may have been lost");
    let creation = member.plan(&target(&running, Mode::Converge)).steps;
    for write in &creation {
        member.memory.note_answered(&Step::DeleteRecord);
        assert_eq!(member.plan(&removal), Plan::default());
        member.memory.note_answered(write);
        assert!(reads(&member), "{write:?}");
    }
    member.memory.note_answered(&Step::DeleteRecord);
    member.round(&target(&running, Mode::Converge));
    member.objects.clear();
    assert!(reads(&member), "a restore has brought the record back");
}
