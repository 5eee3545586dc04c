//! What bounds the load of many members on their initiator: the FlowSchemas, and the period that they are offered.

use std::time::Duration;

use fedsync::{
    api::names::{CONTROLLER, HEARTBEAT, MEMBER_ACCOUNT, SYSTEM_NAMESPACE},
    link::heartbeats::OFFERED_PERIOD,
    testbed::ControllerOptions,
};
use serde_json::{Value, json};

use crate::world::*;

/// Both parts need an initiator with flags of its own, and share it.
#[test]
fn members_have_their_own_priority_levels_and_keep_the_offered_period() {
    let w = World::shared("large-fleet");
    let dave = w.cluster("dave");
    dave.plane.add_api_server_flag("--enable-priority-and-fairness=true");
    dave.restart_api_server();
    // Against a budget of one heartbeat a minute, one member is a large fleet.
    dave.restart_controller_with(|options| {
        options.member_timeout = Duration::from_secs(40);
        options.args.push("--max-heartbeats-per-minute=1".to_owned());
    });
    let link = w.link_with(&dave, &w.bob, Default::default());

    only_members_land_in_their_levels(&dave, &link);
    the_period_and_the_timeout_grow(&dave, &link);
    the_timeout_shrinks_once_the_member_has_heard(&dave, &link);
}

/// The FlowSchema that the API server's answer names, for kubectl's last request as a ServiceAccount.
fn flow_schema_of(site: &Site, (namespace, account): (&str, &str), args: &[&str]) -> String {
    let kubeconfig = must(site.plane.service_account_kubeconfig(namespace, account));
    let log = site.kubectl(&[&["--kubeconfig", kubeconfig.to_str().unwrap(), "-v=8"], args].concat()).stderr;
    let (_, after_header) = log.rsplit_once("X-Kubernetes-Pf-Flowschema-Uid: ").unwrap();
    let uid = after_header.lines().next().unwrap().trim();
    let name = format!("jsonpath={{.items[?(@.metadata.uid=='{uid}')].metadata.name}}");
    site.kubectl(&["get", "flowschemas", "-o", &name]).checked().unwrap()
}

fn only_members_land_in_their_levels(initiator: &Site, link: &Link) {
    let outbox = link.outbox.ns.as_str();
    let member = (outbox, MEMBER_ACCOUNT);
    let mirrors = format!("/apis/fedsync.io/v1alpha1/namespaces/{outbox}/instancemirrors");
    let list = ["get", "--raw", &mirrors];
    eventually("the member is listed", || flow_schema_of(initiator, member, &list) == "fedsync-members");

    let beat = ["patch", "lease", HEARTBEAT, "-n", outbox, "--type=merge", "-p={}"];
    assert_eq!(flow_schema_of(initiator, member, &beat), "fedsync-heartbeats");
    let watch = format!("{mirrors}?watch=true&timeoutSeconds=1");
    assert_eq!(flow_schema_of(initiator, member, &["get", "--raw", &watch]), "fedsync-heartbeats");
    assert_eq!(flow_schema_of(initiator, member, &["get", "--raw", "/api/v1/nodes"]), "fedsync-members");
    assert_eq!(flow_schema_of(initiator, (SYSTEM_NAMESPACE, CONTROLLER), &beat), "service-accounts");
    assert_eq!(flow_schema_of(initiator, ("default", "default"), &list), "service-accounts");
}

fn times(link: &Link) -> Value {
    link.outbox.json("MemberCluster", &link.member)["status"]["heartbeat"].take()
}

fn lease_annotation(link: &Link, key: &str) -> Value {
    link.outbox.json("Lease", HEARTBEAT)["metadata"]["annotations"][key].clone()
}

fn the_period_and_the_timeout_grow(initiator: &Site, link: &Link) {
    eventually("the member accepts the offer", || {
        lease_annotation(link, "fedsync.io/cadence").as_str().is_some_and(|said| said.ends_with(" 80000"))
    });
    assert_eq!(times(link), json!({"periodSeconds": 80, "offeredPeriodSeconds": 80, "timeoutSeconds": 320}));
    let finding = initiator.finding(&format!("member/{}", link.member), "heartbeat");
    mentions(finding["message"].as_str().unwrap(), &["every 80 s", "timeout of 320 s"]);

    // A restart writes nothing. The member's own period is a second, and one heartbeat may come at any time, since
    // members spread over their new period.
    let mark = initiator.audit_mark();
    initiator.restart_controller_with(|_| {});
    stays(Duration::from_secs(3), || assert_eq!(times(link)["timeoutSeconds"], 320));
    let mut writes = initiator.requests_since(mark);
    writes.retain(|request| request.is_write() && request.namespace != SYSTEM_NAMESPACE);
    assert!(writes.len() <= 1 && writes.iter().all(|write| write.resource == "leases"), "{writes:?}");
}

fn the_timeout_shrinks_once_the_member_has_heard(initiator: &Site, link: &Link) {
    initiator.restart_controller_with(|options| *options = ControllerOptions::default());
    // The member hears in the answer to a heartbeat, which a change of this field brings on.
    let mut renders_charts = true;
    eventually("the timeout is short again", || {
        renders_charts = !renders_charts;
        link.set_policy(json!({"renderCharts": renders_charts}));
        assert_eq!(times(link), json!({"periodSeconds": 1, "timeoutSeconds": 8}));
    });
    assert_eq!(lease_annotation(link, OFFERED_PERIOD), Value::Null);
    assert!(!initiator.log().contains("the member is not ready"));
}
