//! The status of one container. Its image's name chooses how it fares.

use k8s_openapi::api::core::v1::{
    Container, ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStateWaiting, ContainerStatus,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Hold, Write};

const CRASH_RESTARTS: i32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Healthy,
    Missing,
    Crash,
    OutOfMemory,
    Unready,
    Unschedulable,
}

impl Fate {
    pub fn of(container: &Container) -> Self {
        let words = [
            ("unschedulable", Self::Unschedulable),
            ("missing", Self::Missing),
            ("crash", Self::Crash),
            ("oom", Self::OutOfMemory),
            ("unready", Self::Unready),
        ];
        words.into_iter().find(|(word, _)| image(container).contains(word)).map_or(Self::Healthy, |(_, fate)| fate)
    }
}

/// What the pod asks of one container.
pub(super) struct Circumstances<'a> {
    /// An init container before it has not finished.
    pub blocked: bool,
    /// It ends by itself when healthy: an init container, or one of a Job.
    pub finishes: bool,
    /// It is started again after a failure.
    pub restarts: bool,
    pub holds: &'a [Hold],
    pub now: &'a Time,
}

pub(super) fn status(container: &Container, old: Option<&ContainerStatus>, given: &Circumstances) -> ContainerStatus {
    let fate = Fate::of(container);
    let mut status = old.cloned().unwrap_or_default();
    if status.image != image(container) {
        status = with_new_image(container, status, given.now);
    }
    let state = status.state.clone().unwrap_or_default();
    if state.terminated.is_some() {
        return status;
    }
    let started_at = state.running.as_ref().and_then(|running| running.started_at.clone());
    let started_at = started_at.unwrap_or_else(|| given.now.clone());
    let held = given.holds.contains(&Hold::Unready) || (given.holds.contains(&Hold::Starting) && !status.ready);
    let healthy = fate == Fate::Healthy && !held;

    let state = match fate {
        _ if given.blocked => waiting("PodInitializing", None),
        Fate::Missing => waiting("ImagePullBackOff", Some(format!("Back-off pulling image {:?}", status.image))),
        Fate::Crash | Fate::OutOfMemory if !given.restarts => ended(fate, started_at, given.now),
        Fate::Crash | Fate::OutOfMemory => {
            let backoff = format!("back-off 40s restarting failed container={}", container.name);
            let looping = waiting("CrashLoopBackOff", Some(backoff));
            if state != looping {
                status.restart_count += CRASH_RESTARTS;
                status.last_state = Some(ended(fate, started_at, given.now));
            }
            looping
        }
        _ if healthy && given.finishes => ended(fate, started_at, given.now),
        _ => {
            let running = ContainerStateRunning { started_at: Some(started_at) };
            ContainerState { running: Some(running), ..Default::default() }
        }
    };
    if fate != Fate::Missing && !given.blocked {
        status.image_id = format!("testbed://{}", status.image);
        status.container_id = Some(format!("testbed://{}-{}", container.name, status.restart_count));
    }
    status.ready = healthy && state.running.is_some();
    status.started = Some(state.running.is_some());
    status.state = Some(state);
    // The API server returns an absent state as an empty one, which must not look like a change.
    status.last_state.get_or_insert_default();
    status
}

/// The Events that go with the container's fate.
pub(super) fn warnings(container: &Container) -> Vec<Write> {
    let warn = |reason, message| Write::Warn { reason, message };
    match Fate::of(container) {
        Fate::Missing => vec![
            warn("Failed", format!("Failed to pull image {:?}: not found", image(container))),
            warn("Failed", "Error: ImagePullBackOff".to_owned()),
        ],
        Fate::Crash | Fate::OutOfMemory => {
            vec![warn("BackOff", format!("Back-off restarting failed container {}", container.name))]
        }
        Fate::Unready => vec![warn("Unhealthy", "Readiness probe failed: connection refused".to_owned())],
        Fate::Healthy | Fate::Unschedulable => Vec::new(),
    }
}

/// A container that ran the old image is stopped, and counts one more restart.
fn with_new_image(container: &Container, old: ContainerStatus, now: &Time) -> ContainerStatus {
    let running_since = old.state.and_then(|state| state.running?.started_at);
    ContainerStatus {
        name: container.name.clone(),
        image: image(container).to_owned(),
        restart_count: old.restart_count + i32::from(old.container_id.is_some()),
        last_state: running_since.map(|since| ended(Fate::Healthy, since, now)).or(old.last_state),
        ..Default::default()
    }
}

fn image(container: &Container) -> &str {
    container.image.as_deref().unwrap_or_default()
}

fn waiting(reason: &str, message: Option<String>) -> ContainerState {
    let waiting = ContainerStateWaiting { reason: Some(reason.to_owned()), message };
    ContainerState { waiting: Some(waiting), ..Default::default() }
}

fn ended(fate: Fate, started_at: Time, now: &Time) -> ContainerState {
    let (exit_code, reason, message) = match fate {
        Fate::Crash => (1, "Error", Some("fatal: simulated crash".to_owned())),
        Fate::OutOfMemory => (137, "OOMKilled", None),
        _ => (0, "Completed", None),
    };
    let terminated = ContainerStateTerminated {
        exit_code,
        reason: Some(reason.to_owned()),
        message,
        started_at: Some(started_at),
        finished_at: Some(now.clone()),
        ..Default::default()
    };
    ContainerState { terminated: Some(terminated), ..Default::default() }
}
