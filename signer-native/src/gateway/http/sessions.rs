//! One caller's MCP sessions. Each caller has a table of their own, in which another's session is
//! not found.

use std::{sync::Arc, time::Duration};

use http::{Method, StatusCode, request::Parts};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Bytes, Incoming};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
};
use serde::Deserialize;
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::sync::CancellationToken;
use toolstamp_verifier::Digest;

use super::refusal::{Refusal, Response};
use crate::{
    gateway::{
        Gateway,
        handler::Handler,
        identity::{Identity, SessionName},
        tool_list::ToolList,
    },
    mcp::RawArguments,
};

/// The largest arguments, and text to vouch for.
const MAX_BODY: usize = 10 << 20;
const BODY_PATIENCE: Duration = Duration::from_secs(60);
const MAX_SESSIONS: usize = 1000;
/// A session is a conversation, which a pause should not end.
const SESSION_LIFE: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Sessions {
    service: StreamableHttpService<Handler, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
    /// A place for each request whose response is still open.
    room: Arc<Semaphore>,
    halt: CancellationToken,
}

#[derive(Deserialize)]
struct Envelope {
    method: String,
}

impl Sessions {
    pub(super) fn new(
        gateway: Arc<Gateway>,
        tool_list: Arc<ToolList>,
        identity: Identity,
        room: usize,
    ) -> Self {
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(SESSION_LIFE);
        let (sessions, halt) = (Arc::new(sessions), gateway.halt.clone());
        // The host is checked at the front, before the token.
        let config = (StreamableHttpServerConfig::default().disable_allowed_hosts())
            .with_json_response(true)
            .with_max_request_body_bytes(MAX_BODY);
        let handler =
            move || Ok(Handler::new(gateway.clone(), tool_list.clone(), identity.clone(), None));
        let service = StreamableHttpService::new(handler, sessions.clone(), config);
        Self { service, sessions, room: Arc::new(Semaphore::new(room)), halt }
    }

    pub(super) fn is_vacant(&self) -> bool {
        Arc::strong_count(&self.room) == 1
            && self.sessions.sessions.try_read().is_ok_and(|sessions| sessions.is_empty())
    }

    pub(super) async fn serve(
        &self,
        mut parts: Parts,
        body: Incoming,
    ) -> Result<Response, Refusal> {
        let place = self.room.clone().try_acquire_owned();
        let place = place.map_err(|_| too_many("requests open; wait for some to end"))?;
        let body = read(body).await?;
        if let Some(arguments) = RawArguments::of(&body) {
            parts.extensions.insert(arguments);
        }
        let id = parts.headers.get("mcp-session-id").and_then(|id| id.to_str().ok());
        let (name, is_full) = {
            let sessions = self.sessions.sessions.read().await;
            // The id lets its holder into the session, so the log gets only a digest of it.
            let name = id.filter(|id| sessions.contains_key(*id)).map(str::as_bytes);
            (name.map(Digest::of_bytes), sessions.len() >= MAX_SESSIONS)
        };
        let opens = |sent: Envelope| sent.method == "initialize";
        if is_full && serde_json::from_slice(&body).is_ok_and(opens) {
            return Err(too_many("sessions; end some, or wait until they expire"));
        }
        if let Some(name) = name {
            parts.extensions.insert(SessionName(format!("{:.32}", name.hex())));
        }
        // At the end a stream of notices is cut, and a stream with an answer is let finish.
        let mut service = self.service.clone();
        if parts.method == Method::GET {
            service.config.cancellation_token = self.halt.clone();
        }
        let response = service.handle(http::Request::from_parts(parts, Full::new(body))).await;
        Ok(response.map(|body| {
            let holding = body.map_err(move |never| {
                let _place = &place;
                never
            });
            holding.boxed()
        }))
    }
}

async fn read(body: Incoming) -> Result<Bytes, Refusal> {
    match timeout(BODY_PATIENCE, Limited::new(body, MAX_BODY).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            let problem = format!("the request is over the limit of {} MiB", MAX_BODY >> 20);
            Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, problem))
        }
        _ => Err(Refusal(StatusCode::REQUEST_TIMEOUT, "the request's body did not arrive".into())),
    }
}

fn too_many(what: &str) -> Refusal {
    Refusal(StatusCode::TOO_MANY_REQUESTS, format!("you have too many {what}"))
}
