use super::*;
use crate::api::HookEvent::*;

fn chart(release: &str) -> InstanceMirrorSpec {
    let hook = |id, events: &[HookEvent], weight| MirrorObject {
        hook: Some(Hook { events: events.to_vec(), weight, release: release.into() }),
        ..plain(id)
    };
    spec([
        hook("Job/notify", &[PostInstall], -9),
        object("Deployment/app", json!({"spec": {"release": release}})),
        hook("Job/migrate", &[PreInstall, PreUpgrade], 5),
        hook("ConfigMap/script", &[PreInstall], -1),
    ])
}

const MIGRATING: &str = "waiting for the hook Job/migrate to finish";

fn installed() -> Member {
    let (first, mut member) = (chart("1"), Member::default());
    assert_eq!(member.run(&first), ["+ConfigMap/script", "+Job/migrate", MIGRATING]);
    member.end("Job/migrate", "Complete");
    assert_eq!(member.run(&first), ["+Deployment/app", "+Job/notify", "waiting for the hook Job/notify to finish"]);
    member.end("Job/notify", "Complete");
    assert_eq!(member.run(&first), NOTHING);
    member
}

#[test]
fn hooks_run_by_moment_and_weight_and_each_release_runs_its_own_once() {
    let (second, mut member) = (chart("2"), installed());
    assert_eq!(member.run(&second), ["-Job/migrate", "+Job/migrate", MIGRATING]);
    member.end("Job/migrate", "Complete");
    assert_eq!(member.run(&second), ["+Deployment/app"]);
    member.objects.retain(|id, _| id == "Deployment/app");
    assert_eq!(member.run(&second), NOTHING);
}

#[test]
fn a_failed_hook_keeps_the_last_release_running_and_is_not_run_again() {
    let (second, mut member) = (chart("2"), installed());
    member.run(&second);
    member.end("Job/migrate", "Failed");
    assert_eq!(member.run(&second), ["the hook Job/migrate failed"]);
    member.objects.clear();
    assert_eq!(member.run(&second), ["the hook Job/migrate failed"]);
    assert_eq!(member.inbox.as_ref().unwrap().digest, chart("1").digest);
    assert_eq!(member.run_in(Mode::Repair, &chart("1")), ["+Deployment/app"]);
}

#[test]
fn a_release_that_follows_an_unfinished_install_is_an_install() {
    let mut member = Member::default();
    member.run(&chart("1"));
    assert_eq!(member.run(&chart("2")), ["+ConfigMap/script", "-Job/migrate", "+Job/migrate", MIGRATING]);
}
