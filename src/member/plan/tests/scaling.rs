use super::*;

const APP: &str = "Deployment/app";

fn app(image: &str, replicas: Option<i32>, autoscaled: bool) -> InstanceMirrorSpec {
    let scaler = json!({"minReplicas": 2, "maxReplicas": 8, "scaleTargetRef": {"kind": "Deployment", "name": "app"}});
    let scaler = autoscaled.then(|| object("HorizontalPodAutoscaler/app", json!({"spec": scaler})));
    spec([object(APP, json!({"spec": {"image": image, "replicas": replicas}}))].into_iter().chain(scaler))
}

impl Member {
    /// Someone else sets the count, and so comes to own it.
    fn scale(&mut self, count: i32) {
        let owned = json!({"f:metadata": {"f:labels": {}, "f:annotations": {}}, "f:spec": {"f:image": {}}});
        let managed = json!([{"manager": "fedsync", "operation": "Apply", "fieldsV1": owned}]);
        self.befall(APP, json!({"spec": {"replicas": count}, "metadata": {"managedFields": managed}}));
    }

    fn count_after(&mut self, spec: &InstanceMirrorSpec) -> Option<i32> {
        self.run(spec);
        let (object, since) = &self.objects[APP];
        live(object, since.clone()).replicas
    }
}

#[test]
fn an_autoscalers_count_survives_and_anyone_elses_is_drift() {
    // What ran, the count that it was given, whether the member has an autoscaler of its own, what follows, and
    // the count after that.
    let cases = [
        (app("1", Some(3), false), 5, false, app("1", Some(3), false), 3),
        (app("1", Some(3), false), 5, false, app("2", Some(3), false), 3),
        (app("1", Some(3), false), 5, true, app("1", Some(3), false), 5),
        (app("1", Some(3), false), 5, true, app("2", Some(3), false), 5),
        (app("1", None, false), 5, false, app("2", None, false), 5),
        (app("1", Some(3), false), 5, false, app("1", Some(3), true), 5),
        (app("1", Some(3), true), 5, false, app("1", Some(3), true), 5),
        (app("1", Some(3), true), 5, false, app("2", Some(3), true), 5),
        (app("1", Some(3), true), 5, false, app("2", Some(3), false), 5),
        (app("1", Some(3), true), 5, false, app("1", Some(4), false), 4),
        (app("1", Some(3), true), 0, false, app("2", Some(3), true), 3),
    ];
    for (index, (first, count, has_own, second, expected)) in cases.into_iter().enumerate() {
        let mut member = Member::default();
        member.autoscaled.extend(has_own.then(|| ObjectId::of(&plain(APP).manifest.value())));
        member.run(&first);
        member.scale(count);
        assert_eq!(member.count_after(&second), Some(expected), "case {index}");
    }
}

#[test]
fn a_count_that_our_own_apply_carried_is_overruled_only_while_the_autoscaler_is_there() {
    let (mut member, id) = (Member::default(), ObjectId::of(&plain(APP).manifest.value()));
    let overruled = |member: &Member, spec| Vec::from_iter(member.plan(&target(spec, Mode::Converge)).overruled);
    let (first, second) = (app("1", Some(3), false), app("1", Some(1), false));
    member.autoscaled.push(id.clone());
    member.run(&first);
    assert_eq!(overruled(&member, &first), []);
    assert_eq!((member.count_after(&second), overruled(&member, &second)), (Some(3), vec![id]));
    member.autoscaled.clear();
    assert_eq!((member.count_after(&second), overruled(&member, &second)), (Some(1), vec![]));
}

#[test]
fn a_new_workload_starts_within_its_autoscalers_bounds() {
    for (wanted, first) in [(None, 2), (Some(0), 2), (Some(3), 3), (Some(99), 8)] {
        assert_eq!(Member::default().count_after(&app("1", wanted, true)), Some(first), "{wanted:?}");
    }
}
