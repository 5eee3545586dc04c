//! A proxy in front of an API server that passes requests on, or fails them in a chosen way.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::{Fault, Listener};
use crate::testbed::Plane;

type Body = UnsyncBoxBody<Bytes, io::Error>;

/// The fault, and when faults were set, so that a connection misses none that came and went before it looked.
#[derive(Debug, Clone, Copy, Default)]
struct State {
    fault: Fault,
    /// Counts the calls of `set`.
    epoch: u64,
    last_cut: u64,
    last_end_of_watches: u64,
}

struct Relay {
    tls: TlsAcceptor,
    /// Has no credential of its own: each request carries its sender's.
    upstream: kube::Client,
    state: watch::Sender<State>,
    requests: AtomicUsize,
}

pub struct FaultProxy {
    listener: Listener,
    relay: Arc<Relay>,
}

impl FaultProxy {
    /// Serves with a certificate of the plane's own authority, so its URL can stand in for the plane's.
    pub async fn start(plane: &Plane) -> Result<Self> {
        let relay = Arc::new(Relay {
            tls: plane.authority.acceptor()?,
            upstream: plane.authority.client_config(&plane.url(), None)?.try_into()?,
            state: watch::Sender::default(),
            requests: AtomicUsize::new(0),
        });
        let serving = relay.clone();
        Ok(Self { listener: Listener::start(move |stream| serving.clone().serve(stream)).await?, relay })
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.listener.address)
    }

    pub fn set(&self, fault: Fault) {
        self.relay.state.send_modify(|state| {
            state.fault = fault;
            state.epoch += 1;
            if fault == Fault::Cut {
                state.last_cut = state.epoch;
            }
            if fault.ends_watches() {
                state.last_end_of_watches = state.epoch;
            }
        });
    }

    /// How many requests arrived so far, whatever became of them. Under `Cut` none arrives.
    pub fn requests(&self) -> usize {
        self.relay.requests.load(Ordering::SeqCst)
    }
}

impl Relay {
    async fn serve(self: Arc<Self>, stream: TcpStream) -> Result<()> {
        let mut state = self.state.subscribe();
        let opened = state.borrow().epoch;
        let exchange = async {
            let stream = TokioIo::new(self.tls.accept(stream).await?);
            Ok(http1::Builder::new().serve_connection(stream, service_fn(|request| self.answer(request))).await?)
        };
        tokio::select! {
            biased;
            _ = state.wait_for(|state| state.fault == Fault::Cut || state.last_cut > opened) => Ok(()),
            outcome = exchange => outcome,
        }
    }

    /// An error closes the connection with no response.
    async fn answer(&self, request: Request<Incoming>) -> Result<Response<Body>> {
        self.requests.fetch_add(1, Ordering::SeqCst);
        let (mut head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let mut state = self.state.subscribe();
        let State { fault, epoch, .. } = *state.wait_for(|state| state.fault != Fault::Stall).await?;
        let is_write = !head.method.is_safe();
        match fault {
            Fault::AnswerWrites(_) if !is_write => {}
            Fault::Cut => bail!("the link is cut"),
            Fault::Answer(answer) | Fault::AnswerWrites(answer) => {
                return Ok(answer.response()?.map(|text| whole(text.into())));
            }
            Fault::Delay(delay) => sleep(delay).await,
            Fault::Pass | Fault::Stall | Fault::StallOpenWatches | Fault::LoseResponses => {}
        }
        let is_watch =
            head.uri.query().unwrap_or_default().split('&').any(|pair| matches!(pair, "watch=true" | "watch=1"));
        head.headers.remove(header::HOST);
        let (mut head, body) = self.upstream.send(Request::from_parts(head, body.into())).await?.into_parts();
        head.headers.remove(header::TRANSFER_ENCODING);
        if is_watch {
            return Ok(Response::from_parts(head, events(body, state, epoch)));
        }
        let body = body.collect_bytes().await?;
        if is_write && fault == Fault::LoseResponses {
            bail!("the response is lost");
        }
        state.wait_for(|state| state.fault != Fault::Stall).await?;
        Ok(Response::from_parts(head, whole(body)))
    }
}

fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}

/// The body of a watch that was opened at the epoch `opened`.
fn events(body: kube::client::Body, state: watch::Receiver<State>, opened: u64) -> Body {
    // Read ahead and note the time, so that the delays of successive events do not add up.
    let (sender, receiver) = mpsc::channel(1024);
    let reader = AbortOnDropHandle::new(tokio::spawn(async move {
        let mut chunks = body.into_data_stream().map_err(io::Error::other);
        while let Some(chunk) = chunks.next().await {
            if sender.send((Instant::now(), chunk)).await.is_err() {
                break;
            }
        }
    }));
    let mut ending = state.clone();
    let ended = async move {
        let _ = ending.wait_for(|state| state.last_end_of_watches > opened).await;
    };
    let stalled = move |state: &State| {
        state.fault == Fault::Stall || (state.fault == Fault::StallOpenWatches && state.epoch > opened)
    };
    let frames =
        futures::stream::unfold((receiver, state, reader), move |(mut receiver, mut state, reader)| async move {
            let next = receiver.recv().await;
            // A stall holds back the end of the stream too.
            let fault = state.wait_for(|state| !stalled(state)).await.ok()?.fault;
            let (arrived, chunk) = next?;
            if let Fault::Delay(delay) = fault {
                sleep_until(arrived + delay).await;
            }
            Some((chunk.map(Frame::data), (receiver, state, reader)))
        });
    BodyExt::boxed_unsync(StreamBody::new(frames.take_until(ended)))
}
