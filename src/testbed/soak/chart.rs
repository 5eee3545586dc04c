//! The soak's Helm chart, in two versions.

use std::collections::BTreeMap;

use anyhow::Result;
use bytes::Bytes;

use crate::testbed::chart_server::{ChartServer, chart_archive};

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

    pub fn file(self) -> String {
        format!("app-{}.tgz", self.number())
    }

    fn archive(self) -> Result<Bytes> {
        let files = [
            ("values.yaml".to_owned(), format!("configMaps: []\nownConfigMap: {}\n", self.own_config_map())),
            ("templates/objects.yaml".to_owned(), OBJECTS.to_owned()),
        ];
        chart_archive("app", self.number(), files.into())
    }
}

pub async fn serve_both_versions() -> Result<ChartServer> {
    let mut archives = BTreeMap::new();
    for version in ChartVersion::ALL {
        archives.insert(version.file(), version.archive()?);
    }
    ChartServer::start(archives).await
}
