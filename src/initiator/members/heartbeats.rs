//! Remembers the heartbeats that this process has seen arrive.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, OnceLock},
    time::Duration,
};

use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{budget, history::History};
use crate::{
    api::names,
    link::heartbeats::{Beat, OFFERED_PERIOD},
    runtime::{
        failure::{Failure, found},
        leadership::{Leadership, TermLocal},
        rest::Rest,
        store::{Key, Store},
        timing::Timing,
        writer::MetadataPatch,
    },
};

pub struct Heartbeats {
    pub(super) leases: Arc<Store<Beat>>,
    /// How long a member may be silent, unless it has been granted a longer period.
    pub(super) timeout: Duration,
    leadership: Leadership,
    by_member: TermLocal<HashMap<String, History>>,
    listening_since: OnceLock<Instant>,
    /// The ready members that have been granted a longer period, by that period.
    slowed: Mutex<BTreeSet<(Duration, String)>>,
}

impl Heartbeats {
    pub fn new(leadership: &Leadership, leases: Arc<Store<Beat>>, timeout: Duration) -> Self {
        let by_member = TermLocal::new(leadership);
        Self {
            leases,
            timeout,
            leadership: leadership.clone(),
            by_member,
            listening_since: OnceLock::new(),
            slowed: Mutex::default(),
        }
    }

    /// Call it when the caches are filled. Silence before that says nothing about a member.
    pub fn start_listening(&self) {
        self.listening_since.get_or_init(Instant::now);
    }

    /// How long heartbeats could have been heard with no break. A replica that was paused may have been frozen.
    pub fn listening_for(&self) -> Duration {
        let since_start = self.listening_since.get().map(Instant::elapsed).unwrap_or_default();
        since_start.min(self.leadership.leading_for())
    }

    /// How long ago the member's last heartbeat arrived or, if none has, how long one was waited for.
    pub fn age(&self, member: &str) -> Duration {
        let heard = self.by_member.lock().get(member).map(|history| history.last_at.elapsed());
        heard.unwrap_or_else(|| self.listening_for())
    }

    /// How long it takes until all members that fell silent together are known to be silent.
    pub fn notices_within(&self, timing: Timing) -> Duration {
        let longest = self.slowed.lock().last().map(|(period, _)| *period).unwrap_or_default();
        budget::timeout_for(longest, timing.member_timeout) + longest.max(timing.heartbeat_period)
    }

    /// Takes in the period that a member is granted while it is ready, from before a change and after it.
    pub(super) fn note_grant(&self, member: &str, before: Option<Duration>, after: Option<Duration>) {
        let mut slowed = self.slowed.lock();
        if let Some(period) = before {
            slowed.remove(&(period, member.to_owned()));
        }
        if let Some(period) = after {
            slowed.insert((period, member.to_owned()));
        }
    }

    pub(super) fn history(&self, member: &str) -> Option<History> {
        self.by_member.lock().get(member).cloned()
    }

    /// The member's Lease as the cache has it, whether or not it was seen to change.
    pub(super) fn lease(&self, member: &str) -> Option<Arc<Beat>> {
        self.leases.get(&lease_of(member))
    }

    /// Asks the server for the member's Lease. One that has been renewed arrives as it would through the watch.
    pub(super) async fn ask_server(&self, rest: &Rest, member: &str) -> Result<(), Failure> {
        self.leases.writer::<Lease>(rest).refresh(&lease_of(member)).await
    }

    /// Puts an offer on the member's Lease or takes it off, unless that is done.
    pub(super) async fn offer(&self, rest: &Rest, member: &str, period: Option<Duration>) -> Result<(), Failure> {
        if self.lease(member).is_none_or(|lease| lease.offered_period == period) {
            return Ok(());
        }
        let seconds = period.map(|period| period.as_secs().to_string());
        let patch = MetadataPatch { annotations: [(OFFERED_PERIOD.to_owned(), seconds)].into(), ..Default::default() };
        found(self.leases.writer::<Lease>(rest).patch_metadata(&lease_of(member), &patch).await)?;
        Ok(())
    }

    /// Takes in a heartbeat, and says whether it tells more than that the member is still there.
    pub(super) fn record(&self, member: &str, beat: &Beat, timeout: Duration) -> bool {
        let mut by_member = self.by_member.lock();
        let Some(history) = by_member.get_mut(member) else {
            by_member.insert(member.to_owned(), History::new(beat.clone(), Instant::now()));
            return true;
        };
        let is_news = history.last.sender != beat.sender
            || history.last.capabilities != beat.capabilities
            || history.last.cadence != beat.cadence
            || history.last.stale_reports != beat.stale_reports
            || (beat.chart_support.is_some() && history.last.chart_support != beat.chart_support);
        history.record(beat.clone(), Instant::now(), timeout);
        is_news
    }

    pub(super) fn forget(&self, member: &str) {
        self.by_member.lock().remove(member);
    }
}

fn lease_of(member: &str) -> Key {
    Key::new(&names::outbox(member), names::HEARTBEAT)
}
