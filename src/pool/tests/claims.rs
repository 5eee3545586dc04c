//! A claim's next write, from each state that a crash can leave.

use super::*;
use crate::pool::{
    claim::{self, Step},
    stock::Claim,
};

struct Case {
    claim: Value,
    pool: Option<Pool>,
    held: Vec<Unit>,
    free: Vec<Unit>,
    reserved: Vec<&'static str>,
    now: i64,
}

fn case(spec: Value, free: &[Unit]) -> Case {
    let metadata = json!({"name": "c", "namespace": "ns", "uid": "claim", "creationTimestamp": at(100)});
    let mut claim = json!({"metadata": metadata, "spec": {"pool": "warm"}});
    json_patch::merge(&mut claim["spec"], &spec);
    let pool = Some(pool(json!({"clusters": [{"selector": {}}]})));
    Case { claim, pool, held: Vec::new(), free: free.to_vec(), reserved: Vec::new(), now: 100 }
}

impl Case {
    /// Makes the next write, and describes it.
    fn step(&mut self) -> Option<String> {
        let plan = claim::plan(&claim::Observed {
            claim: &Claim::read(&self.claim.to_string()),
            pool: self.pool.as_ref(),
            held: &self.held,
            free: &self.free,
            reserved: &self.reserved.iter().copied().collect(),
            secret: None,
            fleet: &fleet(),
            refused: None,
            seen: at(100),
            now: at(self.now),
        });
        Some(match plan.step? {
            Step::Record(name) => {
                self.claim["metadata"]["annotations"][labels::CANDIDATE] = json!(name);
                self.claim["metadata"]["finalizers"] = json!([labels::FINALIZER]);
                "record".to_owned()
            }
            Step::Lock(unit, source, _) => {
                self.free.retain(|other| other.name() != unit.name());
                self.held.push(unit.clone());
                format!("lock {} {source:?}", unit.name())
            }
            Step::Create { name, cluster, .. } => {
                self.held.push(unit(&name, &cluster, starting(), json!({})));
                format!("create on {cluster}")
            }
            Step::Status(status) => {
                self.claim["status"] = json!(status);
                format!("{:?}{}", status.phase.unwrap(), status.reason.map(|r| format!(" {r}")).unwrap_or_default())
            }
            Step::Delete(unit) => {
                self.held.retain(|other| other.name() != unit.name());
                format!("delete {}", unit.name())
            }
            Step::SetAside(kept) => {
                self.held.retain(|other| other.name() != kept.name());
                self.held.push(unit(kept.name(), "bob", ready(), json!({"annotations": {labels::FAILED: "true"}})));
                format!("keep {}", kept.name())
            }
            Step::Expire => "expire".to_owned(),
        })
    }

    fn run(&mut self) -> String {
        std::iter::from_fn(|| self.step()).take(12).collect::<Vec<_>>().join(", ")
    }

    fn run_at(&mut self, now: i64) -> String {
        self.now = now;
        self.run()
    }
}

fn stuck(reason: Reason) -> State {
    State::Stuck(Why::new(reason, "no"))
}

#[test]
fn a_plain_claim_takes_three_writes_and_the_best_instance_that_nobody_else_wants() {
    let mut case =
        case(json!({}), &[warm("lost", "dave"), outdated("old", "bob"), warm("taken", "bob"), warm("a", "bob")]);
    case.reserved = vec!["taken"];
    assert_eq!(case.run(), "record, lock a Warm, Bound");
    assert_eq!(case.claim["status"]["podIP"], "127.0.0.1");
}

#[test]
fn a_recorded_candidate_is_kept_to_unless_another_claim_got_it() {
    let mut case = case(json!({}), &[warm("a", "bob")]);
    case.step();
    case.free.insert(0, unit("better", "bob", ready(), json!({"creationTimestamp": at(0)})));
    assert_eq!(case.step().unwrap(), "lock a Warm");
    case.held.clear();
    assert_eq!(case.run(), "record, lock better Warm, Bound");
    // The first lock turns out to have gone through after all.
    case.held.insert(0, warm("a", "bob"));
    assert_eq!(case.run(), "delete a");
}

#[test]
fn a_create_that_may_have_been_made_is_finished_though_the_pool_has_refilled() {
    let mut case = case(json!({"cluster": "carol"}), &[warm("elsewhere", "bob")]);
    case.step();
    case.free.push(warm("a", "carol"));
    assert_eq!(case.run(), "create on carol, Preparing Progressing");
}

#[test]
fn a_starting_instance_is_taken_only_once_it_is_old_enough() {
    let spec = json!({"speculateAfter": "15s", "createOnEmpty": false});
    let mut case = case(spec, &[unit("a", "bob", starting(), json!({}))]);
    assert_eq!(case.run(), "Pending PoolEmpty");
    assert_eq!(case.run_at(105), "record, lock a Starting, Preparing Progressing");
    assert_eq!(case.run_at(160), "Failed TimedOut, delete a");
}

#[test]
fn failures_try_another_ever_more_slowly_until_the_timeout() {
    for (keep, verb) in [(false, "delete"), (true, "keep")] {
        let cold = ["a", "b", "c"].map(|name| unit(name, "bob", starting(), json!({})));
        let mut case = case(json!({"keepFailed": keep, "speculateAfter": "0s"}), &cold);
        let fail = |case: &mut Case| {
            case.held.last_mut().unwrap().state = stuck(Reason::InitFailed);
            case.run()
        };
        case.run();
        assert_eq!(
            fail(&mut case),
            format!("Pending InitFailed, {verb} a, record, lock b Starting, Preparing Progressing")
        );
        assert_eq!(fail(&mut case), format!("Pending InitFailed, {verb} b"));
        assert_eq!(case.run_at(101), "record, lock c Starting, Preparing Progressing");
        assert_eq!(case.run_at(160), format!("Failed InitFailed, {verb} c"));
    }
}

#[test]
fn a_member_that_refuses_is_not_asked_again() {
    let mut case = case(json!({"cluster": "bob"}), &[]);
    case.run();
    case.held[0].state = stuck(Reason::AwaitingApproval);
    assert!(case.run().ends_with(", Failed AwaitingApproval"));
    assert!(case.held.is_empty());
}

#[test]
fn a_bound_claim_never_gives_up_its_instance_or_gets_another() {
    let mut case = case(json!({"ttl": "1h"}), &[warm("a", "bob"), warm("b", "bob")]);
    case.run();
    (case.pool, case.held[0].state) = (None, stuck(Reason::MemberUnreachable));
    assert_eq!(case.run_at(900), "Bound MemberUnreachable");
    case.held.clear();
    assert_eq!(case.run(), "Failed InstanceLost");
    case.now = 3700;
    assert_eq!(case.step().unwrap(), "expire");
}

#[test]
fn a_claim_that_cannot_be_served_says_why_and_takes_nothing() {
    let outcome = |spec, pool| {
        let mut case = Case { pool, ..case(spec, &[warm("a", "bob")]) };
        format!("{} | {}", case.run(), case.run_at(160))
    };
    let with = |spec| Some(pool(spec));
    let token = || json!({"tokenSecret": {"name": "t"}});
    assert_eq!(outcome(json!({}), None), "Pending PoolNotFound | Failed PoolNotFound");
    assert_eq!(outcome(token(), with(json!({}))), "Failed Invalid | ");
    assert_eq!(outcome(token(), with(json!({"init": {"port": 80}}))), "Pending TokenNotFound | Failed TokenNotFound");
    assert_eq!(outcome(json!({"image": "b"}), with(json!({"instance": {"template": null}}))), "Failed Invalid | ");
    assert_eq!(outcome(json!({"cluster": "carol"}), with(json!({}))), "Pending NoParties | Failed NoParties");
    let lost = with(json!({"clusters": [{"cluster": "dave"}]}));
    assert_eq!(outcome(json!({}), lost), "Pending MemberUnreachable | Failed MemberUnreachable");
}
