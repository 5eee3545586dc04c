//! The soak's Helm chart, in two versions, and the loopback server that offers them.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;

use crate::testbed::listener::Listener;

/// An annotation of the chart's Deployment.
pub const CHART_VERSION: &str = "chart-version";

const OBJECTS: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  annotations: {chart-version: {{ .Chart.Version | quote }}}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec: {containers: [{name: app, image: {{ .Values.image | quote }}}]}
{{- range append .Values.configMaps .Values.ownConfigMap }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-{{ . }}
{{- end }}
"#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChartVersion {
    First,
    Second,
}

impl ChartVersion {
    pub const ALL: [Self; 2] = [Self::First, Self::Second];

    pub fn other(self) -> Self {
        match self {
            Self::First => Self::Second,
            Self::Second => Self::First,
        }
    }

    /// The suffix of a ConfigMap that the other version lacks, so that each upgrade drops an object.
    pub fn own_config_map(self) -> &'static str {
        match self {
            Self::First => "first",
            Self::Second => "second",
        }
    }

    fn number(self) -> &'static str {
        match self {
            Self::First => "1.0.0",
            Self::Second => "2.0.0",
        }
    }

    fn path(self) -> String {
        format!("/app-{}.tgz", self.number())
    }

    fn archive(self) -> Result<Bytes> {
        let files = [
            ("app/Chart.yaml", format!("apiVersion: v2\nname: app\nversion: {}\n", self.number())),
            ("app/values.yaml", format!("configMaps: []\nownConfigMap: {}\n", self.own_config_map())),
            ("app/templates/objects.yaml", OBJECTS.to_owned()),
        ];
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
        for (path, text) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len().try_into()?);
            header.set_mode(0o644);
            archive.append_data(&mut header, path, text.as_bytes())?;
        }
        Ok(archive.into_inner()?.finish()?.into())
    }
}

pub struct ChartServer(Listener);

impl ChartServer {
    pub async fn start() -> Result<Self> {
        let mut archives = BTreeMap::new();
        for version in ChartVersion::ALL {
            archives.insert(version.path(), version.archive()?);
        }
        let archives = Arc::new(archives);
        let serve = move |stream| {
            let archives = archives.clone();
            let answer = move |request: Request<_>| std::future::ready(answer(archives.get(request.uri().path())));
            async move { Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer)).await?) }
        };
        Listener::start(serve).await.map(Self)
    }

    /// For `--chart-source`.
    pub fn origin(&self) -> String {
        format!("http://{}", self.0.address)
    }

    pub fn url(&self, version: ChartVersion) -> String {
        self.origin() + &version.path()
    }
}

fn answer(archive: Option<&Bytes>) -> http::Result<Response<Full<Bytes>>> {
    match archive {
        Some(archive) => Response::builder().body(Full::new(archive.clone())),
        None => Response::builder().status(StatusCode::NOT_FOUND).body(Full::default()),
    }
}
