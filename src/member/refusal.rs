//! What an API server's refusal amounts to.

use crate::{
    api::{ObjectId, Reason},
    runtime::{failure::Failure, problem::Problem},
};

/// What a failed write of a delivered object means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The object is not the one that was read.
    Stale,
    /// The same write may succeed later.
    Passing,
    /// The applier's role does not cover it.
    OutsideRole,
    /// It needs a person, for this reason.
    Lasting(Reason),
}

impl Refusal {
    pub fn of(failure: &Failure) -> Self {
        let Some(status) = failure.status() else { return Self::Passing };
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| status.message.contains(phrase));
        match status.code {
            409 => Self::Stale,
            400 | 422 if says(&["admission webhook", "ValidatingAdmissionPolicy"]) => {
                Self::Lasting(Reason::PolicyDenied)
            }
            422 if says(IMMUTABLE) => Self::Lasting(Reason::ImmutableField),
            400 | 405 | 415 | 422 => Self::Lasting(Reason::Invalid),
            413 => Self::Lasting(Reason::TooLarge),
            500 if says(&["request is too large", "larger than max"]) => Self::Lasting(Reason::TooLarge),
            // Server-side apply answers 500 to an object that does not fit its schema.
            500 if says(&["failed to create typed patch object", "failed to convert new object"]) => {
                Self::Lasting(Reason::Invalid)
            }
            403 if says(&["\" cannot "]) && says(&[" resource \""]) => Self::OutsideRole,
            403 => admission(&status.message).map_or(Self::Passing, Self::Lasting),
            _ => Self::Passing,
        }
    }

    /// The problem to report. `role` is the policy's rule that gave the applier its rights.
    pub fn problem(self, id: &ObjectId, failure: &Failure, role: &str) -> Problem {
        match self {
            Self::Stale | Self::Passing => Problem::retrying(&id.to_string(), failure),
            Self::OutsideRole => Problem::failed(Reason::PolicyDenied, format!("{id} is outside {role}: {failure}")),
            Self::Lasting(reason) => Problem::failed(reason, format!("{id}: {failure}")),
        }
    }
}

/// The ways in which API servers say that a field cannot be changed.
const IMMUTABLE: &[&str] =
    &["immutable", "may not change", "cannot change", "updates to statefulset spec", "can not be less than"];

/// Why admission forbade an object, or `None` if it will let it through shortly.
pub fn admission(message: &str) -> Option<Reason> {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    if says(&["status unknown for quota", "being terminated", "error looking up service account"]) {
        None
    } else if says(&["exceeded quota", "failed quota"]) {
        Some(Reason::QuotaExceeded)
    } else {
        Some(Reason::PolicyDenied)
    }
}

#[cfg(test)]
mod tests {
    use kube::core::Status;

    use super::*;

    #[test]
    fn refusals_are_told_apart() {
        let cases = [
            (
                500,
                "failed to create typed patch object (/a): .env: duplicate entries",
                Refusal::Lasting(Reason::Invalid),
            ),
            (500, "etcdserver: leader changed", Refusal::Passing),
            (422, "spec.selector: Invalid value: {}: field is immutable", Refusal::Lasting(Reason::ImmutableField)),
            (422, "spec.replicas: must be greater than or equal to 0", Refusal::Lasting(Reason::Invalid)),
            (403, r#"roles "x" is forbidden: User "u" cannot patch resource "roles""#, Refusal::OutsideRole),
            (403, r#"pods "x" is forbidden: exceeded quota: fedsync"#, Refusal::Lasting(Reason::QuotaExceeded)),
            (403, r#"pods "x" is forbidden: violates PodSecurity"#, Refusal::Lasting(Reason::PolicyDenied)),
            (403, "unable to create new content in namespace x because it is being terminated", Refusal::Passing),
            (400, r#"admission webhook "x" denied the request"#, Refusal::Lasting(Reason::PolicyDenied)),
            (409, "the object has been modified", Refusal::Stale),
            (429, "slow down", Refusal::Passing),
        ];
        for (code, message, expected) in cases {
            let failure = Failure::Api(Status::failure(message, "").with_code(code).boxed());
            assert_eq!(Refusal::of(&failure), expected, "{message}");
        }
    }
}
