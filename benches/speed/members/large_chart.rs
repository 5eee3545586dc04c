//! Makes a large chart, and serves it on loopback.

use std::convert::Infallible;

use anyhow::Result;
use bytes::Bytes;
use fedsync::testbed::Listener;
use flate2::{Compression, write::GzEncoder};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;

const CONFIG_MAPS: usize = 20;
const DIGITS_IN_A_LINE: usize = 1024;

pub struct ChartServer {
    listener: Listener,
    pub archive_bytes: usize,
}

impl ChartServer {
    /// The chart's templates come to `bytes`, or a little more.
    pub async fn start(bytes: usize) -> Result<Self> {
        let archive = Bytes::from(archive(bytes)?);
        let archive_bytes = archive.len();
        let listener = Listener::start(move |stream| {
            let response = http::Response::new(Full::new(archive.clone()));
            let service = service_fn(move |_| std::future::ready(Ok::<_, Infallible>(response.clone())));
            async move { Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?) }
        });
        Ok(Self { listener: listener.await?, archive_bytes })
    }

    pub fn origin(&self) -> String {
        format!("http://{}", self.listener.address)
    }

    pub fn url(&self) -> String {
        format!("{}/add-on-1.0.0.tgz", self.origin())
    }
}

fn archive(bytes: usize) -> Result<Vec<u8>> {
    let mut files = vec![("Chart.yaml".to_owned(), "apiVersion: v2\nname: add-on\nversion: 1.0.0\n".to_owned())];
    for number in 0..CONFIG_MAPS {
        files.push((format!("templates/map-{number}.yaml"), config_map(number, bytes / CONFIG_MAPS)));
    }
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, format!("add-on/{name}"), text.as_bytes())?;
    }
    Ok(archive.into_inner()?.finish()?)
}

/// Its data is random hexadecimal digits, which are the same in every run.
fn config_map(number: usize, bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let mut text = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: map-{number}}}\ndata:\n  digits: |\n");
    while text.len() < bytes {
        text.push_str("    ");
        text.extend(std::iter::repeat_with(|| random.digit(16)).take(DIGITS_IN_A_LINE));
        text.push('\n');
    }
    text
}
