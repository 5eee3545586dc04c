//! The faults that a link can suffer.

use std::time::Duration;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{Response, StatusCode};
use serde_json::json;

/// Setting a fault ends the watches that are open, except for `Pass`, `AnswerWrites` and the two stalls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Fault {
    #[default]
    Pass,
    /// Every connection is closed, and so is each new one.
    Cut,
    /// Connections stay open and no answer or event moves, until another fault is set.
    Stall,
    /// The watches that are open now go silent. All else passes, new watches too.
    StallOpenWatches,
    /// Each request, and each event of a watch, arrives this much later.
    Delay(Duration),
    /// A write goes through, and the connection is closed in place of its response. Reads pass.
    LoseResponses,
    /// The proxy answers every request itself.
    Answer(Answer),
    /// The proxy answers every write itself. Reads pass.
    AnswerWrites(Answer),
}

impl Fault {
    pub(super) fn ends_watches(self) -> bool {
        !matches!(self, Self::Pass | Self::Stall | Self::StallOpenWatches | Self::AnswerWrites(_))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Unauthorized,
    Forbidden,
    NotFound,
    Gone,
    TooManyRequests {
        retry_after_seconds: u32,
    },
    InternalError,
    /// A 502 with a page of HTML.
    GatewayPage,
}

impl Answer {
    pub(super) fn response(self) -> http::Result<Response<String>> {
        let mut response = Response::builder();
        let (code, reason) = match self {
            Self::Unauthorized => (StatusCode::UNAUTHORIZED, "Unauthorized"),
            Self::Forbidden => (StatusCode::FORBIDDEN, "Forbidden"),
            Self::NotFound => (StatusCode::NOT_FOUND, "NotFound"),
            Self::Gone => (StatusCode::GONE, "Expired"),
            Self::InternalError => (StatusCode::INTERNAL_SERVER_ERROR, "InternalError"),
            Self::TooManyRequests { retry_after_seconds } => {
                response = response.header(RETRY_AFTER, retry_after_seconds);
                (StatusCode::TOO_MANY_REQUESTS, "TooManyRequests")
            }
            Self::GatewayPage => {
                let page = "<html>\r\n<body><h1>502 Bad Gateway</h1></body>\r\n</html>\r\n".to_owned();
                return response.status(StatusCode::BAD_GATEWAY).header(CONTENT_TYPE, "text/html").body(page);
            }
        };
        let status = json!({
            "apiVersion": "v1",
            "kind": "Status",
            "metadata": {},
            "status": "Failure",
            "code": code.as_u16(),
            "reason": reason,
            "message": code.canonical_reason(),
        });
        response.status(code).header(CONTENT_TYPE, "application/json").body(status.to_string())
    }
}
