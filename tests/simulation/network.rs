//! The transport under a controller's client. It carries each request to a server in memory, takes a little time,
//! and fails as the history says.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use fedsync::runtime::rest::Rest;
use futures::stream;
use http::{Method, Response, StatusCode};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;
use kube::client::Body;
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout_at},
};

use crate::{
    cast::{Actor, Cluster},
    faults::{self, Route},
    history::{Aftermath, Mishap, Symptom, Watched},
    lists,
    milestones::Milestone,
    server::{Answer, Kind, Request, Watch},
    world::{Interest, SharedWorld, World},
};

const LONG_DELAY: Duration = Duration::from_secs(2);

type AnswerBody = UnsyncBoxBody<Bytes, io::Error>;

pub fn connect(world: &SharedWorld, route: Route) -> Rest {
    let world = world.clone();
    let service = tower::service_fn(move |request| exchange(world.clone(), route, request));
    Rest::from_client(kube::Client::new(service, "default"))
}

/// Up to 3 ms, so that requests, answers and events overtake one another.
async fn travel() {
    let milliseconds = fastrand::u64(0..=3);
    if milliseconds > 0 {
        sleep(Duration::from_millis(milliseconds)).await;
    }
}

async fn exchange(world: SharedWorld, route: Route, request: http::Request<Body>) -> io::Result<Response<AnswerBody>> {
    let (head, body) = request.into_parts();
    let request = Request::parse(&head, &body.collect_bytes().await.unwrap());
    lists::check(&request);
    // Every request takes some time, so that even a controller that never stops asking lets the clock move on.
    sleep(Duration::from_millis(fastrand::u64(1..=3))).await;

    let mishap = world.lock().faults.mishap_for(route, &request);
    let answer = match mishap {
        None => deliver(&mut world.lock(), route, &request),
        Some(Mishap::Delayed) => {
            sleep(LONG_DELAY).await;
            deliver(&mut world.lock(), route, &request)
        }
        Some(Mishap::RequestLost(aftermath)) => return Err(lose(&world, route, &request, aftermath).await),
        Some(Mishap::AnswerLost(aftermath)) => {
            deliver_unanswered(&mut world.lock(), route, &request);
            return Err(lose(&world, route, &request, aftermath).await);
        }
    };
    match answer {
        Answer::Json(code, json) => {
            if !faults::is_routine(&request) {
                travel().await;
            }
            let body = Full::new(Bytes::from(json)).map_err(|never| match never {});
            Ok(Response::builder().status(code).body(body.boxed_unsync()).unwrap())
        }
        Answer::Watch(watch) => Ok(Response::new(OpenWatch::new(world, route, &request, watch).into_body())),
    }
}

fn deliver(world: &mut World, route: Route, request: &Request) -> Answer {
    // This binding is the one part of RBAC that a history changes.
    if route.link().is_some_and(|member| world.servers.on_initiator(&member.access()).is_none()) {
        let status =
            json!({"kind": "Status", "status": "Failure", "reason": "Forbidden", "code": 403, "message": "forbidden"});
        return Answer::Json(StatusCode::FORBIDDEN, status.to_string());
    }
    let answer = world.send(Actor::Fedsync(route.controller), route.server, request);
    match (route.watched(request), &answer) {
        (Some(Watched::Objects), Answer::Json(code, _)) => {
            world.reached.note_if(*code == StatusCode::CONFLICT, Milestone::PreconditionRefusedAWrite);
        }
        (Some(Watched::MemberClusters), Answer::Json(..)) if request.method == Method::GET => {
            let is_stale = world.faults.is_behind(Watched::MemberClusters);
            world.reached.note_if(is_stale, Milestone::StaleMemberClusterFoundOut);
        }
        _ => {}
    }
    answer
}

/// The controller is in doubt if the request changes something that its watch will not show it either.
fn deliver_unanswered(world: &mut World, route: Route, request: &Request) {
    let changes = world.activity.changes;
    deliver(world, route, request);
    let is_hidden = route.watched(request).is_some_and(|watched| world.faults.lags(watched));
    let milestone = match route.controller {
        Cluster::Initiator => Milestone::InitiatorInDoubt,
        Cluster::Member(_) => Milestone::MemberInDoubt,
    };
    world.reached.note_if(is_hidden && world.activity.changes != changes, milestone);
}

async fn lose(world: &SharedWorld, route: Route, request: &Request, aftermath: Aftermath) -> io::Error {
    let symptom = suffer(&mut world.lock(), route.controller, request, aftermath);
    match symptom {
        Symptom::Reset => io::ErrorKind::ConnectionReset.into(),
        Symptom::Silence => std::future::pending().await,
    }
}

fn suffer(world: &mut World, controller: Cluster, request: &Request, aftermath: Aftermath) -> Symptom {
    if !faults::is_routine(request) {
        world.note(format_args!("  {}'s fedsync gets no answer to {request}: {aftermath:?}", controller.name()));
    }
    let symptom = world.faults.suffer(controller, aftermath);
    if aftermath == Aftermath::Crash {
        let milestone = match controller {
            Cluster::Initiator => Milestone::InitiatorCrashedAtAWrite,
            Cluster::Member(_) => Milestone::MemberCrashedAtAWrite,
        };
        world.reached.note_if(request.method != Method::GET, milestone);
        world.wake_all();
    }
    symptom
}

/// The body of the answer to a watch.
struct OpenWatch {
    world: SharedWorld,
    route: Route,
    kind: &'static Kind,
    watched: Option<Watched>,
    watch: Watch,
    wake: Arc<Notify>,
    /// How often the controller's watches had been expired when this one began.
    expiries: u32,
    ends_at: Instant,
    has_ended: bool,
}

/// What a watch does next.
enum Next {
    Event(String),
    LastEvent(String),
    End,
    Reset,
    /// Nothing, until it is woken or its time is up.
    Wait,
    /// Nothing, not even when its time is up: its link is cut and silent.
    Hang,
}

impl OpenWatch {
    fn new(world: SharedWorld, route: Route, request: &Request, watch: Watch) -> Self {
        let kind = request.kind().unwrap();
        let wake = world.lock().subscribe(Interest::Kind(route.server, kind));
        let expiries = world.lock().faults.expiries(route.controller);
        let seconds = request.parameter("timeoutSeconds").map_or(1800, |seconds| seconds.parse().unwrap());
        Self {
            world,
            route,
            kind,
            watched: route.watched(request),
            watch,
            wake,
            expiries,
            ends_at: Instant::now() + Duration::from_secs(seconds),
            has_ended: false,
        }
    }

    fn into_body(self) -> AnswerBody {
        let frames = stream::unfold(self, |mut open| async move {
            let line = open.next_line().await?;
            Some((line.map(|line| Frame::data(Bytes::from(line))), open))
        });
        StreamBody::new(frames).boxed_unsync()
    }

    async fn next_line(&mut self) -> Option<io::Result<String>> {
        while !self.has_ended {
            match self.next() {
                Next::Event(line) => {
                    travel().await;
                    return Some(Ok(line));
                }
                Next::LastEvent(line) => {
                    self.has_ended = true;
                    return Some(Ok(line));
                }
                Next::End => self.has_ended = true,
                Next::Reset => {
                    self.has_ended = true;
                    return Some(Err(io::ErrorKind::ConnectionReset.into()));
                }
                Next::Wait => drop(timeout_at(self.ends_at, self.wake.notified()).await),
                Next::Hang => self.wake.notified().await,
            }
        }
        None
    }

    fn next(&mut self) -> Next {
        let World { servers, faults, .. } = &mut *self.world.lock();
        let storage = &servers[self.route.server];
        match faults.blockage(self.route) {
            Some(Symptom::Reset) => return Next::Reset,
            Some(Symptom::Silence) => return Next::Hang,
            None => {}
        }
        if self.watch.has_expired(storage) || self.expiries != faults.expiries(self.route.controller) {
            return Next::LastEvent(Watch::expiry());
        }
        if self.watch.has_event(storage) && faults.lets_event_pass(self.watched) {
            return Next::Event(self.watch.next_event(storage).unwrap());
        }
        if !storage.serves(self.kind) {
            return Next::End;
        }
        if Instant::now() < self.ends_at {
            return Next::Wait;
        }
        self.watch.bookmark().map_or(Next::End, Next::LastEvent)
    }
}
