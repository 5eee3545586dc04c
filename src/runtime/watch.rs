//! Keeps a store current: list, then watch from the list's version.
//!
//! kube's `watcher` is not used because it cannot say that a watch works again, notices a silent one only after
//! minutes, and resumes from a version that a restored server has not reached.

use std::{convert::Infallible, time::Duration};

use futures::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use super::{
    failure::Failure,
    path::Path,
    rest::Rest,
    retry::Retry,
    store::{Head, Store},
};

/// More than any object that etcd holds.
const MAX_EVENT: usize = 8 << 20;
/// How long past its own timeout a watch may stay silent.
const GRACE: Duration = Duration::from_secs(5);

/// How watches are paced.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// How often a member shows that it is alive.
    pub heartbeat: Duration,
    /// How long an initiator waits for that.
    pub timeout: Duration,
}

impl Pace {
    /// The server ends each watch after this long, so one that outlasts it has gone silent.
    fn span(self) -> Duration {
        (self.heartbeat * 3).clamp(Duration::from_secs(10), Duration::from_secs(45))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Change {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: Change,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// Follows `path` for ever. After any failure it lists again.
pub async fn follow<T: Send + Sync + 'static>(store: &Store<T>, rest: &Rest, path: Path, pace: Pace) -> Infallible {
    let fresh = || Retry::up_to(pace.heartbeat.max(Duration::from_secs(1)));
    let mut retry = fresh();
    loop {
        let started = Instant::now();
        let Err(failure) = list_and_watch(store, rest, &path, pace).await;
        if store.health().works() && started.elapsed() > Duration::from_secs(1) {
            retry = fresh();
        }
        // A list that is too long is dear to find out about.
        let is_dear = matches!(failure, Failure::TooMuch { .. });
        let delay = retry.next(if is_dear { pace.timeout } else { failure.retry_after() });
        // An expired version is routine, unless the new list fails too.
        if failure.code() != Some(410) || !store.health().works() || started.elapsed() < Duration::from_secs(1) {
            store.health.send_modify(|health| {
                if health.failing.is_none() {
                    tracing::warn!(%path, %failure, "a watch stopped");
                }
                let since = health.failing.as_ref().map_or_else(Instant::now, |(_, since)| *since);
                health.failing = Some((failure, since));
            });
        }
        tokio::time::sleep(delay).await;
    }
}

async fn list_and_watch<T: Send + Sync + 'static>(
    store: &Store<T>,
    rest: &Rest,
    path: &Path,
    pace: Pace,
) -> Result<Infallible, Failure> {
    let mut version = store.reload(rest, path).await?;
    loop {
        let started = Instant::now();
        watch(store, rest, path, pace.span(), &mut version).await?;
        if started.elapsed() < Duration::from_secs(1) {
            return Err(Failure::Transport("the server ended the watch at once".to_owned()));
        }
    }
}

async fn watch<T: Send + Sync + 'static>(
    store: &Store<T>,
    rest: &Rest,
    path: &Path,
    span: Duration,
    version: &mut String,
) -> Result<(), Failure> {
    let request = path
        .clone()
        .query("watch", "true")
        .query("allowWatchBookmarks", "true")
        .query("resourceVersion", version)
        .query("timeoutSeconds", &span.as_secs().to_string());
    let body = rest.stream(&request).await?.into_data_stream().map_err(std::io::Error::other);
    store.health.send_if_modified(|health| health.failing.take().is_some());
    let mut lines =
        FramedRead::with_capacity(StreamReader::new(body), LinesCodec::new_with_max_length(MAX_EVENT), 1024);
    let end = Instant::now() + span;
    let silence = || end.max(Instant::now()) + GRACE;
    while let Some(line) = tokio::time::timeout_at(silence(), lines.next()).await.map_err(|_| Failure::Timeout(span))? {
        let line = line.map_err(|error| Failure::transport(&error))?;
        let event: Event = serde_json::from_str(&line).map_err(|_| Failure::Garbled("not a watch event".to_owned()))?;
        let json = event.object.get();
        let head = Head::of(json);
        match event.r#type {
            Change::Added | Change::Modified => store.observe(&head, Some(json)),
            Change::Deleted => store.observe(&head, None),
            Change::Bookmark => {}
            Change::Error => {
                let code = serde_json::from_str::<kube::core::Status>(json).map_or(500, |status| status.code);
                let code = http::StatusCode::from_u16(code).unwrap_or(http::StatusCode::INTERNAL_SERVER_ERROR);
                return Err(Failure::answered(code, json.as_bytes(), None));
            }
        }
        store.check_size()?;
        *version = head.metadata.resource_version;
        // A flood from one server must leave room for the other tasks.
        tokio::task::consume_budget().await;
    }
    Ok(())
}
