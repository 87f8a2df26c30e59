//! Sends one HTTP request to a server's URL, with its credentials.

use std::sync::Arc;

use anyhow::Result;
use reqwest::{
    Client, Method, Response, StatusCode,
    header::{ACCEPT, HeaderMap, HeaderValue},
};

use super::{Credentials, Failure, failure::cause, headers::SESSION_ID, http, refusal::refusal};

pub(super) struct Sender {
    client: Client,
    pub(super) credentials: Arc<Credentials>,
}

impl Sender {
    pub(super) fn new(credentials: Arc<Credentials>) -> Result<Self> {
        Ok(Self { client: http::client(&credentials.url)?, credentials })
    }

    /// The response if its status is 2xx or 400, which may carry an error of the protocol's.
    pub(super) async fn request(
        &self,
        method: Method,
        own_headers: HeaderMap,
        body: String,
    ) -> Result<Response, Failure> {
        let mut headers = self.credentials.headers().await.map_err(Failure::NoCredentials)?;
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.extend(own_headers);
        let request = self.client.request(method, self.credentials.url.clone());
        let response =
            request.headers(headers.clone()).body(body).send().await.map_err(|error| {
                let is_unsent = error.is_connect() || error.is_builder();
                let (url, cause) =
                    (self.credentials.endpoint.url().into(), cause(error.without_url()));
                if is_unsent {
                    Failure::Unreachable { url, cause }
                } else {
                    Failure::Dropped(cause)
                }
            })?;
        let (status, in_session) = (response.status(), headers.contains_key(SESSION_ID));
        if status.is_success() || (status == StatusCode::BAD_REQUEST && !in_session) {
            return Ok(response);
        }
        if status == StatusCode::UNAUTHORIZED {
            self.credentials.note_refusal(&headers);
        }
        Err(refusal(response, in_session, &self.credentials).await)
    }
}
