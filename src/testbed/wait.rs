//! Waiting for a condition, with a deadline.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{Instant, sleep, timeout_at};

/// Long enough for several control planes that start at once on a busy two-core machine.
pub(super) const STARTUP: Duration = Duration::from_secs(180);

/// Calls `check` until it succeeds. Past `limit`, the error names `what` and holds the last failure.
pub async fn until<T, F>(what: &str, limit: Duration, mut check: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + limit;
    let mut last = anyhow!("no answer");
    while Instant::now() < deadline {
        match timeout_at(deadline, check()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => last = error,
            Err(_) => break,
        }
        sleep(Duration::from_millis(100)).await;
    }
    Err(last.context(format!("waited {limit:?} for {what}")))
}
