//! The client under kube's watcher. It makes the calls through [`Rest`], and adds what the watcher lacks:
//!
//! - an error for a watch that breaks off or goes silent, which kube resumes as if no restore could have happened;
//! - word that a watch is open, for which kube has no event;
//! - the version of a list, which kube keeps to itself;
//! - bounds on an event and on a list's pages, which kube reads without end.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use kube::client::Body;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::Instant;
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use crate::runtime::{
    failure::Failure,
    path::Path,
    rest::{self, Rest},
    signal::Signal,
    store::{Header, Health},
    timing::Pace,
};

/// More than any object that etcd holds.
pub const MAX_EVENT: usize = 8 << 20;
/// How many seconds past its own timeout a watch may stay silent.
const GRACE_SECONDS: u32 = 5;
/// A watch that ends sooner did not work, and starting it again at once would be a hot loop.
pub const MIN_WATCH: Duration = Duration::from_secs(1);

/// Serves one list of one collection, and the watches that follow it.
pub struct Transport {
    rest: Rest,
    collection: Path,
    /// The server is asked to end each watch after this long, so one that outlasts it has gone silent.
    watch_timeout: Duration,
    /// It takes the place of `watch_timeout` while it is longer.
    pace: Pace,
    healths: Vec<Arc<Signal<Health>>>,
    pages: AtomicUsize,
    list_version: AtomicU64,
}

impl Transport {
    pub fn new(
        rest: Rest,
        collection: Path,
        watch_timeout: Duration,
        pace: Pace,
        healths: Vec<Arc<Signal<Health>>>,
    ) -> Arc<Self> {
        Arc::new(Self { rest, collection, watch_timeout, pace, healths, pages: 0.into(), list_version: 0.into() })
    }

    pub fn client(self: &Arc<Self>) -> kube::Client {
        let transport = self.clone();
        let service = tower::service_fn(move |request| transport.clone().send(request));
        kube::Client::new(service, "")
    }

    pub fn list_version(&self) -> u64 {
        self.list_version.load(Ordering::Relaxed)
    }

    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<impl Answer>, Failure> {
        let parameters = request.uri().query().unwrap_or_default().split('&');
        // The watcher is given no timeout, so that it has none of its own for silence. Ours is added below.
        let parameters: Vec<_> = parameters.filter(|pair| !pair.is_empty() && *pair != "timeoutSeconds=0").collect();
        let path = self.collection.clone().escaped_query(&parameters.join("&"));
        let chunks = if parameters.contains(&"watch=true") {
            self.watch(path).await?.boxed()
        } else {
            stream::iter([Ok(self.list_page(&path).await?)]).boxed()
        };
        Ok(Response::new(StreamBody::new(chunks.map_ok(Frame::data))))
    }

    async fn list_page(&self, path: &Path) -> Result<Bytes, Failure> {
        if self.pages.fetch_add(1, Ordering::Relaxed) >= rest::MAX_PAGES {
            return Err(rest::too_many_pages());
        }
        let page = self.rest.read_page(path).await?;
        self.list_version.store(rest::parse::<Header>(&page)?.version(), Ordering::Relaxed);
        Ok(page)
    }

    async fn watch(&self, path: Path) -> Result<impl Stream<Item = Result<Bytes, Failure>> + use<>, Failure> {
        let timeout = self.watch_timeout.max(self.pace.get().unwrap_or_default());
        let body = self.rest.stream(&path.query("timeoutSeconds", &timeout.as_secs().to_string())).await?;
        for health in &self.healths {
            health.update(|health| health.failing = None);
        }
        let opened = Instant::now();
        let reader = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other));
        let lines = FramedRead::with_capacity(reader, LinesCodec::new_with_max_length(MAX_EVENT), 1024);
        Ok(stream::try_unfold(lines, move |mut lines| async move {
            // A flood from one server must leave room for the other tasks.
            tokio::task::consume_budget().await;
            let line = tokio::select! {
                biased;
                line = lines.next() => line,
                () = overdue(opened + timeout) => return Err(Failure::Timeout(timeout)),
            };
            match line {
                Some(Ok(line)) => Ok(Some((with_type_first(line)?, lines))),
                Some(Err(error)) => Err(Failure::transport(&error)),
                None if opened.elapsed() < MIN_WATCH => {
                    Err(Failure::Transport("the server ended the watch at once".to_owned()))
                }
                None => Ok(None),
            }
        }))
    }
}

/// A body that kube's client accepts.
trait Answer: hyper::body::Body<Data = Bytes, Error = Failure> + Send {}

impl<B: hyper::body::Body<Data = Bytes, Error = Failure> + Send> Answer for B {}

/// Waits until `end`, and then for the grace. That is counted a second at a time, so that time in which this process
/// did not run is not taken for the server's silence.
async fn overdue(end: Instant) {
    tokio::time::sleep_until(end).await;
    for _ in 0..GRACE_SECONDS {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// An event as a line for kube, which can leave an object unparsed only if the event's type comes before it. API
/// servers write it so, but JSON promises no order.
fn with_type_first(line: String) -> Result<Bytes, Failure> {
    #[derive(Deserialize, Serialize)]
    struct Event<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let mut line = if line.starts_with(r#"{"type":"#) {
        line
    } else {
        let reordered = serde_json::from_str::<Event>(&line).and_then(|event| serde_json::to_string(&event));
        reordered.map_err(|_| Failure::Garbled("not a watch event".to_owned()))?
    };
    line.reserve_exact(1);
    line.push('\n');
    Ok(line.into())
}
