//! From the members' reports to what people read: `rows` has a row per party, `overall` sums them up, `pacing` says
//! when a change is written, and `writer` writes it.

mod images;
mod leaves;
mod overall;
mod pacing;
mod room;
mod rows;
mod silence;
mod stages;
mod untrusted;
mod writer;

pub use self::{
    overall::{Outcome, describe, report},
    pacing::{SETTLE, StatusPacing, Throttle, When},
    rows::{Rows, rows},
    writer::StatusWriter,
};
