//! The testbed finds its programs, or installs them whole and checked. Releases come from a loopback server here.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use fedsync::testbed::programs::{Program, ReleaseUrls, Sources};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::world::block_on;

const CONTROL_PLANE: [Program; 5] =
    [Program::Etcd, Program::Etcdctl, Program::ApiServer, Program::ControllerManager, Program::Kubectl];

/// A machine with nothing on its PATH, and a server with a release of every project.
struct Machine {
    home: TempDir,
    sources: Sources,
    releases: Arc<Releases>,
    _server: AbortOnDropHandle<()>,
}

struct Releases {
    folder: PathBuf,
    downloads: AtomicUsize,
    /// Spoils kubectl, the last file of a control plane.
    spoilt: AtomicBool,
}

impl Machine {
    fn new() -> Self {
        let home = TempDir::new().unwrap();
        let releases =
            Arc::new(Releases { folder: home.path().join("releases"), downloads: 0.into(), spoilt: false.into() });
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let runtime = block_on(async { tokio::runtime::Handle::current() });
        let server = AbortOnDropHandle::new(runtime.spawn(releases.clone().serve(listener)));
        let urls = ReleaseUrls { kubernetes: url.clone(), etcd: url.clone(), helm: url.clone(), crane: url };
        let sources = Sources {
            bin: None,
            path: Vec::new(),
            cache: Some(home.path().join("cache")),
            releases: urls,
            progress: |line| println!("{line}"),
        };
        Self { home, sources, releases, _server: server }
    }

    fn folder_with(&self, folder: &str, programs: &[Program]) -> PathBuf {
        let folder = self.home.path().join(folder);
        programs.iter().for_each(|program| script(&folder.join(program.name()), "true"));
        folder
    }

    fn failure(&self, program: Program) -> String {
        format!("{:#}", self.sources.locate(program).unwrap_err())
    }
}

impl Releases {
    async fn serve(self: Arc<Self>, listener: TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            let answer = service_fn(|request: http::Request<_>| {
                std::future::ready(
                    http::Response::builder().body(Full::new(Bytes::from(self.file(request.uri().path())))),
                )
            });
            let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), answer).await;
        }
    }

    /// Each project's own form of checksum file, for whatever version and processor is asked for.
    fn file(&self, path: &str) -> Vec<u8> {
        let (version, name) = path.trim_start_matches("/v").rsplit_once('/').unwrap();
        let sums = |names: &[String]| -> String {
            names.iter().map(|name| format!("{}  {name}\n", self.checksum(name))).collect()
        };
        let text = match name.rsplit_once('.') {
            Some((file, "sha256")) => self.checksum(file),
            Some((file, "sha256sum")) => sums(&[file.to_owned()]),
            _ if name == "SHA256SUMS" => {
                sums(&["arm64", "amd64"].map(|arch| format!("etcd-v{version}-linux-{arch}.tar.gz")))
            }
            _ if name == "checksums.txt" => {
                sums(&["arm64", "x86_64"].map(|arch| format!("go-containerregistry_Linux_{arch}.tar.gz")))
            }
            _ if name == "kubectl" && self.spoilt.load(SeqCst) => "something else".to_owned(),
            _ => {
                self.downloads.fetch_add(1, SeqCst);
                return self.build(name);
            }
        };
        text.into_bytes()
    }

    fn checksum(&self, name: &str) -> String {
        self.build(name);
        output(Command::new("sha256sum").arg(self.folder.join(name))).split(' ').next().unwrap().to_owned()
    }

    /// Each program is a script that prints its name.
    fn build(&self, name: &str) -> Vec<u8> {
        let path = self.folder.join(name);
        if !path.exists() {
            let members = match name.strip_suffix(".tar.gz") {
                Some(stem) if name.starts_with("etcd") => vec![format!("{stem}/etcd"), format!("{stem}/etcdctl")],
                Some(stem) if name.starts_with("helm") => {
                    vec![format!("linux-{}/helm", stem.rsplit('-').next().unwrap())]
                }
                Some(_) => vec!["crane".to_owned()],
                None => vec![name.to_owned()],
            };
            for member in &members {
                script(&self.folder.join(member), &format!("echo {}", member.rsplit('/').next().unwrap()));
            }
            if !path.exists() {
                output(Command::new("tar").current_dir(&self.folder).args(["-czf", name]).args(members));
            }
        }
        fs::read(path).unwrap()
    }
}

/// Written by a child: a file that this process held open for writing could be busy in another test's fork.
fn script(path: &Path, body: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    output(Command::new("sh").args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$2""#, "sh", body]).arg(path));
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[test]
fn releases_are_downloaded_once_however_many_ask_at_once() {
    let machine = Machine::new();
    std::thread::scope(|threads| {
        for program in CONTROL_PLANE.into_iter().chain([Program::Helm, Program::Crane]) {
            let sources = &machine.sources;
            threads
                .spawn(move || assert_eq!(output(&mut Command::new(sources.locate(program).unwrap())), program.name()));
        }
    });
    assert_eq!(machine.releases.downloads.load(SeqCst), 6, "etcd and etcdctl share one archive");
}

#[test]
fn a_bad_checksum_installs_nothing_and_a_later_try_starts_afresh() {
    let machine = Machine::new();
    machine.releases.spoilt.store(true, SeqCst);
    for program in [Program::Kubectl, Program::Etcd] {
        let failure = machine.failure(program);
        assert!(failure.contains("the checksum of kubectl is") && failure.contains("micromamba create"), "{failure}");
    }
    machine.releases.spoilt.store(false, SeqCst);
    assert_eq!(output(&mut Command::new(machine.sources.locate(Program::Kubectl).unwrap())), "kubectl");
}

#[test]
fn what_a_broken_conda_install_left_is_not_used() {
    let mut machine = Machine::new();
    let client = machine.home.path().join("tools/micromamba");
    machine.sources.path = vec![client.parent().unwrap().to_owned()];
    let install = r#"while [ "$1" != --prefix ]; do shift; done; mkdir "$2" "$2/bin" && install "$0" "$2/bin/helm""#;

    script(&client, &format!("{install}; exit 7"));
    let failure = machine.failure(Program::Helm);
    assert!(failure.contains("exit status: 7") && failure.contains("kubernetes-helm"), "{failure}");

    script(&client, install);
    let helm = machine.sources.locate(Program::Helm).unwrap();
    assert_eq!(fs::read(helm).unwrap(), fs::read(client).unwrap());
    assert_eq!(machine.releases.downloads.load(SeqCst), 0);
}

#[test]
fn the_setting_comes_before_path_and_a_stray_kubectl_is_never_taken() {
    let mut machine = Machine::new();
    let kubectl = |machine: &Machine| machine.sources.locate(Program::Kubectl).unwrap();
    machine.sources.path = vec![machine.folder_with("stray", &[Program::Kubectl])];
    assert!(kubectl(&machine).starts_with(machine.home.path().join("cache")));

    machine.sources.path.push(machine.folder_with("whole", &CONTROL_PLANE));
    assert_eq!(kubectl(&machine), machine.home.path().join("whole/kubectl"));

    machine.sources.bin = Some(machine.folder_with("chosen", &CONTROL_PLANE));
    assert_eq!(kubectl(&machine), machine.home.path().join("chosen/kubectl"));

    machine.sources.bin = Some(machine.home.path().join("stray"));
    let failure = machine.failure(Program::Kubectl);
    assert!(failure.contains("FEDSYNC_TESTBED_BIN") && failure.contains("holds no etcd"), "{failure}");
}
