use std::sync::Arc;

use clap::Parser;
use serde_json::{Value, json};

use super::{shown::Filter, *};
use crate::{cli::page::Page, runtime::store::Cached};

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    args: Args,
}

fn observed(name: &str, status: Value) -> Observed {
    let summary = Some(Arc::new(Cached::read(&json!({"status": status}).to_string())));
    Observed { namespace: "risk".into(), name: name.into(), summary, instance: None }
}

fn parse(flags: &str) -> (Args, Filter) {
    let args = Line::parse_from(["status"].into_iter().chain(flags.split_whitespace())).args;
    let clusters = args.cluster.clone().map(|cluster| [cluster].into());
    let filter = Filter { clusters, health: args.request("risk").health };
    (args, filter)
}

fn draw(flags: &str, instances: &[Observed], width: Option<usize>) -> String {
    let (args, filter) = parse(flags);
    args.request("risk").as_text(instances, &filter, Page { width, ..Page::default() })
}

/// An available party on revision 2, with `change` merged over it.
fn row(cluster: &str, change: Value) -> Value {
    let mut row = json!({
        "cluster": cluster, "role": "main", "phase": "Available", "revision": 2, "images": ["example.com/web:2"],
        "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1,
    });
    json_patch::merge(&mut row, &change);
    row
}

fn waiting() -> Value {
    json!({"phase": "Pending", "reason": "AwaitingRollout", "message": "later", "revision": 1, "images": ["web:1"]})
}

/// A thousand clusters: one crashes, twelve are silent, a hundred are done, and the others wait for their turn.
fn large() -> Observed {
    let party = |n: usize| {
        let change = match n {
            0 => json!({"phase": "Failed", "reason": "CrashLoopBackOff", "message": "code 1", "availableReplicas": 0}),
            1..=12 => json!({"phase": "Unknown", "reason": "MemberUnreachable", "message": format!("since {n}")}),
            13..900 => waiting(),
            _ => json!({}),
        };
        row(&format!("edge-{n:04}"), change)
    };
    let parties: Vec<_> = (0..1000).map(party).collect();
    let status = json!({
        "revision": 2, "phase": "Failed", "message": "edge-0000: code 1", "totalParties": 1000,
        "availableParties": 100, "parties": parties,
    });
    observed("web", status)
}

#[test]
fn a_halted_rollout_is_drawn_with_its_cause() {
    let cause = json!({"object": "Pod/p", "reason": "CrashLoopBackOff", "message": "code 1", "log": "a\nb"});
    let status = json!({"revision": 2, "phase": "Failed", "message": "halted", "totalParties": 2, "parties": [
        {"cluster": "bob", "role": "main", "phase": "Failed", "revision": 2, "replicas": 2, "updatedReplicas": 1,
         "reason": "ProgressDeadlineExceeded", "message": "late; Pod/p: code 1", "causes": [cause]},
        {"cluster": "carol", "role": "db", "phase": "Pending", "revision": 1, "replicas": 1, "availableReplicas": 1,
         "chart": "db 1.0.0", "images": ["db:1", "proxy:1"],
         "endpoints": [{"kind": "ClusterIP", "name": "web", "address": "fd00::1", "port": 80}]},
    ]});
    let wanted = "\
risk/web  Failed  revision 2, 0/2 parties available
halted
rollout [++++++++++----------] 0/2 parties are available on revision 2
├─ bob       Failed  revision 2, 0/2 replicas available, 1 updated
│    ProgressDeadlineExceeded: late
│    cause CrashLoopBackOff: Pod/p: code 1
│      | a
│      | b
└─ carol/db  Pending  revision 1, 1/1 replicas available, 0 updated
     chart db 1.0.0
     images db:1, proxy:1
     endpoint web ClusterIP [fd00::1]:80";
    assert_eq!(draw("web", &[observed("web", status)], None), wanted);
}

#[test]
fn every_view_of_a_thousand_clusters_fits_a_screen_and_names_the_odd_one() {
    for flags in ["", "web", "--unhealthy", "--matrix", "web --unhealthy", "-A --matrix --unhealthy"] {
        for width in [40, 80, 120] {
            let drawn = draw(flags, &[large()], Some(width));
            assert!(drawn.lines().all(|line| line.chars().count() <= width), "{drawn}");
            assert!(width == 40 || drawn.lines().count() <= 24, "{drawn}");
            assert!(width == 40 || drawn.contains("edge-0000"), "{drawn}");
        }
    }
    for flags in ["web", "--matrix"] {
        let piped = draw(flags, &[large()], None);
        assert!((0..1000).all(|n| piped.contains(&format!("edge-{n:04}"))) && !piped.contains('…'), "{piped}");
    }
    assert_eq!(draw("--matrix --expand", &[large()], None).lines().count(), 1001);
}

#[test]
fn only_what_is_wrong_is_unhealthy() {
    let wanted = "\
NAME   CLUSTER           PHASE     REPLICAS   REVISION   VERSION   MESSAGE
web    edge-0000         Failed    0/1        2          web:2     CrashLoopBackOff: code 1
web    12 clusters [1]   Unknown   12/12      2          web:2     as on edge-0001: MemberUnreachable: since 1

[1] edge-0001, ";
    let drawn = draw("--unhealthy", &[large()], None);
    assert!(drawn.starts_with(wanted), "{drawn}");

    let mut broken_and_waiting = waiting();
    broken_and_waiting["runningPhase"] = json!("Failed");
    broken_and_waiting["message"] = json!("later; what runs is Failed: the Job failed");
    let cases = [
        (json!({"phase": "Available"}), json!({}), false),
        (json!({"phase": "Progressing", "reason": "AwaitingRollout"}), waiting(), false),
        (json!({"phase": "Progressing", "reason": "AwaitingRollout"}), broken_and_waiting, true),
        (json!({"phase": "Available"}), json!({"phase": "Unknown"}), true),
        (json!({"phase": "Available"}), json!({"reason": "PolicyDenied"}), true),
        (json!({"phase": "Available", "reason": "RolledBack", "message": "why"}), json!({}), true),
    ];
    for (mut status, party, is_listed) in cases {
        status["parties"] = json!([row("bob", party)]);
        let instances = [observed("web", status.clone())];
        assert_eq!(draw("--unhealthy", &instances, None).contains("\nweb "), is_listed, "{status}");
        let (args, filter) = parse("--unhealthy");
        let data = args.request("risk").as_data(&instances, &filter).unwrap();
        assert_eq!(data["items"].as_array().unwrap().len(), usize::from(is_listed), "{status}");
    }
}

#[test]
fn the_matrix_has_each_version_and_does_not_call_an_omitted_party_absent() {
    let of = |name, parties, omitted| {
        observed(name, json!({"phase": "Available", "parties": parties, "omittedParties": omitted}))
    };
    let instances = [
        of("db", json!([row("bob", json!({"chart": "pg 1.0.0", "role": "primary"}))]), 0),
        of("edge", json!([row("carol", json!({"images": null}))]), 5),
        of("web", json!([row("carol", waiting()), row("bob", json!({}))]), 0),
    ];
    let wanted = "\
NAME   bob                carol
db     primary=pg 1.0.0   -
edge   ?                  revision 2
web    web:2              web:1 (Pending)
The healthiest parties of these do not fit in their summaries: risk/edge";
    assert_eq!(draw("--matrix", &instances, None), wanted);
    let on_bob = draw("--cluster bob", &instances, None);
    assert!(on_bob.contains("db     bob/primary") && !on_bob.contains("carol"), "{on_bob}");
}

#[test]
fn a_matrix_that_is_too_wide_is_made_terse_before_it_is_made_a_list() {
    let wanted = "\
NAME   887 [1]   100 [2]   12 [3]   edge-0000
web    1 ~       2         2 ?      2 !

[1] edge-0013, edge-0014, edge-0015 and 884 more
";
    let terse = draw("--matrix", &[large()], Some(60));
    assert!(terse.starts_with(wanted) && terse.ends_with("? is not known"), "{terse}");
    assert!(draw("--matrix", &[large()], Some(40)).starts_with("NAME   CLUSTER"));
}

#[test]
fn an_image_for_each_cluster_does_not_make_a_line_for_each() {
    let parties = (0..1000).map(|n| row(&format!("edge-{n}"), json!({"images": [format!("web:{}", n.min(500))]})));
    let instances = [observed("web", json!({"phase": "Available", "parties": parties.collect::<Vec<_>>()}))];
    for flags in ["web", "--matrix"] {
        let drawn = draw(flags, &instances, Some(80));
        assert!(drawn.lines().count() < 15 && drawn.contains("500 versions") && drawn.contains("web:500"), "{drawn}");
    }
}

#[test]
fn a_staged_rollout_names_one_wait_and_the_command_that_ends_it() {
    let approval = json!({"phase": "Pending", "reason": "AwaitingApproval", "message": "digest 1 waits"});
    let window = json!({"phase": "Pending", "reason": "AwaitingWindow", "message": "it opens at 2"});
    let cases = [
        ("AwaitingPromotion", waiting(), "why\nTo go on:\n  fedsync promote web -n risk --stage prod --revision 2\n\n"),
        ("Halted", waiting(), "why\nMend the cause, or go back with:\n  fedsync rollback web -n risk\n\n"),
        ("Soaking", json!({}), "why\n\n"),
        ("RollingOut", window, "bob: it opens at 2\n\n"),
        ("RollingOut", approval, "bob: digest 1 waits\nThe admin of bob ends the wait there with:\n  fedsync approve"),
    ];
    for (state, mut party, wanted) in cases {
        party["stage"] = json!("prod");
        let stages = json!([
            {"name": "canary", "state": "Complete", "clusters": 2, "updated": 2, "available": 2, "revision": 2},
            {"name": "prod", "state": state, "message": "why", "clusters": 10, "updated": 5, "available": 2},
        ]);
        let status = json!({"revision": 2, "phase": "Progressing", "stages": stages, "parties": [row("bob", party)]});
        let drawn = draw("web", &[observed("web", status)], None);
        assert!(drawn.contains("[##########]   2/2") && drawn.contains("[##+++-----]   2/10"), "{drawn}");
        assert!(drawn.contains(&format!("\nWaiting: {wanted}")), "{drawn}");
        assert_eq!(drawn.matches("Waiting: ").count(), 1);
    }
}

#[test]
fn no_field_can_send_control_codes_or_start_a_line() {
    let bad = "x\x1b[2J\u{9b}\r\u{202e}\nforged";
    let party = json!({
        "cluster": bad, "stage": bad, "role": bad, "phase": "Pending", "reason": "AwaitingApproval", "message": bad,
        "chart": bad, "images": [bad], "activePod": {"name": bad, "ip": bad},
        "endpoints": [{"kind": bad, "name": bad, "address": bad}],
        "causes": [{"object": bad, "reason": bad, "message": bad, "log": bad}],
    });
    for count in [1, 20] {
        let stages = json!([{"name": bad, "message": bad}]);
        let status = json!({"message": bad, "versions": bad, "stages": stages, "parties": vec![&party; count]});
        for flags in ["", "web", "--unhealthy", "--matrix"] {
            let drawn = draw(flags, &[observed("web", status.clone())], None);
            assert!(drawn.contains("x[2J") && !drawn.contains("\nforged"), "{drawn}");
            assert!(!drawn.contains(['\x1b', '\u{9b}', '\r', '\u{202e}']), "{drawn:?}");
        }
    }
}

#[test]
fn a_selector_that_matches_nothing_is_not_taken_for_an_empty_or_healthy_fleet() {
    assert_eq!(draw("-A -l team=b", &[], None), "No instances that match \"team=b\".");
    let (args, filter) = parse("--unhealthy --cluster-selector env=prdo");
    let filter = Filter { clusters: Some([].into()), ..filter };
    let text = args.request("risk").as_text(&[large()], &filter, Page::default());
    assert!(text.starts_with("No member matches"), "{text}");
}

#[test]
fn regions_are_drawn_with_their_leaves_and_each_cause_once() {
    let causes =
        json!([{"cluster": "north/edge-17", "phase": "Failed", "reason": "QuotaExceeded", "message": "no room"}]);
    let eu = json!({
        "phase": "Failed", "reason": "RegionFailing", "message": "it fails; edge-17: no room", "images": null,
        "leaves": {"total": 500, "available": 497, "failing": 1, "unknown": 2, "causes": causes},
    });
    let us = json!({"images": null, "leaves": {"total": 500, "available": 500}});
    let status = json!({
        "revision": 2, "phase": "Failed", "totalParties": 2, "availableParties": 1, "parties": [row("eu", eu), row("us", us)],
        "leaves": {"total": 1000, "available": 997, "failing": 1, "unknown": 2},
    });
    let instances = [observed("web", status)];
    let expected = [
        "risk/web  Failed  revision 2, 1/2 parties available",
        "997/1000 leaves available, 1 failing, 2 unknown",
        "├─ eu  Failed  revision 2, 497/500 leaves available, 1 failing, 2 unknown",
        "│    RegionFailing: it fails",
        "│    leaf north/edge-17 is Failed (QuotaExceeded): no room",
        "└─ us  Available  revision 2, 500/500 leaves available",
    ];
    assert_eq!(draw("web", &instances, Some(80)), expected.join("\n"));
    assert!(draw("", &instances, Some(80)).contains("1/2 (997/1000 leaves)"));
    assert!(draw("--unhealthy", &instances, Some(80)).contains("497/500 leaves"));
}
