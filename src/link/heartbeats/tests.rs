use super::*;

#[test]
fn an_annotation_counts_only_for_the_heartbeat_that_set_it() {
    let session = Session("pod/1".to_owned());
    let heartbeat = Heartbeat {
        cluster_uid: "uid",
        session: &session,
        kubernetes_version: "v1.34.3",
        max_absence: Some(SignedDuration::from_hours(47)),
        chart_support: Some(&ChartSupport { api_versions: "v1=Pod".into(), ..ChartSupport::default() }),
        stale_reports: Some(StaleReports { mirrors: vec!["risk.web".to_owned()], message: "no way".to_owned() }),
        cadence: Cadence { own_period: Duration::from_millis(1500), accepted_offer: Some(Duration::from_secs(40)) },
        now: "2030-01-01T00:00:00.123456789Z".parse().unwrap(),
    };
    let read = |lease: &Lease| Beat::from_answer(&serde_json::to_vec(lease).unwrap());
    let mut lease = heartbeat.patch();
    assert_eq!(read(&lease).sender.to_string(), "cluster UID uid (controller pod/1)");
    assert_eq!(read(&lease).max_absence, heartbeat.max_absence);
    assert_eq!(read(&lease).stale_reports, heartbeat.stale_reports);
    assert_eq!(read(&lease).cadence, Some(heartbeat.cadence));
    assert!(read(&lease).fedsync_version.is_some());
    assert_eq!(read(&lease).chart_support.as_ref(), heartbeat.chart_support);
    assert_eq!(read(&Heartbeat { chart_support: None, ..heartbeat }.patch()).chart_support, None);

    lease.spec.as_mut().unwrap().renew_time = Some(MicroTime("2030-01-01T00:00:10Z".parse().unwrap()));
    assert_eq!(read(&lease).sender.to_string(), "cluster UID uid");
    assert_eq!((read(&lease).stale_reports, read(&lease).fedsync_version), (None, None));
    assert_eq!(read(&lease).cadence, None);
}
