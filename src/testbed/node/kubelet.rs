//! The part of a kubelet's API that serves logs. No container runs, so a log is what an annotation says.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use futures::stream;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt};
use tokio_rustls::TlsAcceptor;

use crate::testbed::proxy::Listener;

/// With a container's name after it, the annotation on a pod that holds that container's log.
pub const LOG_ANNOTATION: &str = "log.testbed.fedsync.io/";
const POLL: Duration = Duration::from_millis(200);

type Body = UnsyncBoxBody<Bytes, Infallible>;

pub(super) async fn start(client: Client, tls: TlsAcceptor) -> Result<Listener> {
    Listener::start(move |stream| {
        let (client, tls) = (client.clone(), tls.clone());
        async move {
            let stream = TokioIo::new(tls.accept(stream).await?);
            let service = service_fn(|request| answer(client.clone(), request));
            Ok(http1::Builder::new().serve_connection(stream, service).await?)
        }
    })
    .await
}

#[derive(Clone)]
struct Log {
    pods: Api<Pod>,
    pod: String,
    container: String,
}

impl Log {
    /// `None` once the pod is gone.
    async fn text(&self) -> Option<String> {
        let pod = self.pods.get(&self.pod).await.ok()?;
        let written = pod.annotations().get(&format!("{LOG_ANNOTATION}{}", self.container)).cloned();
        Some(written.unwrap_or_else(|| format!("The simulated node pretends to run container {}.\n", self.container)))
    }
}

async fn answer(client: Client, request: Request<Incoming>) -> Result<Response<Body>> {
    let refuse =
        |why: &'static str| Response::builder().status(StatusCode::BAD_REQUEST).body(Full::from(why).boxed_unsync());
    let option =
        |key: &str| request.uri().query()?.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
    let parts: Vec<_> = request.uri().path().split('/').collect();
    let ["", "containerLogs", namespace, pod, container] = parts[..] else {
        return Ok(refuse("only logs are served")?);
    };
    if option("previous") == Some("true") {
        return Ok(refuse("the simulated node keeps no log of an earlier run")?);
    }
    let log = Log { pods: Api::namespaced(client, namespace), pod: pod.to_owned(), container: container.to_owned() };
    let Some(text) = log.text().await else { return Ok(refuse("there is no such pod")?) };
    let tail = option("tailLines").and_then(|lines| lines.parse().ok()).unwrap_or(usize::MAX);
    let skipped: usize = text.split_inclusive('\n').rev().skip(tail).map(str::len).sum();
    if option("follow") != Some("true") {
        return Ok(Response::new(Full::from(text.get(skipped..).unwrap_or_default().to_owned()).boxed_unsync()));
    }
    let growth = stream::unfold((log, skipped), |(log, sent)| async move {
        loop {
            let text = log.text().await?;
            if let Some(new) = text.get(sent..).filter(|new| !new.is_empty()) {
                return Some((Ok(Frame::data(Bytes::from(new.to_owned()))), (log, text.len())));
            }
            tokio::time::sleep(POLL).await;
        }
    });
    Ok(Response::new(StreamBody::new(growth).boxed_unsync()))
}
