use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn said(serial: i64, phase: Phase, reason: Option<Reason>) -> InstanceMirrorStatus {
    let parties = vec![PartyReport { phase, reason, ..PartyReport::default() }];
    InstanceMirrorStatus { serial, parties, ..InstanceMirrorStatus::default() }
}

#[test]
fn only_a_report_that_changes_no_verdict_waits() {
    let [available, progressing, failed, terminating] =
        [Phase::Available, Phase::Progressing, Phase::Failed, Phase::Terminating].map(|phase| said(2, phase, None));
    let (earlier, removed) = (said(1, Phase::Available, None), said(2, Phase::Terminating, Some(Reason::Removed)));
    let cases = [
        (None, &available, 0),
        (None, &failed, 0),
        (Some(&earlier), &available, 0),
        (Some(&earlier), &removed, 0),
        (Some(&available), &progressing, 0),
        (Some(&progressing), &available, 0),
        (Some(&terminating), &removed, 0),
        (Some(&available), &available, 250),
        (Some(&earlier), &progressing, 1000),
        (Some(&earlier), &terminating, 1000),
        (Some(&progressing), &progressing, 2000),
    ];
    for (before, now, millis) in cases {
        assert_eq!(report_delay(before, now).as_millis(), millis, "{before:?} to {now:?}");
    }
}

#[test]
fn a_report_waits_from_its_first_change_and_never_holds_up_a_heartbeat() {
    let (start, mut pace) = (Instant::now(), ReportPace::default());
    let progressing = said(1, Phase::Progressing, None);
    assert_eq!(pace.decide(None, &progressing, Urgency::Normal, start), When::After(SECOND));
    assert_eq!(pace.decide(None, &progressing, Urgency::Normal, start + SECOND / 4), When::After(SECOND * 3 / 4));
    assert_eq!(pace.decide(None, &progressing, Urgency::HeartbeatWaits, start + SECOND / 2), When::Now);
    assert_eq!(pace.decide(None, &progressing, Urgency::Normal, start + SECOND), When::Idle);
    let contested = Urgency::Contested { pause: SECOND * 5 };
    assert_eq!(pace.decide(None, &said(1, Phase::Failed, None), contested, start + SECOND), When::After(SECOND * 4));
    pace.reset();
    assert_eq!(pace.decide(None, &progressing, Urgency::Normal, start + SECOND), When::After(SECOND));
}

#[test]
fn a_short_first_rollout_writes_the_inboxs_status_once() {
    let (start, mut pace) = (Instant::now(), InboxStatusPace::default());
    assert_eq!(pace.decide(None, Phase::Progressing, start), When::After(SECOND * 10));
    assert_eq!(pace.decide(None, Phase::Available, start + SECOND * 5), When::After(SECOND * 2));
    assert_eq!(pace.decide(None, Phase::Available, start + SECOND * 7), When::Idle);
}

#[test]
fn repairs_slow_down_during_a_fight_and_are_prompt_again_after_it() {
    let (mut now, mut pace) = (Instant::now(), RepairPace::default());
    assert_eq!(pace.decide(now), RepairTurn::At(now));
    let first_refusal = (0..10).find_map(|_| match pace.decide(now) {
        RepairTurn::At(at) => {
            now = at;
            pace.note_repaired(now);
            None
        }
        RepairTurn::After(delay) => Some(delay),
    });
    now += first_refusal.unwrap() + retry::CAP + SECOND;
    assert_eq!(pace.decide(now), RepairTurn::At(now));
    pace.note_repaired(now);
    assert!(matches!(pace.decide(now), RepairTurn::At(at) if at > now && at < now + SECOND / 4));
}

#[test]
fn polls_grow_further_apart_up_to_the_cap() {
    let start = Instant::now();
    let mut pace = DiagnosisPace::at_once(start);
    assert_eq!(pace.time_left(start), None);
    let intervals = [(); 7].map(|()| {
        pace.note_diagnosed(start);
        pace.time_left(start).unwrap().as_secs()
    });
    assert_eq!(intervals, [1, 2, 4, 8, 16, 30, 30]);

    for (waited, pause) in [(Duration::ZERO, SECOND / 4), (SECOND * 8, SECOND * 2), (SECOND * 999, retry::CAP)] {
        assert_eq!(next_poll_of_stopping_pods(start, start + waited), start + waited + pause);
    }
}

#[test]
fn a_region_reports_at_once_only_that_it_is_worse_or_has_rolled_out() {
    use Phase::{Available, Failed, PartialAvailable, Progressing, Unknown};
    let region = |phase| {
        let parties = vec![PartyReport { phase, leaves: Some(Box::default()), ..PartyReport::default() }];
        InstanceMirrorStatus { phase, parties, ..InstanceMirrorStatus::default() }
    };
    let cases = [
        (Progressing, Available, 0),
        (Available, PartialAvailable, 0),
        (Available, Progressing, 0),
        (Unknown, Failed, 0),
        (Progressing, Progressing, 5),
        (Failed, Failed, 5),
        (Unknown, Available, 5),
    ];
    for (was, is, seconds) in cases {
        assert_eq!(report_delay(Some(&region(was)), &region(is)), SECOND * seconds, "{was} to {is}");
    }
    let relapsed = InstanceMirrorStatus { rolled_out: vec!["main".into()], ..region(Progressing) };
    assert_eq!(report_delay(Some(&relapsed), &region(Available)), SECOND * 5);
}
