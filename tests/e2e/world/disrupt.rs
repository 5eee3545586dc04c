//! Stopping and starting a cluster's parts. Each call is refused on a cluster that other tests are using.

use std::process::ExitStatus;

use fedsync::testbed::{Cluster, ControllerOptions, Snapshot};

use super::{Site, must};

impl Site {
    #[track_caller]
    fn own(&self) -> &Cluster {
        assert!(self.owned, "other tests are using {}: take World::exclusive or a private cluster", self.name());
        self
    }

    /// SIGTERM, and waits for the end.
    #[track_caller]
    pub fn stop_controller(&self) -> ExitStatus {
        must(self.own().controller.stop())
    }

    #[track_caller]
    pub fn kill_controller(&self) {
        self.own().controller.process().kill();
    }

    /// Waits until it is ready.
    #[track_caller]
    pub fn start_controller(&self) {
        must(self.own().controller.start());
    }

    /// Kills the controller, and starts it with changed options.
    #[track_caller]
    pub fn restart_controller_with(&self, change: impl FnOnce(&mut ControllerOptions)) {
        self.kill_controller();
        let mut options = self.controller.options();
        change(&mut options);
        self.controller.set_options(options);
        self.start_controller();
    }

    #[track_caller]
    pub fn stop_api_server(&self) {
        self.own().plane.stop_api_server();
    }

    #[track_caller]
    pub fn start_api_server(&self) {
        must(self.own().plane.start_api_server());
    }

    #[track_caller]
    pub fn restart_api_server(&self) {
        must(self.own().plane.restart_api_server());
    }

    #[track_caller]
    pub fn compact(&self) {
        must(self.own().plane.compact());
    }

    #[track_caller]
    pub fn snapshot(&self) -> Snapshot {
        must(self.plane.snapshot())
    }

    /// The fedsync controller runs on through it, unless the test has stopped it.
    #[track_caller]
    pub fn restore(&self, snapshot: &Snapshot) {
        must(self.own().plane.restore(snapshot));
    }
}
