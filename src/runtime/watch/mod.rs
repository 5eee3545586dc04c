//! Keeps a store current with kube's `watcher`, which lists and then watches from the list's version.
//!
//! After any failure the watcher is started anew. Left to itself it would resume from its last version, which a
//! server that was restored from a backup has not reached.

mod check;
mod feed;
mod object;
mod transport;

use std::{convert::Infallible, error::Error, pin::pin, time::Duration};

use futures::{FutureExt, StreamExt, TryStreamExt, stream::FuturesUnordered};
use kube::{
    Api,
    runtime::watcher::{self, Event, watcher},
};
use tokio::time::Instant;

pub use self::feed::{Side, Split};
use self::{
    feed::Feed,
    object::RawObject,
    transport::{MIN_WATCH, Transport},
};
use super::{
    failure::Failure,
    path::Path,
    rest::{PAGE, Rest, SMALL_PAGE},
    retry::{self, Retry, random_between},
    store::Store,
    timing::{Pace, Timing},
};

/// Follows `path` for ever.
pub async fn follow<T: Send + Sync + 'static>(store: &Store<T>, rest: &Rest, path: Path, timing: Timing) -> Infallible {
    follow_at_pace(store, rest, path, timing, &Pace::default()).await
}

/// As [`follow`], for one of a server's thousands of clients. While `pace` is set, watches are opened no more often than
/// that, and the lists after a break are spread out.
pub async fn follow_at_pace<T: Send + Sync + 'static>(
    store: &Store<T>,
    rest: &Rest,
    path: Path,
    timing: Timing,
    pace: &Pace,
) -> Infallible {
    let checks = check::answer_checks(store, rest, &path).left_future();
    let watching = keep_watching(store, rest, &path, timing, pace).right_future();
    // Callers join a dozen watches in one task. This set polls a loop only when that loop was woken, where `select!`
    // would go through every layer of each idle watch at each event of another.
    FuturesUnordered::from_iter([checks, watching]).select_next_some().await
}

/// As [`follow`], for two stores that one list and one watch of `collection` fill.
pub async fn follow_split<A, B>(split: &Split<'_, A, B>, rest: &Rest, collection: Path, timing: Timing) -> Infallible
where
    A: Send + Sync + 'static,
    B: Send + Sync + 'static,
{
    let Split { label, first, second } = split;
    let with_value = |value| collection.clone().labelled(&format!("{label}={value}"));
    let (first_path, second_path) = (with_value(first.value), with_value(second.value));
    let (path, pace) = (collection.clone().labelled(label), Pace::default());
    tokio::select! {
        biased;
        never = check::answer_checks(first.store, rest, &first_path) => never,
        never = check::answer_checks(second.store, rest, &second_path) => never,
        never = keep_watching(split, rest, &path, timing, &pace) => never,
    }
}

async fn keep_watching(feed: &impl Feed, rest: &Rest, path: &Path, timing: Timing, pace: &Pace) -> Infallible {
    let longest_delay = timing.heartbeat_period.max(Duration::from_secs(1));
    let new_backoff = || Retry::up_to(longest_delay.max(pace.get().unwrap_or_default().min(retry::CAP)));
    let mut backoff = new_backoff();
    loop {
        let started = Instant::now();
        let mut stopped = run_watcher(feed, rest, path, timing, pace, PAGE).await;
        // Large objects, or a thin line: smaller pages may get through.
        if matches!(stopped, Stopped::Listing(Failure::Garbled(_))) {
            stopped = run_watcher(feed, rest, path, timing, pace, SMALL_PAGE).await;
        }
        let (Stopped::Listing(failure) | Stopped::Watching(failure)) = stopped;
        let had_worked = feed.healths().iter().all(|health| health.get().works()) && started.elapsed() >= MIN_WATCH;
        if had_worked {
            backoff = new_backoff();
        }
        // It takes a long list to find out that a collection is too large.
        let at_least = match failure {
            Failure::TooMuch { .. } => timing.member_timeout,
            _ => failure.retry_after(),
        };
        // An expired version is routine, unless the new list fails too.
        let is_routine = had_worked && failure.code() == Some(410);
        if !is_routine {
            report(feed, path, failure);
        }
        // What broke this watch may have broken those of all the other clients at the same moment.
        let spread = random_between(Duration::ZERO, (pace.get().unwrap_or_default() / 4).min(retry::CAP));
        tokio::time::sleep(backoff.next(at_least).max(spread)).await;
    }
}

fn report(feed: &impl Feed, path: &Path, failure: Failure) {
    let since = match feed.healths().iter().find_map(|health| health.get().failing) {
        Some((_, since)) => since,
        None => {
            tracing::warn!(%path, %failure, "a watch stopped");
            Instant::now()
        }
    };
    for health in feed.healths() {
        health.update(|health| health.failing = Some((failure.clone(), since)));
    }
}

/// Why a watcher stopped, by what it was doing.
enum Stopped {
    Listing(Failure),
    Watching(Failure),
}

/// Fills `feed` from one watcher, until its first failure.
async fn run_watcher(
    feed: &impl Feed,
    rest: &Rest,
    path: &Path,
    timing: Timing,
    pace: &Pace,
    page_size: u32,
) -> Stopped {
    let watch_timeout = (timing.heartbeat_period * 3).clamp(Duration::from_secs(10), Duration::from_secs(45));
    let transport = Transport::new(rest.clone(), path.clone(), watch_timeout, pace.clone(), feed.healths());
    let config = watcher::Config::default().page_size(page_size).timeout(0);
    let mut events = pin!(watcher(Api::<RawObject>::all(transport.client()), config).map_err(failure_of));

    let mut listing = feed.begin_list();
    loop {
        let added = match events.try_next().await {
            Ok(Some(Event::InitApply(object))) => feed.listed(&mut listing, &object),
            Ok(Some(Event::InitDone)) => break,
            Ok(Some(_)) => Ok(()),
            Ok(None) => Err(ended()),
            Err(failure) => Err(failure),
        };
        if let Err(failure) = added {
            return Stopped::Listing(failure);
        }
    }
    feed.end_list(listing, transport.list_version());

    loop {
        let applied = match events.try_next().await {
            Ok(Some(Event::Apply(object))) => feed.applied(&object),
            Ok(Some(Event::Delete(object))) => {
                feed.deleted(&object);
                Ok(())
            }
            // The watcher lists again only after an error, and it is not polled past one.
            Ok(_) => Err(ended()),
            Err(failure) => Err(failure),
        };
        if let Err(failure) = applied {
            return Stopped::Watching(failure);
        }
    }
}

fn ended() -> Failure {
    Failure::Transport("the watcher ended".to_owned())
}

fn failure_of(error: watcher::Error) -> Failure {
    if let watcher::Error::WatchError(status) = error {
        return Failure::from_status(*status);
    }
    let mut causes = std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source());
    match causes.find_map(|cause| cause.downcast_ref::<Failure>()) {
        Some(failure) => failure.clone(),
        // kube could not read what the transport gave it. Its own words can quote the answer, which may be a Secret.
        None => Failure::Garbled("not a list or a watch event".to_owned()),
    }
}

#[cfg(test)]
mod tests;
