//! `fedsync doctor`

mod installation;
mod links;

use std::process::ExitCode;

use anyhow::Context;
use serde::Serialize;

use super::{
    output::{self, Format},
    target::Target,
};
use crate::{
    link,
    runtime::{failure::Failure, text},
};

const MAX_TEXT: usize = 1024;

#[derive(clap::Args)]
pub struct Args {
    /// Print the findings as data
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Check {
    Crds,
    Name,
    Rbac,
    Controller,
    Credential,
    Reachability,
    Heartbeat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    Warning,
    Failed,
}

#[derive(Clone, Debug, Serialize)]
struct Finding {
    check: Check,
    /// `cluster`, `initiator/<alias>` or `member/<name>`.
    subject: String,
    verdict: Verdict,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    remedy: Option<String>,
}

#[derive(Serialize)]
struct Report {
    healthy: bool,
    findings: Vec<Finding>,
}

/// A check of one subject, which has yet to get its verdict.
#[derive(Clone, Copy)]
struct Probe<'a>(Check, &'a str);

impl Probe<'_> {
    fn finding(self, verdict: Verdict, message: &str, remedy: Option<&str>) -> Finding {
        let (message, remedy) = (text::line(message, MAX_TEXT), remedy.map(|remedy| text::line(remedy, MAX_TEXT)));
        Finding { check: self.0, subject: self.1.to_owned(), verdict, message, remedy }
    }

    fn ok(self, message: &str) -> Finding {
        self.finding(Verdict::Ok, message, None)
    }

    fn warning(self, message: &str, remedy: &str) -> Finding {
        self.finding(Verdict::Warning, message, Some(remedy))
    }

    fn failed(self, message: &str, remedy: &str) -> Finding {
        self.finding(Verdict::Failed, message, Some(remedy))
    }

    /// A check that cannot be made fails, and the others are still made.
    async fn run(self, check: impl AsyncFnOnce(Self) -> Result<Finding, Failure>) -> Finding {
        check(self).await.unwrap_or_else(|failure| self.unchecked(&failure))
    }

    fn unchecked(self, failure: &Failure) -> Finding {
        let remedy = match failure.code() {
            Some(401 | 403) => "run this command as the cluster's admin",
            Some(404) => "run `fedsync install`",
            _ => "check the cluster's API server, and run this command again",
        };
        self.failed(&format!("cannot be checked: {failure}"), remedy)
    }
}

pub async fn run(target: &Target, args: &Args) -> anyhow::Result<ExitCode> {
    let rest = target.connect().await?;
    link::cluster_uid(&rest).await.context("cannot read from the cluster")?;
    let mut findings = installation::examine(&rest).await;
    let passed = |check| findings.iter().any(|found| found.check == check && found.verdict != Verdict::Failed);
    if passed(Check::Crds) {
        let controller_runs = passed(Check::Controller);
        findings.extend(links::examine(&rest, controller_runs).await);
    }
    let report = Report { healthy: findings.iter().all(|found| found.verdict != Verdict::Failed), findings };
    match args.output {
        Some(format) => output::value(&report, format)?,
        None => output::say(&describe(&report.findings))?,
    }
    Ok(if report.healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe(findings: &[Finding]) -> String {
    let rows = findings.iter().flat_map(|found| {
        let [verdict, check] = [format!("{:?}", found.verdict), format!("{:?}", found.check)].map(|w| w.to_lowercase());
        let remedy = found.remedy.as_ref().map(|remedy| ["", "", "", &format!("remedy: {remedy}")].map(str::to_owned));
        std::iter::once([verdict, found.subject.clone(), check, found.message.clone()]).chain(remedy)
    });
    output::table(["VERDICT", "SUBJECT", "CHECK", "MESSAGE"], rows)
}
