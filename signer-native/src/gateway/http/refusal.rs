//! A request that is turned away before it reaches MCP.

use std::convert::Infallible;

use http::{HeaderValue, StatusCode, header};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::body::Bytes;
use serde_json::{Value, json};

pub(super) type Response = http::Response<BoxBody<Bytes, Infallible>>;

pub(super) struct Refusal(pub(super) StatusCode, pub(super) String);

impl Refusal {
    pub(super) fn unauthorized(cause: impl Into<String>) -> Self {
        Self(StatusCode::UNAUTHORIZED, cause.into())
    }

    pub(super) fn forbidden(cause: impl Into<String>) -> Self {
        Self(StatusCode::FORBIDDEN, cause.into())
    }

    pub(super) fn unavailable(cause: impl Into<String>) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, cause.into())
    }

    /// `challenge` tells a client without a good token where to get one.
    pub(super) fn response(self, challenge: &HeaderValue) -> Response {
        let Self(status, message) = self;
        let error = json!({"jsonrpc": "2.0", "error": {"code": -32000, "message": message}});
        let mut response = json_response(status, &error);
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge.clone());
        }
        response
    }
}

pub(super) fn json_response(status: StatusCode, body: &Value) -> Response {
    let mut response = http::Response::new(Full::new(Bytes::from(body.to_string())).boxed());
    *response.status_mut() = status;
    let kind = HeaderValue::from_static("application/json");
    response.headers_mut().insert(header::CONTENT_TYPE, kind);
    response
}
