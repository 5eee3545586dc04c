//! A claim's env, token and mounts reach its pod. A server on 127.0.0.1, the address of every simulated pod, stands in
//! for the pod's runtime.

use std::{sync::Arc, time::Duration};

use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    pools::{await_claim, await_pool, bind, claim, owned_by, pool},
    world::*,
};

const PRIVATE: &str = "words for the member only";

struct Runtime {
    port: u16,
    /// The path and body of each request.
    posts: Arc<Mutex<Vec<(String, Value)>>>,
    /// The status of its answers. With none, requests wait.
    answer: watch::Sender<Option<u16>>,
    _server: AbortOnDropHandle<()>,
}

impl Runtime {
    fn answering(status: Option<u16>) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        let (posts, answer) = (Arc::new(Mutex::new(Vec::new())), watch::Sender::new(status));
        let (log, statuses) = (posts.clone(), answer.subscribe());
        let service = service_fn(move |request: http::Request<Incoming>| {
            let (log, mut statuses) = (log.clone(), statuses.clone());
            async move {
                let (head, body) = request.into_parts();
                let body = serde_json::from_slice(&body.collect().await?.to_bytes())?;
                log.lock().push((format!("{} {}", head.method, head.uri), body));
                let status = statuses.wait_for(Option::is_some).await?.unwrap();
                anyhow::Ok(
                    http::Response::builder().status(status).header("location", "/moved").body(PRIVATE.to_owned())?,
                )
            }
        });
        let serve = async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()));
            }
        };
        let server = block_on(async { tokio::runtime::Handle::current() }).spawn(serve);
        Self { port, posts, answer, _server: AbortOnDropHandle::new(server) }
    }

    fn answer(&self, status: Option<u16>) {
        self.answer.send_replace(status);
    }

    fn posts(&self) -> Vec<(String, Value)> {
        self.posts.lock().clone()
    }

    fn paths(&self) -> Vec<String> {
        self.posts().into_iter().map(|(path, _)| path).collect()
    }
}

#[test]
fn a_claim_binds_after_init_and_mounts_and_only_a_new_container_is_initialised_again() {
    let (w, runtime) = (World::exclusive("init"), Runtime::answering(None));
    w.alice.apply(&pool(json!({"init": {"port": runtime.port, "path": "/v1/init"}})));
    w.alice.kubectl(&["create", "secret", "generic", "t", "--from-literal=token=hunter2"]).checked().unwrap();
    await_pool(&w, "warm", "Available");
    let mounts = json!([{"driver": "nfs", "request": {"path": "/a"}}, {"driver": "s3"}]);
    let spec = json!({"image": "app:2", "env": {"USER": "ada"}, "tokenSecret": {"name": "t"}, "mounts": mounts});
    w.alice.apply(&claim("ada", spec));
    await_claim(&w, "ada", "Pending", Some("TokenNotFound"));

    w.bob.hold(Hold::Starting);
    w.alice.kubectl(&["label", "secret", "t", "fedsync.io/share=true"]).checked().unwrap();
    let status = await_claim(&w, "ada", "Preparing", Some("Progressing"));
    let pod = status["instance"].as_str().unwrap();
    eventually("the image changes", || w.bob.json("Pod", pod)["status"]["containerStatuses"][0]["image"] == "app:2");
    assert_eq!(runtime.posts(), [], "the old container must hear nothing");
    w.bob.release(Hold::Starting);
    await_claim(&w, "ada", "Preparing", Some("Initializing"));
    runtime.answer(Some(204));
    await_claim(&w, "ada", "Bound", None);
    let round = [
        ("POST /v1/init".to_owned(), json!({"env": {"USER": "ada"}, "token": "hunter2"})),
        ("POST /mount".to_owned(), mounts[0].clone()),
        ("POST /mount".to_owned(), mounts[1].clone()),
    ];
    assert_eq!(runtime.posts(), round);

    let boxes = [w.alice.within("fedsync-to-bob"), w.bob.within("fedsync-from-alice")];
    let kinds = ["InstanceClaim", "InstanceDeployment", "InstanceSummary", "ControllerRevision", "Event"];
    let mirrors = boxes.each_ref().map(|site| site.json_list("InstanceMirror"));
    let all =
        json!([kinds.map(|kind| w.alice.json_list(kind)), mirrors, w.bob.json_list("Pod"), w.alice.log(), w.bob.log()]);
    assert!(!all.to_string().contains("hunter2") && !all.to_string().contains("aHVudGVyMg"));
    assert!(w.bob.names("Secret").is_empty());

    w.bob.stop_controller();
    w.bob.start_controller();
    stays(Duration::from_secs(2), || assert_eq!(runtime.posts(), round));

    runtime.answer(None);
    let mut containers = w.bob.json("Pod", pod)["status"]["containerStatuses"].take();
    containers[0]["restartCount"] = json!(7);
    containers[0]["containerID"] = json!("testbed://app-7");
    w.bob.patch_status("Pod", pod, json!({"containerStatuses": containers}));
    await_claim(&w, "ada", "Bound", Some("Initializing"));
    assert_eq!(w.alice.party(pod, "bob")["phase"], "Progressing");
    runtime.answer(Some(200));
    await_claim(&w, "ada", "Bound", None);
    assert_eq!(runtime.posts(), [round.clone(), round].concat());

    let companion = fedsync::api::names::companion_prefix(&w.mirror(pod));
    let has_token = |site: &Site| site.names("Secret").iter().any(|name| name.starts_with(&companion));
    assert!(boxes.iter().all(has_token));
    w.alice.delete("InstanceClaim", "ada");
    eventually("the token's copies go", || !boxes.iter().any(has_token));
}

#[test]
fn a_failed_init_is_retried_within_bounds_and_then_another_instance_is_tried() {
    let (w, runtime) = (World::shared("init-fails"), Runtime::answering(Some(503)));
    w.alice
        .apply(&pool(json!({"size": 0, "init": {"port": runtime.port}, "instance": {"workloadKind": "Deployment"}})));
    w.alice.apply(&claim("ada", json!({})));
    let failure = |name: &str| {
        eventually("a preparation fails", || {
            let mut status = w.alice.json("InstanceClaim", name)["status"].take();
            (status["failures"].as_i64() >= Some(1)).then(|| status["lastFailure"].take())
        })
    };
    let first = failure("ada");
    assert!(first["message"].as_str().unwrap().contains("try 5: HTTP 503"), "{first}");
    runtime.answer(Some(200));
    let bound = await_claim(&w, "ada", "Bound", None);
    assert_eq!(runtime.posts().pop().unwrap().1, json!({"env": {}}));
    eventually("the failed one is gone", || assert_eq!(json!(w.bob.names("Deployment")), json!([bound["instance"]])));

    let before = runtime.posts().len();
    w.bob.delete("Pod", bound["pod"].as_str().unwrap());
    eventually("the next pod is initialised", || await_claim(&w, "ada", "Bound", None)["pod"] != bound["pod"]);
    assert_eq!(runtime.posts().len(), before + 1);

    runtime.answer(Some(307));
    w.alice.apply(&claim("kept", json!({"keepFailed": true})));
    let redirected = failure("kept");
    assert!(redirected["message"].as_str().unwrap().contains("try 1: HTTP 307"), "{redirected}");
    runtime.answer(Some(200));
    await_claim(&w, "kept", "Bound", None);
    let kept = w.alice.json("InstanceDeployment", redirected["instance"].as_str().unwrap());
    assert_eq!(kept["metadata"]["annotations"]["fedsync.io/preparation-failed"], "true");
    assert!(runtime.paths().iter().all(|path| path == "POST /init"));
    assert!(!json!([w.alice.json_list("InstanceSummary"), first, redirected]).to_string().contains(PRIVATE));
    w.alice.delete("InstanceClaim", "kept");
    eventually("what was kept goes with its claim", || owned_by(&w, "InstanceClaim").len() == 1);
}

#[test]
fn the_policy_and_the_hosts_network_each_rule_out_init() {
    let (w, runtime) = (World::shared("init-policy"), Runtime::answering(Some(200)));
    let link = w.link(&w.bob);
    link.set_policy(json!({"runtimeInit": false, "podSecurity": "privileged"}));
    w.alice.apply(&pool(json!({"clusters": [{"cluster": link.member}], "init": {"port": runtime.port}})));
    await_pool(&w, "warm", "Available");
    let refused = |name: &str, words: &str| {
        w.alice.apply(&claim(name, json!({})));
        let status = await_claim(&w, name, "Failed", Some("PolicyDenied"));
        assert!(status["message"].as_str().unwrap().contains(words), "{status}");
        eventually("its instance is gone", || owned_by(&w, "InstanceClaim").is_empty());
    };
    refused("forbidden", "spec.policy.runtimeInit");

    let on_host = |on: bool| {
        let patch = json!({"spec": {"instance": {"template": {"spec": {"hostNetwork": on}}}}});
        w.alice.patch("InstancePool", "warm", patch);
        await_pool(&w, "warm", "Available");
    };
    link.set_policy(json!({"runtimeInit": true}));
    on_host(true);
    refused("host", "the host's network");
    assert_eq!(runtime.posts(), []);

    on_host(false);
    bind(&w, "allowed", json!({}));
    assert_eq!(runtime.paths(), ["POST /init"]);
}
