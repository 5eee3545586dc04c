//! Writes that go on in the background of a test.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use fedsync::runtime::path::Path;
use fedsync::runtime::rest::{Rest, Write};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::block_on;

const MOST: usize = 10_000;

/// It stops when it is dropped.
pub struct Repeating {
    accepted: Arc<AtomicUsize>,
    _task: AbortOnDropHandle<()>,
}

impl Repeating {
    /// Merges `patch(0)`, `patch(1)` and so on into `path`.
    pub fn merges(rest: &Rest, path: Path, pause: Duration, patch: impl Fn(usize) -> Value + Send + 'static) -> Self {
        let accepted = Arc::new(AtomicUsize::new(0));
        let (rest, counter) = (rest.clone(), accepted.clone());
        let work = async move {
            for n in 0..MOST {
                let body = patch(n);
                counter.fetch_add(rest.write(Write::Merge, &path, &body).await.is_ok().into(), Ordering::Relaxed);
                tokio::time::sleep(pause).await;
            }
        };
        block_on(async { Self { accepted, _task: AbortOnDropHandle::new(tokio::spawn(work)) } })
    }

    /// How many the server has accepted.
    pub fn count(&self) -> usize {
        self.accepted.load(Ordering::Relaxed)
    }
}
