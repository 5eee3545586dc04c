//! Local Kubernetes clusters for the demo, the tests and the benchmark.
//!
//! A [`Plane`] is a real etcd, API server and controller manager; only its node is simulated. A [`Cluster`] is a
//! plane on which the real `fedsync` binary is installed and running.

mod audit;
mod chart_server;
mod cluster;
mod controller;
mod etcd;
mod listener;
mod node;
mod pki;
mod plane;
mod port;
mod process;
pub mod programs;
mod proxy;
mod sandbox;
pub mod soak;
mod wait;

pub use audit::{AuditLog, AuditMark, AuditedRequest, Verb};
pub use chart_server::{ChartServer, chart_archive};
pub use cluster::{Cluster, ClusterOptions, LinkOptions};
pub use controller::{Controller, ControllerOptions, Metrics};
pub use etcd::{EtcdSize, Snapshot};
pub use listener::Listener;
pub use node::{Hold, LOG_ANNOTATION};
pub use pki::Authority;
pub use plane::{Plane, PlaneOptions};
pub use port::Port;
pub use process::{Output, Process, run};
pub use proxy::{Answer, ConnectProxy, Fault, FaultProxy};
pub use sandbox::Sandbox;
pub use wait::until;
