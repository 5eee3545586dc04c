//! Each fault of the proxy does to a client what it says.

use std::time::{Duration, Instant};

use fedsync::testbed::{Answer, ConnectProxy, Fault, FaultProxy};
use futures::{StreamExt, stream::BoxStream};
use kube::api::{ApiResource, DynamicObject, ListParams, PostParams, WatchEvent, WatchParams};
use kube::{Api, Client, ResourceExt};
use tokio::time::timeout;

use crate::world::{Site, block_on, must};

const A_WHILE: Duration = Duration::from_millis(700);
const DEADLINE: Duration = Duration::from_secs(60);

/// A client of one namespace's ConfigMaps, behind a fault proxy.
struct Proxied {
    site: Site,
    proxy: FaultProxy,
    client: Client,
    api: Api<DynamicObject>,
}

fn config_maps() -> ApiResource {
    ApiResource::erase::<k8s_openapi::api::core::v1::ConfigMap>(&())
}

fn client(config: kube::Config) -> Client {
    block_on(async { Client::try_from(config).unwrap() })
}

impl Proxied {
    fn new(name: &str) -> Self {
        let site = Site::bare_shared(name);
        let proxy = must(FaultProxy::start(&site.plane));
        let client = client(site.plane.client_config(&proxy.url()).unwrap());
        Self { api: Api::namespaced_with(client.clone(), &site.ns, &config_maps()), site, proxy, client }
    }

    async fn create(&self, name: &str) -> kube::Result<DynamicObject> {
        self.api.create(&PostParams::default(), &DynamicObject::new(name, &config_maps())).await
    }

    fn create_directly(&self, name: &str) {
        self.site.apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}"));
    }

    fn watch(&self) -> Watch {
        let version = block_on(self.api.list(&ListParams::default())).unwrap().metadata.resource_version.unwrap();
        Watch(block_on(self.api.watch(&WatchParams::default().disable_bookmarks(), &version)).unwrap().boxed())
    }
}

struct Watch(BoxStream<'static, kube::Result<WatchEvent<DynamicObject>>>);

impl Watch {
    /// The name of the next object added, or `None` if the watch ends or breaks.
    fn next(&mut self) -> Option<String> {
        match block_on(async { timeout(DEADLINE, self.0.next()).await }).expect("the watch moves") {
            Some(Ok(WatchEvent::Added(object))) => Some(object.name_any()),
            Some(Ok(other)) => panic!("unexpected {other:?}"),
            Some(Err(_)) | None => None,
        }
    }

    fn is_silent(&mut self) -> bool {
        block_on(async { timeout(A_WHILE, self.0.next()).await }).is_err()
    }
}

#[test]
fn requests_and_watches_pass_with_the_senders_own_credential() {
    let link = Proxied::new("pass");
    let mut watch = link.watch();
    block_on(link.create("one")).unwrap();
    assert_eq!(watch.next().unwrap(), "one");
    assert_eq!(link.proxy.requests(), 3);

    let mut stranger = link.site.plane.client_config(&link.proxy.url()).unwrap();
    stranger.auth_info.token = None;
    let refusal = block_on(client(stranger).list_core_api_versions()).unwrap_err();
    assert!(matches!(&refusal, kube::Error::Api(status) if status.is_forbidden()), "{refusal}");
}

#[test]
fn a_cut_ends_watches_and_lets_nothing_through() {
    let link = Proxied::new("cut");
    let mut watch = link.watch();
    link.proxy.set(Fault::Cut);
    assert_eq!(watch.next(), None);
    assert!(!matches!(block_on(link.create("lost")), Ok(_) | Err(kube::Error::Api(_))));

    link.proxy.set(Fault::Pass);
    block_on(link.create("kept")).unwrap();
    assert_eq!(link.site.names("ConfigMap"), ["kept"]);
}

#[test]
fn a_stall_holds_requests_and_events_until_it_ends() {
    let link = Proxied::new("stall");
    let mut watch = link.watch();
    link.proxy.set(Fault::Stall);
    link.create_directly("direct");
    let mut request = Box::pin(link.create("held"));
    assert!(block_on(async { timeout(A_WHILE, &mut request).await }).is_err());
    assert!(watch.is_silent() && !link.site.exists("ConfigMap", "held"));

    link.proxy.set(Fault::Pass);
    block_on(request).unwrap();
    assert_eq!([watch.next().unwrap(), watch.next().unwrap()], ["direct", "held"]);
}

#[test]
fn a_stall_of_open_watches_spares_requests_and_new_watches() {
    let link = Proxied::new("stall-watches");
    let mut old = link.watch();
    link.proxy.set(Fault::StallOpenWatches);
    let mut new = link.watch();
    block_on(link.create("one")).unwrap();
    assert_eq!(new.next().unwrap(), "one");
    assert!(old.is_silent());

    link.proxy.set(Fault::Pass);
    assert_eq!(old.next().unwrap(), "one");
}

#[test]
fn a_delay_holds_back_requests_and_events() {
    let link = Proxied::new("delay");
    link.proxy.set(Fault::Delay(A_WHILE));
    let mut watch = link.watch();
    let start = Instant::now();
    block_on(link.create("slow")).unwrap();
    assert!(start.elapsed() >= A_WHILE);
    assert_eq!(watch.next().unwrap(), "slow");
    assert!(start.elapsed() >= A_WHILE * 2);
}

#[test]
fn a_lost_response_leaves_the_write_done() {
    let link = Proxied::new("lose");
    link.proxy.set(Fault::LoseResponses);
    assert!(!matches!(block_on(link.create("done")), Ok(_) | Err(kube::Error::Api(_))));
    assert_eq!(block_on(link.api.get("done")).unwrap().name_any(), "done");
}

#[test]
fn an_answer_ends_watches_and_stands_in_for_the_server() {
    let link = Proxied::new("answer");
    let answers = [
        (Answer::Unauthorized, 401, r#""reason":"Unauthorized""#),
        (Answer::Forbidden, 403, r#""reason":"Forbidden""#),
        (Answer::NotFound, 404, r#""reason":"NotFound""#),
        (Answer::Gone, 410, r#""reason":"Expired""#),
        (Answer::TooManyRequests { retry_after_seconds: 7 }, 429, r#""reason":"TooManyRequests""#),
        (Answer::InternalError, 500, r#""reason":"InternalError""#),
        (Answer::GatewayPage, 502, "<html>"),
    ];
    for (answer, code, text) in answers {
        link.proxy.set(Fault::Pass);
        let mut watch = link.watch();
        link.proxy.set(Fault::Answer(answer));
        assert_eq!(watch.next(), None, "{answer:?}");

        let response = block_on(link.client.send(http::Request::get("/api").body(Vec::new().into()).unwrap())).unwrap();
        assert_eq!(response.status(), code);
        assert_eq!(
            response.headers().get("retry-after").map(|value| value.to_str().unwrap()),
            (code == 429).then_some("7")
        );
        let body = block_on(response.into_body().collect_bytes()).unwrap();
        assert!(String::from_utf8_lossy(&body).contains(text), "{body:?}");
        assert!(block_on(link.create("refused")).is_err() && !link.site.exists("ConfigMap", "refused"));
    }
}

#[test]
fn the_connect_proxy_counts_its_tunnels() {
    let site = Site::bare_shared("connect");
    let proxy = must(ConnectProxy::start());
    let mut config = site.plane.client_config(&site.plane.url()).unwrap();
    config.proxy_url = Some(proxy.url().parse().unwrap());
    assert_eq!(proxy.tunnels(), 0);
    assert_eq!(block_on(client(config).apiserver_version()).unwrap().major, "1");
    assert_eq!(proxy.tunnels(), 1);
}
