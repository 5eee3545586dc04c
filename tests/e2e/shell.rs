//! fedsync in a shell: completions, and as a kubectl plugin.

use std::process::Command;

use fedsync::testbed::{programs::Program, run};
use serde_json::json;

use crate::world::{FEDSYNC, World, mentions, must};

#[test]
fn bash_completes_commands_and_flags() {
    let script = r#"eval "$("$0" completions bash)"
        COMP_WORDS=(fedsync roll) COMP_CWORD=1; _fedsync fedsync roll fedsync; echo "${COMPREPLY[@]}"
        COMP_WORDS=(fedsync rollback --to) COMP_CWORD=2; _fedsync fedsync --to rollback; echo "${COMPREPLY[@]}""#;
    let mut bash = Command::new("bash");
    bash.args(["-c", script, FEDSYNC]);
    assert_eq!(must(run(bash, "")).checked().unwrap(), "rollback\n--to-revision\n");
    for (shell, code) in [("zsh", 0), ("fish", 0), ("powershell", 0), ("elvish", 0), ("cmd", 2)] {
        let output = Command::new(FEDSYNC).args(["completions", shell]).output().unwrap();
        let names_flags = String::from_utf8_lossy(&output.stdout).contains("to-revision");
        assert_eq!((output.status.code(), names_flags), (Some(code), code == 0), "{shell}");
    }
}

#[test]
fn kubectl_runs_it_as_a_plugin() {
    let w = World::shared("plugin");
    w.running("web", json!({}));
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(FEDSYNC, folder.path().join("kubectl-fedsync")).unwrap();
    let mut kubectl = w.alice.plane.command(&must(Program::Kubectl.locate()));
    kubectl.args(["fedsync", "status", "web", "--context", "alice", "-n", &w.ns]).env("PATH", folder.path());
    mentions(&must(run(kubectl, "")).checked().unwrap(), &["bob  Available"]);
}
