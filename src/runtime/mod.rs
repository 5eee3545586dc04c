//! What every reconciler stands on: calls with deadlines, caches fed by watches, work queues, the leader lease
//! and metrics.

pub mod companion;
pub mod conditions;
pub mod connect;
pub mod definition;
pub mod echo;
pub mod events;
pub mod failure;
pub mod glob;
pub mod http;
pub mod leader;
pub mod metrics;
pub mod path;
pub mod problem;
pub mod queue;
pub mod rest;
pub mod retry;
pub mod store;
pub mod stored;
pub mod text;
pub mod watch;
