//! Retry delays: exponential with jitter, capped, and never exhausted.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// The longest wait between two tries.
pub const CAP: Duration = Duration::from_secs(30);

/// The delays of one thing that keeps failing. After a success, make a new one.
pub struct Retry {
    delays: ExponentialBackoff,
    cap: Duration,
}

impl Retry {
    pub fn up_to(cap: Duration) -> Self {
        // backon adds up to the whole delay again as jitter, so its own cap is half of ours.
        let delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(50))
            .with_max_delay(cap / 2)
            .with_jitter()
            .with_jitter_seed(fastrand::u64(..))
            .without_max_times()
            .build();
        Self { delays, cap }
    }

    /// The next delay: no shorter than what the server asked for, within the cap.
    pub fn next(&mut self, at_least: Duration) -> Duration {
        // A server that sheds load asks all its clients for the same wait, and must not get them all back at once.
        let at_least = at_least.min(CAP);
        let asked_for = random_between(at_least, at_least + at_least / 2);
        self.delays.next().unwrap_or(self.cap).max(asked_for).min(CAP)
    }
}

pub fn random_between(shortest: Duration, longest: Duration) -> Duration {
    if longest <= shortest {
        return shortest;
    }
    shortest + (longest - shortest).mul_f64(fastrand::f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_to_the_cap_and_never_end() {
        let mut retry = Retry::up_to(CAP);
        let delays: Vec<_> = (0..1000).map(|_| retry.next(Duration::ZERO)).collect();
        assert!(delays[0] <= Duration::from_millis(100));
        assert!(delays[20..].iter().all(|delay| (CAP / 2..=CAP).contains(delay)));
        assert!(delays[20..].windows(2).any(|pair| pair[0] != pair[1]), "no jitter");
    }

    #[test]
    fn retry_after_is_obeyed_with_jitter_and_within_the_cap() {
        let delays: Vec<_> = (0..100).map(|_| Retry::up_to(CAP).next(Duration::from_secs(8))).collect();
        assert!(delays.iter().all(|delay| (8..=12).contains(&delay.as_secs())));
        assert!(delays.windows(2).any(|pair| pair[0] != pair[1]), "no jitter");
        assert_eq!(Retry::up_to(CAP).next(Duration::from_secs(9999)), CAP);
    }
}
