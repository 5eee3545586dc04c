//! Keeps lists out of the loops. One for each instance and round would grow with the square of the instances.

use http::Method;

use crate::server::{Request, Target};

/// The kinds that a history may list other than to start a watch. `docs/architecture.md` gives the reasons.
const MAY_BE_LISTED: &[&str] =
    &["ClusterRoleBinding", "HorizontalPodAutoscaler", "Role", "RoleBinding", "ServiceAccount"];

pub fn check(request: &Request) {
    let Target::Collection { kind, .. } = &request.target else { return };
    // `Rest` sends an empty token for the first page, and a watcher none.
    let is_list =
        request.method == Method::GET && request.query.iter().any(|(key, value)| key == "continue" && value.is_empty());
    let is_by_name = request.parameter("fieldSelector").is_some_and(|selector| selector.starts_with("metadata.name="));
    if is_list && !is_by_name {
        assert!(MAY_BE_LISTED.contains(&kind.name.as_str()), "{request}: take this from a watch, or read it by name");
    }
}
