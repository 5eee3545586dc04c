//! What an instance reads besides itself, in the form by which an index finds its readers. Pure.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::{
    api::{InstanceDeploymentSpec, Party, Propagated},
    initiator::content,
    model::Instance,
    runtime::store::Key,
};

/// Something outside an instance that its mirrors depend on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    Member(String),
    /// Every member that has this label, with this value or, for `None`, with any.
    MembersLabelled(String, Option<String>),
    /// Every member that has all of these labels.
    MembersWith(BTreeMap<String, String>),
    EveryMember,
    /// An object of the instance's namespace.
    Propagated(String, Propagated),
    /// The renderings of its chart, by their namespace and the start of their names.
    Chart(Key),
}

pub fn inputs(key: &Key, instance: &Instance) -> Vec<Input> {
    instance.spec.as_ref().map(|spec| inputs_of(key, spec)).unwrap_or_default()
}

fn inputs_of(key: &Key, spec: &InstanceDeploymentSpec) -> Vec<Input> {
    let mut inputs: Vec<_> = spec.parties.iter().flat_map(members_of).collect();
    for propagated in spec.workload.propagate.iter().cloned().chain(spec.objects_read()) {
        inputs.push(Input::Propagated(key.namespace.clone(), propagated));
    }
    if spec.workload.chart.is_some() {
        inputs.push(Input::Chart(Key::new(&key.namespace, &content::rendering_prefix(&key.name))));
    }
    inputs
}

fn members_of(party: &Party) -> Vec<Input> {
    match (&party.cluster, &party.selector) {
        (Some(cluster), _) => vec![Input::Member(cluster.clone())],
        (None, Some(selector)) => members_selected_by(selector),
        (None, None) => Vec::new(),
    }
}

/// A member has to meet all of a selector's requirements, so any of them narrow down which members matter.
fn members_selected_by(selector: &LabelSelector) -> Vec<Input> {
    if let Some(labels) = selector.match_labels.as_ref().filter(|labels| !labels.is_empty()) {
        return vec![Input::MembersWith(labels.clone())];
    }
    for expression in selector.match_expressions.iter().flatten() {
        let labelled = |value| Input::MembersLabelled(expression.key.clone(), value);
        match expression.operator.as_str() {
            "In" => return expression.values.iter().flatten().map(|value| labelled(Some(value.clone()))).collect(),
            "Exists" => return vec![labelled(None)],
            _ => {}
        }
    }
    vec![Input::EveryMember]
}

pub fn selected_keys(instance: &Instance) -> Vec<Vec<String>> {
    let selectors = instance.spec.iter().flat_map(|spec| &spec.parties).filter_map(|party| party.selector.as_ref());
    selectors.filter_map(|selector| Some(selector.match_labels.as_ref()?.keys().cloned().collect())).collect()
}

/// The selectors' inputs that a member with `labels` is among. `selected_keys` has the keys of each `matchLabels`.
pub fn inputs_met_by(labels: &BTreeMap<String, String>, selected_keys: &[Vec<String>]) -> Vec<Input> {
    let mut inputs = Vec::new();
    for (key, value) in labels {
        inputs.push(Input::MembersLabelled(key.clone(), Some(value.clone())));
        inputs.push(Input::MembersLabelled(key.clone(), None));
    }
    for keys in selected_keys {
        let own: Option<_> = keys.iter().map(|key| Some((key.clone(), labels.get(key)?.clone()))).collect();
        inputs.extend(own.map(Input::MembersWith));
    }
    inputs
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Input::*, *};
    use crate::initiator::instances::samples;

    #[test]
    fn a_member_concerns_an_instance_only_with_all_of_its_match_labels() {
        let parties = json!([{"selector": {"matchLabels": {"env": "prod", "team": "a"}}}]);
        let instance = &samples::instance(json!({}), json!({"parties": parties}));
        for (labels, is_concerned) in [
            (json!({"env": "prod", "team": "a", "zone": "1"}), true),
            (json!({"env": "prod", "team": "b"}), false),
            (json!({"env": "prod"}), false),
        ] {
            let met = inputs_met_by(&serde_json::from_value(labels.clone()).unwrap(), &selected_keys(instance));
            assert_eq!(
                inputs(&Key::default(), instance).iter().any(|input| met.contains(input)),
                is_concerned,
                "{labels}"
            );
        }
    }

    #[test]
    fn an_instance_depends_only_on_the_members_that_it_could_be_placed_on() {
        let labelled = |value: Option<&str>| MembersLabelled("env".into(), value.map(str::to_owned));
        let expression = |operator, values| json!({"key": "env", "operator": operator, "values": values});
        let selecting = |expressions| json!({"selector": {"matchExpressions": expressions}});
        let cases = [
            (json!({"cluster": "bob"}), vec![Member("bob".into())]),
            (
                json!({"selector": {"matchLabels": {"env": "prod"}}}),
                vec![MembersWith([("env".into(), "prod".into())].into())],
            ),
            (json!({"selector": {"matchLabels": {}}}), vec![EveryMember]),
            (selecting(json!([expression("In", json!(["a", "b"]))])), vec![labelled(Some("a")), labelled(Some("b"))]),
            (
                selecting(json!([expression("NotIn", json!(["a"])), expression("Exists", json!([]))])),
                vec![labelled(None)],
            ),
            (selecting(json!([expression("DoesNotExist", json!([]))])), vec![EveryMember]),
            (json!({"selector": {}}), vec![EveryMember]),
        ];
        for (party, expected) in cases {
            assert_eq!(members_of(&serde_json::from_value(party.clone()).unwrap()), expected, "{party}");
        }
    }
}
