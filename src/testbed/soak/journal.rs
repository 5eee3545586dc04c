//! Judges each Deployment that is seen on a member while a round goes on, and counts what really happened there.
//!
//! It goes by what the soak has asked for and promoted, and by the Deployments. It never reads an instance's status.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use super::{
    desired::STEADY,
    report::Happening,
    version::{CANARY, CANARY_SOAK, OnMember, Version},
};
use crate::api::Approval;

/// How much later than the canary's own controller the soak may learn that a Deployment is available.
const WATCH_LAG: Duration = Duration::from_secs(2);

/// A Deployment at one moment.
#[derive(Clone, Debug, Default)]
pub struct Sighting {
    pub uid: String,
    pub image: String,
    pub replicas: i32,
    pub is_available: bool,
    pub chart_version: Option<String>,
}

#[derive(Default)]
pub struct Journal {
    /// By instance and image.
    releases: BTreeMap<(String, String), Release>,
    /// By instance, the most replicas that any version has asked of one member.
    greatest_shares: BTreeMap<String, i32>,
    last_seen: BTreeMap<OnMember, Sighting>,
    /// Since when the canary's Deployments have been watched with no break.
    canary_watched_since: Option<Instant>,
    pub happenings: BTreeMap<Happening, usize>,
    pub violations: Vec<String>,
}

/// One image of one instance, on its way through the stages.
struct Release {
    gate: Option<Approval>,
    asked_at: Instant,
    /// A version with this image left the canary out, so the first stage had nothing to wait for.
    had_no_canary: bool,
    available_on_canary_at: Option<Instant>,
    is_promoted: bool,
    is_past_the_gate: bool,
}

impl Journal {
    /// Called before the version is written.
    pub fn note_version(&mut self, instance: &str, version: &Version, now: Instant) {
        let release = self.releases.entry((instance.to_owned(), version.image())).or_insert(Release {
            gate: version.style.gate,
            asked_at: now,
            had_no_canary: false,
            available_on_canary_at: None,
            is_promoted: false,
            is_past_the_gate: false,
        });
        release.had_no_canary |= !version.members.contains(CANARY);
        let greatest = self.greatest_shares.entry(instance.to_owned()).or_default();
        *greatest = version.replicas.max(*greatest);
    }

    /// Called before the promotion is written.
    pub fn note_promotion(&mut self, instance: &str, image: &str) {
        if let Some(release) = self.releases.get_mut(&(instance.to_owned(), image.to_owned())) {
            release.is_promoted = true;
        }
    }

    /// `since` is `None` while the member's watch is broken.
    pub fn note_watch(&mut self, member: &str, since: Option<Instant>) {
        if member == CANARY {
            self.canary_watched_since = since;
        }
    }

    pub fn note_sighting(&mut self, party: OnMember, sighting: Sighting, now: Instant) {
        if let Err(violation) = self.judge_image(&party, &sighting, now) {
            self.violations.push(format!("{} on {} has {}, {violation}", party.name, party.member, sighting.image));
        }
        if party.name == STEADY && sighting.replicas < Version::steady().replicas {
            self.violations.push(format!("{STEADY} on {} lost its own share", party.member));
        }
        let before = self.last_seen.remove(&party).filter(|before| before.uid == sighting.uid);
        self.count_stand_in(&party.name, before.as_ref(), &sighting);
        self.count_chart_change(before.as_ref(), &sighting);
        self.last_seen.insert(party, sighting);
    }

    pub fn count(&mut self, happening: Happening) {
        *self.happenings.entry(happening).or_default() += 1;
    }

    fn judge_image(&mut self, party: &OnMember, sighting: &Sighting, now: Instant) -> Result<(), &'static str> {
        let key = (party.name.clone(), sighting.image.clone());
        let release = self.releases.get_mut(&key).ok_or("which nobody asked for")?;
        if party.member == CANARY {
            if sighting.is_available {
                release.available_on_canary_at.get_or_insert(now);
            }
            return Ok(());
        }
        let (Some(gate), false) = (release.gate, release.is_past_the_gate) else { return Ok(()) };
        release.is_past_the_gate = true;
        let has_soaked = release.available_on_canary_at.is_some_and(|since| now + WATCH_LAG >= since + CANARY_SOAK);
        let may_have_soaked_unseen = self.canary_watched_since.is_none_or(|since| since > release.asked_at);
        match gate {
            _ if release.is_promoted => self.count(Happening::PassedByPromotion),
            Approval::Manual => return Err("which nobody has promoted"),
            _ if has_soaked => self.count(Happening::PassedBySoak),
            _ if release.had_no_canary || may_have_soaked_unseen => {}
            _ => return Err("which has not soaked on the canary"),
        }
        Ok(())
    }

    fn count_stand_in(&mut self, instance: &str, before: Option<&Sighting>, now: &Sighting) {
        let greatest_share = self.greatest_shares.get(instance).copied().unwrap_or_default();
        let stood_in = before.is_some_and(|before| before.replicas > greatest_share);
        let stands_in = now.replicas > greatest_share;
        if stands_in && !stood_in {
            self.count(Happening::StandInCame);
        } else if stood_in && !stands_in {
            self.count(Happening::StandInLeft);
        }
    }

    fn count_chart_change(&mut self, before: Option<&Sighting>, now: &Sighting) {
        if now.chart_version.is_none() {
            return;
        }
        match before {
            None => self.count(Happening::ChartInstalled),
            Some(before) if before.chart_version != now.chart_version => self.count(Happening::ChartUpgraded),
            Some(before) if before.image != now.image || before.replicas != now.replicas => {
                self.count(Happening::ChartValuesChanged);
            }
            Some(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testbed::soak::version::Style;

    #[derive(Clone, Copy, Debug)]
    enum Before {
        Nothing,
        Promoted,
        NoCanary,
        CanaryStarting,
        CanaryJustAvailable,
        CanarySoaked,
        CanaryUnwatched,
    }

    /// What the journal makes of an image that appears on carol.
    fn judge(gate: Approval, before: Before) -> Journal {
        let start = Instant::now();
        let now = start + CANARY_SOAK;
        let mut version = Version { style: Style { gate: Some(gate), ..Style::default() }, ..Version::steady() };
        let starting = Sighting { image: version.image(), replicas: 1, ..Sighting::default() };
        let available = Sighting { is_available: true, ..starting.clone() };
        let mut journal = Journal::default();
        journal.note_watch(CANARY, Some(start));
        journal.note_version("web", &version, start);
        let on_canary = OnMember::new(CANARY, "web");
        match before {
            Before::Nothing => {}
            Before::Promoted => journal.note_promotion("web", &version.image()),
            Before::NoCanary => {
                version.members.remove(CANARY);
                journal.note_version("web", &version, start);
            }
            Before::CanaryStarting => journal.note_sighting(on_canary, starting.clone(), start),
            Before::CanaryJustAvailable => journal.note_sighting(on_canary, available, now),
            Before::CanarySoaked => journal.note_sighting(on_canary, available, start),
            Before::CanaryUnwatched => journal.note_watch(CANARY, Some(now)),
        }
        journal.note_sighting(OnMember::new("carol", "web"), starting, now);
        journal
    }

    #[test]
    fn an_image_gets_past_a_gate_only_by_a_promotion_or_a_soak() {
        // What came before, and whether that opens an automatic gate and a manual one.
        let cases = [
            (Before::Nothing, false, false),
            (Before::Promoted, true, true),
            (Before::NoCanary, true, false),
            (Before::CanaryStarting, false, false),
            (Before::CanaryJustAvailable, false, false),
            (Before::CanarySoaked, true, false),
            (Before::CanaryUnwatched, true, false),
        ];
        for (before, automatic, manual) in cases {
            assert_eq!(judge(Approval::Automatic, before).violations.is_empty(), automatic, "{before:?}");
            assert_eq!(judge(Approval::Manual, before).violations.is_empty(), manual, "{before:?}");
        }
        assert!(judge(Approval::Automatic, Before::CanaryUnwatched).happenings.is_empty());
    }

    #[test]
    fn a_stand_in_is_counted_once_and_a_lost_share_is_a_violation() {
        let mut journal = Journal::default();
        journal.note_version(STEADY, &Version::steady(), Instant::now());
        for replicas in [1, 2, 2, 1, 0] {
            assert!(journal.violations.is_empty());
            let sighting = Sighting { image: Version::steady().image(), replicas, ..Sighting::default() };
            journal.note_sighting(OnMember::new("carol", STEADY), sighting, Instant::now());
        }
        assert_eq!(journal.happenings, [(Happening::StandInCame, 1), (Happening::StandInLeft, 1)].into());
        assert_eq!(journal.violations.len(), 1);
    }
}
