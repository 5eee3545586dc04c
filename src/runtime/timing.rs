//! The two periods from which the controller's other timeouts are derived.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How often a member shows that it is alive.
    pub heartbeat_period: Duration,
    /// How long an initiator waits for that.
    pub member_timeout: Duration,
}

/// The period to which a server with many clients has asked this one to slow down, if it has. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Pace(Arc<Mutex<Option<Duration>>>);

impl Pace {
    pub fn get(&self) -> Option<Duration> {
        *self.0.lock()
    }

    pub fn set(&self, period: Option<Duration>) {
        *self.0.lock() = period;
    }
}
