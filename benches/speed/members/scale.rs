//! Shrinks the sizes and the waits, for trying the parts out.

use std::time::Duration;

use fedsync::runtime::timing::Timing;

use crate::fleet::TIMING;

pub const SMALL_FLEET: usize = 20;
/// With less, a busy machine would make members `Unknown`.
const SHORTEST: Timing = Timing { heartbeat_period: Duration::from_secs(2), member_timeout: Duration::from_secs(12) };

#[derive(Clone, Copy)]
pub struct Scale {
    pub divisor: u16,
}

impl Scale {
    /// Of instances, reports or rounds.
    pub fn count(self, full: usize) -> usize {
        (full / usize::from(self.divisor)).max(2)
    }

    pub fn members(self, full: usize) -> usize {
        self.count(full).max(4)
    }

    pub fn wait(self, full: Duration) -> Duration {
        full / u32::from(self.divisor)
    }

    /// The flags of the initiator's controller, and of the members.
    pub fn timing(self) -> Timing {
        let whole_seconds = |full| Duration::from_secs(self.wait(full).as_secs());
        Timing {
            heartbeat_period: whole_seconds(TIMING.heartbeat_period).max(SHORTEST.heartbeat_period),
            member_timeout: whole_seconds(TIMING.member_timeout).max(SHORTEST.member_timeout),
        }
    }
}
