//! A control plane leaves no process and no folder, however its owner ends.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use fedsync::testbed::{Plane, PlaneOptions};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::signal::unix::{SignalKind, signal};

use crate::world::{block_on, eventually, must};

const AS_OWNER: &str = "FEDSYNC_TEST_AS_OWNER";
const STARTED: &str = "plane started: ";

enum Ending {
    Signal(Signal),
    /// A word that the owner reads.
    Told(&'static str),
}

#[test]
fn nothing_is_left_after_ctrl_c() {
    leaves_nothing(Ending::Signal(Signal::INT));
}

#[test]
fn nothing_is_left_after_kill_9() {
    leaves_nothing(Ending::Signal(Signal::KILL));
}

#[test]
fn nothing_is_left_after_a_panic() {
    leaves_nothing(Ending::Told("panic"));
}

#[test]
fn nothing_is_left_of_a_plane_that_is_never_dropped() {
    leaves_nothing(Ending::Told("forget"));
}

/// Runs the calling test again in a process that owns a plane, and ends that process.
fn leaves_nothing(ending: Ending) {
    if std::env::var_os(AS_OWNER).is_some() {
        return own_a_plane();
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]).env(AS_OWNER, "1");
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut owner = command.spawn().unwrap();
    let mut lines = BufReader::new(owner.stdout.take().unwrap()).lines().map(Result::unwrap);
    let started = lines.find_map(|line| Some(line.split_once(STARTED)?.1.to_owned())).expect("the plane starts");
    let (group, folders): (u32, [PathBuf; 2]) = serde_json::from_str(&started).unwrap();

    let running = programs_in(group);
    assert!(["etcd", "kube-apiserver"].iter().all(|name| running.contains(&name.to_string())), "{running:?}");
    assert!(folders.iter().all(|folder| folder.exists()), "{folders:?}");

    match ending {
        // To the whole group, as a terminal sends it.
        Ending::Signal(signal) => kill_process_group(Pid::from_child(&owner), signal).unwrap(),
        Ending::Told(word) => writeln!(owner.stdin.as_ref().unwrap(), "{word}").unwrap(),
    }
    let status = eventually("the owner ends", || owner.try_wait().unwrap());
    assert_eq!(status.success(), matches!(ending, Ending::Told("forget")), "{status}");
    eventually("the plane is gone", || {
        assert_eq!(programs_in(group), [""; 0]);
        assert!(!folders.iter().any(|folder| folder.exists()), "{folders:?}");
    });
    owner.wait().unwrap();
}

fn own_a_plane() {
    let plane = must(Plane::start("doomed", PlaneOptions { workloads: false, audit: false }));
    // A shell's background job inherits an ignored SIGINT, so do here what the default would: end with no destructor.
    block_on(async {
        let mut interrupt = signal(SignalKind::interrupt()).unwrap();
        tokio::spawn(async move { interrupt.recv().await.map(|()| std::process::exit(130)) });
    });
    let sandbox = plane.sandbox();
    println!("{STARTED}{}", serde_json::json!([sandbox.group(), [sandbox.folder(), sandbox.fast_folder()]]));
    assert_eq!(std::io::stdin().lines().next().unwrap().unwrap(), "forget");
    std::mem::forget(plane);
}

/// The names of a process group's living members.
fn programs_in(group: u32) -> Vec<String> {
    let member = |stat: String| {
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let [state, _parent, its_group, ..] = rest.split(' ').collect::<Vec<_>>()[..] else { return None };
        (state != "Z" && its_group == group.to_string()).then(|| name.to_owned())
    };
    let stats = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .flat_map(|entry| std::fs::read_to_string(entry.path().join("stat")));
    stats.filter_map(member).collect()
}
