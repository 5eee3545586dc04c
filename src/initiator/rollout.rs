//! Decides which clusters a staged rollout changes next. It keeps no state of its own: all that it goes by is on the
//! mirrors, so it survives a restart.

use std::time::Duration;

use crate::api::{OnUnreachable, Rollout};

/// Where one cluster stands.
#[derive(Clone, Debug, PartialEq)]
pub enum Stand {
    /// The rollout has nothing to do there.
    Apart,
    /// It still has to change.
    Due,
    /// It has changed, or is about to, and is not available.
    Changing,
    /// It has changed, and has been available for this long.
    Available(Duration),
    Failed(String),
}

#[derive(Clone, Debug)]
pub struct Cluster<'a> {
    pub name: &'a str,
    pub reachable: bool,
    pub stand: Stand,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turns<'a> {
    /// Due clusters that may change now.
    pub start: Vec<&'a str>,
    /// What the other due clusters wait for.
    pub waiting: String,
    /// The failure that stops the rollout.
    pub halted: Option<String>,
    /// Every cluster has changed and has been available for long enough.
    pub finished: bool,
    /// When a cluster will have been available for long enough.
    pub again_in: Option<Duration>,
}

/// `clusters` are in party order.
pub fn turns<'a>(rollout: &Rollout, clusters: &[Cluster<'a>]) -> Turns<'a> {
    let min_ready = Duration::from_secs(rollout.min_ready_seconds.try_into().unwrap_or_default());
    let waits = rollout.on_unreachable == OnUnreachable::Wait;
    let mut turns = Turns { finished: true, ..Turns::default() };
    let mut busy = Vec::new();
    for Cluster { name, reachable, stand } in clusters {
        match stand {
            Stand::Apart => continue,
            Stand::Available(since) if *reachable && *since >= min_ready => continue,
            Stand::Failed(why) => {
                turns.halted.get_or_insert_with(|| format!("the rollout is halted at {name}: {why}"));
            }
            Stand::Due => {}
            _ if !reachable => busy.extend(waits.then(|| format!("{name}, which is unreachable"))),
            Stand::Changing => busy.push(format!("{name} to become available")),
            Stand::Available(since) => {
                busy.push(format!("{name} to stay available for {} s", min_ready.as_secs()));
                let left = min_ready.saturating_sub(*since);
                turns.again_in = Some(turns.again_in.map_or(left, |sooner| sooner.min(left)));
            }
        }
        turns.finished = false;
    }
    if let Some(halted) = &turns.halted {
        turns.waiting.clone_from(halted);
        return turns;
    }
    let slots = rollout.max_concurrent.and_then(|slots| usize::try_from(slots).ok()).unwrap_or(1);
    for Cluster { name, reachable, .. } in clusters.iter().filter(|cluster| cluster.stand == Stand::Due) {
        if busy.len() >= slots {
            break;
        } else if *reachable {
            turns.start.push(name);
            busy.push(format!("{name} to become available"));
        } else if waits {
            busy.insert(0, format!("{name}, which is unreachable"));
            break;
        }
    }
    turns.waiting = busy.first().map(|first| format!("the rollout waits for {first}")).unwrap_or_default();
    turns
}

#[cfg(test)]
mod tests {
    use super::{Stand::*, *};

    /// An upper-case name is an unreachable cluster.
    fn plan(rollout: serde_json::Value, stands: &[(&'static str, Stand)]) -> Turns<'static> {
        let clusters: Vec<_> = stands
            .iter()
            .map(|(name, stand)| Cluster { name, reachable: name.to_lowercase() == *name, stand: stand.clone() })
            .collect();
        turns(&serde_json::from_value(rollout).unwrap(), &clusters)
    }

    #[test]
    fn clusters_change_in_order_within_the_limit() {
        let two = || serde_json::json!({"maxConcurrent": 2});
        assert_eq!(plan(two(), &[("a", Due), ("b", Due), ("c", Due)]).start, ["a", "b"]);
        assert_eq!(plan(two(), &[("a", Due), ("b", Due), ("c", Changing)]).start, ["a"]);
        assert_eq!(plan(two(), &[("a", Available(Duration::ZERO)), ("b", Changing), ("c", Due)]).start, ["c"]);
    }

    #[test]
    fn the_next_waits_out_min_ready_seconds() {
        let after = |s| {
            plan(serde_json::json!({"minReadySeconds": 30}), &[("a", Available(Duration::from_secs(s))), ("b", Due)])
        };
        assert_eq!((after(10).start.len(), after(10).again_in), (0, Some(Duration::from_secs(20))));
        assert_eq!(after(30).start, ["b"]);
    }

    #[test]
    fn a_failure_halts_it_even_with_room_to_spare() {
        let turns = plan(serde_json::json!({"maxConcurrent": 5}), &[("a", Failed("Invalid".into())), ("b", Due)]);
        assert_eq!((turns.start.len(), turns.halted.as_deref()), (0, Some("the rollout is halted at a: Invalid")));
    }

    #[test]
    fn an_unreachable_cluster_is_skipped_or_waited_for() {
        for stand in [Due, Changing] {
            let stands = [("A", stand), ("b", Due)];
            let skipping = plan(serde_json::json!({}), &stands);
            assert_eq!((skipping.start, skipping.finished), (vec!["b"], false));
            let waiting = plan(serde_json::json!({"onUnreachable": "Wait"}), &stands);
            assert_eq!(
                (waiting.start.len(), waiting.waiting.as_str()),
                (0, "the rollout waits for A, which is unreachable")
            );
        }
    }
}
