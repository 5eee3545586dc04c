//! End-to-end tests against real API servers: one file for each behaviour, all in one binary so that they share the
//! clusters of [`world`].

// A helper fails its test by panicking, as the test itself does.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod world;

mod approve;
mod bad_instances;
mod causes;
mod charts;
mod charts_hooks;
mod charts_refused;
mod charts_served;
mod compatibility;
mod credential;
mod deletion;
mod demo;
mod diff;
mod doctor;
mod endpoints;
mod faults_on_clusters;
mod faults_on_links;
mod forged_mirrors;
mod getting_started;
mod hostile_peers_initiators;
mod hostile_peers_members;
mod install;
mod invitation;
mod kubeconfig;
mod leader;
mod leave;
mod like_kubectl;
mod link_outage;
mod logs;
mod manifests;
mod mirroring;
mod other_controllers;
mod outages;
mod placement;
mod policy;
mod pools;
mod pools_init;
mod propagation;
mod prune;
mod rendered_objects;
mod restores;
mod roles;
mod rollback;
mod rollouts;
mod scale;
mod shell;
mod soak;
mod status;
mod template;
mod testbed_cleanup;
mod testbed_node;
mod testbed_plane;
mod testbed_programs;
mod testbed_proxy;
mod uninstall;
