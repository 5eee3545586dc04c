//! Posts to a pod over a bare connection: no proxy, no name lookup and no redirect. Of the answer only the status
//! code is read, so nothing else that the pod says can reach the initiator.

use std::{net::SocketAddr, time::Duration};

use bytes::Bytes;
use http::{Request, StatusCode, header};
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpStream;

use crate::api::InitRequest;

const TRIES: u32 = 5;
/// It doubles with each try.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const DEADLINE: Duration = Duration::from_secs(20);
const MAX_HEAD: usize = 16 * 1024;

/// It may hold the token, so there is no `Debug`.
pub struct Post {
    path: String,
    body: Bytes,
}

pub fn requests(request: &InitRequest, token: Option<&str>) -> Vec<Post> {
    let post = |path: &str, body: serde_json::Value| Post { path: path.to_owned(), body: body.to_string().into() };
    let init = match token {
        Some(token) => json!({"env": request.env, "token": token}),
        None => json!({"env": request.env}),
    };
    let mounts = request.mounts.iter().map(|mount| post(request.endpoint.mount_path(), json!(mount)));
    std::iter::once(post(request.endpoint.path(), init)).chain(mounts).collect()
}

/// Sends the posts in order, each only while the pod `is_there`, and stops at the first that fails for good.
pub async fn all(address: SocketAddr, posts: &[Post], is_there: impl Fn() -> bool) -> Result<(), String> {
    for post in posts {
        for tries in 1..=TRIES {
            // The job is dropped once its pod is known to be gone. Until then the watch may only be recovering.
            while !is_there() {
                tokio::time::sleep(FIRST_PAUSE).await;
            }
            let answer = tokio::time::timeout(DEADLINE, send(address, post)).await;
            let (what, may_pass) = match answer.unwrap_or_else(|_| Err(format!("no answer in {DEADLINE:?}"))) {
                Ok(code) if code.is_success() => break,
                Ok(code) => (format!("HTTP {code}"), code.is_server_error() || matches!(code.as_u16(), 408 | 429)),
                Err(why) => (why, true),
            };
            if !may_pass || tries == TRIES {
                return Err(format!("POST {} on port {}, try {tries}: {what}", post.path, address.port()));
            }
            tokio::time::sleep(FIRST_PAUSE * 2u32.pow(tries - 1)).await;
        }
    }
    Ok(())
}

async fn send(address: SocketAddr, post: &Post) -> Result<StatusCode, String> {
    fn broken<E>(_: E) -> String {
        "no HTTP answer".to_owned()
    }
    let stream = TcpStream::connect(address).await.map_err(|error| error.kind().to_string())?;
    let _ = stream.set_nodelay(true);
    let request = Request::post(&post.path)
        .header(header::HOST, address.to_string())
        .header(header::CONTENT_TYPE, "application/json")
        .header(header::CONNECTION, "close")
        .body(Full::new(post.body.clone()))
        .map_err(broken)?;
    let (mut sender, connection) =
        http1::Builder::new().max_buf_size(MAX_HEAD).handshake(TokioIo::new(stream)).await.map_err(broken)?;
    let mut answer = std::pin::pin!(sender.send_request(request));
    let answer = tokio::select! {
        answer = &mut answer => answer,
        // The connection may end in the same step that hands over the answer.
        _ = connection => answer.await,
    };
    answer.map(|answer| answer.status()).map_err(broken)
}
