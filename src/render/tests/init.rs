//! The init request, and its token.

use super::*;

const INIT: &str = "init: {port: 8080, env: {A: b}, tokenSecret: {name: t}}";

fn with_secret(fields: &str) -> Case {
    Case::new(templated(INIT)).sharing(&format!("{{kind: Secret, metadata: {{name: t}}, {fields}}}"))
}

#[test]
fn the_token_alone_goes_into_a_companion_that_the_digest_covers() {
    let case = with_secret("data: {token: aHVudGVyMg==, other: eA==}");
    let Rendered { spec, companions } = case.render().unwrap();
    assert_eq!(case.ids(), ["Deployment/scoring"]);
    let name = spec.companions().next().unwrap();
    assert_eq!(json!(companions), json!({name: {"token": "aHVudGVyMg=="}}));
    assert_ne!(with_secret("data: {token: eA==}").mirror().digest, spec.digest);

    let plain = Case::new(spec_without_init()).mirror();
    assert_eq!(plain.objects, spec.objects, "init must replace no pod");
    assert_ne!(plain.digest, spec.digest);
}

fn spec_without_init() -> InstanceDeploymentSpec {
    InstanceDeploymentSpec { init: None, ..templated(INIT) }
}

#[test]
fn a_token_follows_the_rules_of_propagate() {
    Case::new(templated(INIT)).refuses(Reason::RenderFailed, "fedsync.io/share=true");
    with_secret("data: {other: eA==}").refuses(Reason::RenderFailed, "has no key \"token\"");
    with_secret("data: {token: /w==}").refuses(Reason::RenderFailed, "must be text");
    with_secret("type: kubernetes.io/service-account-token, data: {token: eA==}")
        .refuses(Reason::RenderFailed, "may not leave its cluster");
}
