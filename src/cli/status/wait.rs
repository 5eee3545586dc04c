//! `--wait`: follows an instance until its present spec has an outcome.

use std::time::Duration;

use anyhow::{anyhow, bail};
use tokio::time::{Instant, timeout_at};

use super::board::{Board, Entry};
use crate::{
    api::{ConditionType, PartyRow, Phase, Reason},
    cli::{instance::Edited, output},
    runtime::{conditions, rest::Rest},
};

#[derive(clap::Args)]
#[group(id = "waiting")]
pub struct Args {
    /// Wait until every party is available. Exits with 1 if the instance fails, is rolled back, or the time is up
    #[arg(long, requires = "name")]
    pub wait: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "5m", requires = "wait", value_parser = crate::cli::run::duration)]
    timeout: Duration,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Available,
    Open(String),
    Failed(String),
}

/// No summary from before `generation` counts.
fn verdict(entry: &Entry, generation: i64) -> Verdict {
    let Some(summary) = entry.current().filter(|summary| summary.observed_generation >= generation) else {
        return Verdict::Open("the controller has not seen the latest change; `fedsync doctor` checks it".to_owned());
    };
    let instance = entry.instance.as_deref();
    let status = instance.and_then(|instance| instance.status.as_ref());
    let stalled = status.is_some_and(|status| {
        status.observed_generation == Some(summary.observed_generation)
            && status.phase == Some(summary.phase)
            && conditions::holds(&status.conditions, ConditionType::Stalled)
    });
    let held = instance.is_some_and(|instance| instance.spec.as_ref().is_ok_and(|spec| spec.suspend))
        && summary.parties.iter().any(|row| row.report.reason == Some(Reason::Suspended));
    let message = summary.message.clone();
    match summary.phase {
        _ if summary.reason == Some(Reason::RolledBack) => Verdict::Failed(message),
        Phase::Available => Verdict::Available,
        Phase::Failed => Verdict::Failed(message),
        Phase::Terminating => Verdict::Failed("it is being deleted".to_owned()),
        _ if stalled => Verdict::Failed(message),
        _ if held => Verdict::Failed("spec.suspend holds back changes".to_owned()),
        phase => Verdict::Open(format!("it is {phase}: {message}")),
    }
}

impl Args {
    /// `look` is called after each change.
    pub(super) async fn outcome(
        &self,
        board: &Board,
        name: &str,
        generation: i64,
        mut look: impl FnMut(&Entry) -> anyhow::Result<()>,
    ) -> anyhow::Result<Entry> {
        let deadline = Instant::now() + self.timeout;
        loop {
            let entry = board.entries().pop().ok_or_else(|| anyhow!("instance {name:?} was deleted"))?;
            look(&entry)?;
            let open = match verdict(&entry, generation) {
                Verdict::Available => return Ok(entry),
                Verdict::Failed(why) => bail!("instance {name:?} did not become available: {why}"),
                Verdict::Open(why) => why,
            };
            if Instant::now() >= deadline || timeout_at(deadline, board.next_change()).await.is_err() {
                let why = board.failure().map_or(open, |failure| format!("the cluster cannot be watched: {failure}"));
                bail!("timed out after {:?} waiting for instance {name:?}: {why}", self.timeout);
            }
        }
    }

    /// What follows every edit: a word on a suspended instance, and the wait if it was asked for.
    pub async fn after(&self, rest: &Rest, name: &str, edited: &Edited) -> anyhow::Result<()> {
        self.after_checking(rest, name, edited, |_| Ok(())).await
    }

    /// As [`Self::after`]. Once all parties are available, `check` has the last word on them.
    pub async fn after_checking(
        &self,
        rest: &Rest,
        name: &str,
        edited: &Edited,
        check: impl FnOnce(&[PartyRow]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if edited.suspended && edited.changed {
            output::note("This has no effect yet: spec.suspend holds back changes until it is set to false.");
        }
        if !self.wait {
            return Ok(());
        }
        let board = Board::open(rest, Some(rest.default_namespace()), Some(name)).await?;
        let last = self.outcome(&board, name, edited.generation, |_| Ok(())).await?;
        check(last.current().map_or(&[], |summary| &summary.parties))?;
        output::say("Every party is available.")
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::*;
    use crate::runtime::store::Cached;

    fn entry(owner: &str, status: Value) -> Entry {
        let owners = json!([{"apiVersion": "v", "kind": "K", "name": "a", "uid": owner}]);
        let summary = json!({"metadata": {"ownerReferences": owners}, "status": status});
        Entry {
            summary: Some(Arc::new(Cached::read(&summary.to_string()))),
            instance: Some(Arc::new(Cached::read(r#"{"metadata": {"uid": "now", "generation": 2}}"#))),
            ..Entry::default()
        }
    }

    #[test]
    fn only_a_summary_of_the_present_spec_counts() {
        for phase in ["Available", "Failed"] {
            let at = |generation: i64| json!({"observedGeneration": generation, "phase": phase});
            assert!(matches!(verdict(&entry("now", at(1)), 0), Verdict::Open(_)));
            assert!(matches!(verdict(&entry("now", at(2)), 3), Verdict::Open(_)));
            assert!(matches!(verdict(&entry("earlier", at(9)), 0), Verdict::Open(_)));
            assert!(!matches!(verdict(&entry("now", at(2)), 2), Verdict::Open(_)));
        }
    }

    #[test]
    fn a_rollback_is_a_failure_though_all_is_available() {
        let status =
            |reason| json!({"observedGeneration": 2, "phase": "Available", "reason": reason, "message": "why"});
        assert_eq!(verdict(&entry("now", status("RolledBack")), 0), Verdict::Failed("why".into()));
        assert_eq!(verdict(&entry("now", status("PolicyDenied")), 0), Verdict::Available);
    }
}
