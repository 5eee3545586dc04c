//! Packs Helm charts, and serves their archives on loopback.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;

use super::listener::Listener;

/// `files` are by their path in the chart, and come beside its `Chart.yaml`.
pub fn chart_archive(name: &str, version: &str, mut files: BTreeMap<String, String>) -> Result<Bytes> {
    files.insert("Chart.yaml".to_owned(), format!("apiVersion: v2\nname: {name}\nversion: {version}\n"));
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len().try_into()?);
        header.set_mode(0o644);
        archive.append_data(&mut header, format!("{name}/{path}"), text.as_bytes())?;
    }
    Ok(archive.into_inner()?.finish()?.into())
}

pub struct ChartServer(Listener);

impl ChartServer {
    /// `archives` are by the name of their file.
    pub async fn start(archives: BTreeMap<String, Bytes>) -> Result<Self> {
        let archives = Arc::new(archives);
        let serve = move |stream| {
            let archives = archives.clone();
            let answer = move |request: Request<_>| {
                std::future::ready(answer(archives.get(request.uri().path().trim_start_matches('/'))))
            };
            async move { Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer)).await?) }
        };
        Listener::start(serve).await.map(Self)
    }

    /// For `--chart-source`.
    pub fn origin(&self) -> String {
        format!("http://{}", self.0.address)
    }

    pub fn url(&self, file: &str) -> String {
        format!("{}/{file}", self.origin())
    }
}

fn answer(archive: Option<&Bytes>) -> http::Result<Response<Full<Bytes>>> {
    match archive {
        Some(archive) => Response::builder().body(Full::new(archive.clone())),
        None => Response::builder().status(StatusCode::NOT_FOUND).body(Full::default()),
    }
}
