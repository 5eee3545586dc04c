//! The soak's faults. They are dealt from shuffled decks, so that even a short run meets every kind.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use k8s_openapi::jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::stage::{Member, Stage};
use crate::testbed::{Answer, Fault};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    Link(Fault),
    Kill,
    ApiServerRestart,
    Compaction,
    /// A snapshot of the initiator, more changes, and then the restore.
    Restore,
}

pub const ON_LINKS: [Trouble; 12] = [
    Trouble::Link(Fault::Cut),
    Trouble::Link(Fault::Stall),
    Trouble::Link(Fault::StallOpenWatches),
    Trouble::Link(Fault::Delay(Duration::from_millis(500))),
    Trouble::Link(Fault::LoseResponses),
    Trouble::Link(Fault::Answer(Answer::Unauthorized)),
    Trouble::Link(Fault::Answer(Answer::Forbidden)),
    Trouble::Link(Fault::Answer(Answer::NotFound)),
    Trouble::Link(Fault::Answer(Answer::Gone)),
    Trouble::Link(Fault::Answer(Answer::TooManyRequests { retry_after_seconds: 2 })),
    Trouble::Link(Fault::Answer(Answer::InternalError)),
    Trouble::Link(Fault::Answer(Answer::GatewayPage)),
];

pub const ON_CLUSTERS: [Trouble; 4] = [Trouble::Kill, Trouble::ApiServerRestart, Trouble::Compaction, Trouble::Restore];

/// One fault after another. Two lanes run at once, so that faults overlap.
pub struct Lane {
    pub kinds: Vec<Trouble>,
    deck: Vec<Trouble>,
    rng: Rng,
    longest: Duration,
    pub dealt: Vec<Trouble>,
}

impl Lane {
    pub fn new(kinds: &[Trouble], rng: Rng, longest: Duration) -> Self {
        Self { kinds: kinds.to_vec(), deck: Vec::new(), rng, longest, dealt: Vec::new() }
    }

    /// Goes on until `end`, and at least through its first deck. No fault is in force when it returns.
    pub async fn run(&mut self, stage: &Stage, end: Instant) -> Result<()> {
        while Instant::now() < end || self.dealt.len() < self.kinds.len() {
            if self.deck.is_empty() {
                self.deck.clone_from(&self.kinds);
                self.rng.shuffle(&mut self.deck);
            }
            let (Some(trouble), Some(victim)) = (self.deck.pop(), self.rng.choice(&stage.members)) else { break };
            sleep(self.longest.mul_f64(self.rng.f64() / 2.0)).await;
            inflict(stage, victim, trouble, self.longest.mul_f64(0.1 + 0.9 * self.rng.f64())).await?;
            self.dealt.push(trouble);
        }
        Ok(())
    }
}

async fn inflict(stage: &Stage, victim: &Member, trouble: Trouble, lasting: Duration) -> Result<()> {
    let Member { cluster, proxy, .. } = victim;
    match trouble {
        Trouble::Link(fault) => {
            proxy.set(fault);
            sleep(lasting).await;
            proxy.set(Fault::Pass);
            Ok(())
        }
        Trouble::Kill => {
            cluster.controller.process().kill();
            sleep(lasting).await;
            cluster.controller.start().await
        }
        Trouble::Compaction => cluster.plane.compact().await,
        Trouble::ApiServerRestart if cluster.name() != stage.initiator().name() => {
            cluster.plane.restart_api_server().await
        }
        Trouble::ApiServerRestart => {
            let _paused = stage.ledger.lock().await;
            cluster.plane.restart_api_server().await?;
            stage.await_initiator().await
        }
        Trouble::Restore => {
            let plane = &stage.initiator().plane;
            let (snapshot, backup) = {
                let ledger = stage.ledger.lock().await;
                (plane.snapshot().await?, ledger.instances.clone())
            };
            sleep(lasting).await;
            let mut ledger = stage.ledger.lock().await;
            ledger.restore(backup, Timestamp::now());
            plane.restore(&snapshot).await?;
            stage.await_initiator().await
        }
    }
}
