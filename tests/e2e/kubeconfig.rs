//! A kubeconfig that cannot be used gets one line and a failure.

use std::process::Command;

use fedsync::testbed::{Port, run};

use crate::world::{FEDSYNC, must, refused};

#[test]
fn a_bad_kubeconfig_gets_one_clear_line() {
    let (folder, nobody) = (tempfile::tempdir().unwrap(), Port::reserve().unwrap());
    let sound = format!(
        "clusters: [{{name: a, cluster: {{server: 'https://{}', insecure-skip-tls-verify: true}}}}]\n\
         users: [{{name: a, user: {{token: s3cret}}}}]\n\
         contexts: [{{name: a, context: {{cluster: a, user: a}}}}]\n",
        nobody.address()
    );
    let fedsync = |args: &[&str], text: Option<String>| {
        let file = folder.path().join(if text.is_some() { "config" } else { "missing" });
        text.iter().for_each(|text| std::fs::write(&file, text).unwrap());
        let mut command = Command::new(FEDSYNC);
        command.args(args).arg("--kubeconfig").arg(file).env_remove("HTTPS_PROXY").env_remove("https_proxy");
        must(run(command, ""))
    };
    let commands: [&[&str]; 6] = [
        &["install", "--name", "a", "--no-controller"],
        &["invite", "b"],
        &["leave", "b"],
        &["doctor"],
        &["uninstall", "--yes"],
        &["run", "--http-address", "127.0.0.1:0"],
    ];
    for args in commands {
        let cases = [
            (None, "missing"),
            (Some(sound.replace("s3cret}", "s3cret")), "cannot use the kubeconfig"),
            (Some(format!("{sound}current-context: other")), "other"),
        ];
        for (text, cause) in cases {
            assert!(!refused(fedsync(args, text), cause).contains("s3cret"));
        }
        if args[0] != "run" {
            refused(fedsync(args, Some(format!("{sound}current-context: a"))), "refused");
        }
    }
}
