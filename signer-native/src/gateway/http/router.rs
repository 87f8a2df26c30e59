//! The routes, and the checks that every request to `/mcp` passes, in order.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use http::{HeaderValue, Request, StatusCode};
use hyper::body::Incoming;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{
    access::Admission,
    origins::Origins,
    refusal::{Refusal, Response, json_response},
    sessions::Sessions,
};
use crate::{
    gateway::{Gateway, identity::Identity},
    store::lock,
    terminal,
};

/// Where RFC 9728 has a client look for the issuer.
const METADATA: &str = "/.well-known/oauth-protected-resource";

pub(super) struct Front {
    gateway: Arc<Gateway>,
    origins: Origins,
    access: Admission,
    challenge: HeaderValue,
    by_user: Mutex<HashMap<Identity, Arc<Sessions>>>,
    connections: usize,
    stop: CancellationToken,
}

impl Front {
    pub(super) fn new(
        gateway: Arc<Gateway>,
        origins: Origins,
        access: Admission,
        connections: usize,
        stop: CancellationToken,
    ) -> Self {
        let (origin, path) = (origins.url.origin().ascii_serialization(), origins.url.path());
        let pointer = format!("Bearer resource_metadata=\"{origin}{METADATA}{path}\"");
        let challenge = access.issuer().and_then(|_| HeaderValue::from_str(&pointer).ok());
        let challenge = challenge.unwrap_or(HeaderValue::from_static("Bearer"));
        Self { gateway, origins, access, challenge, by_user: Mutex::default(), connections, stop }
    }

    pub(super) async fn respond(&self, request: Request<Incoming>) -> Response {
        let routed = match (request.uri().path(), self.access.issuer()) {
            ("/mcp" | "/mcp/", _) => self.mcp(request).await,
            ("/health", _) if self.stop.is_cancelled() => {
                Ok(json_response(StatusCode::SERVICE_UNAVAILABLE, &json!({"status": "draining"})))
            }
            ("/health", _) => Ok(json_response(StatusCode::OK, &json!({"status": "ok"}))),
            (path, Some(issuer)) if path.starts_with(METADATA) => {
                let resource = self.origins.url.as_str();
                let about = json!({"resource": resource, "authorization_servers": [issuer]});
                Ok(json_response(StatusCode::OK, &about))
            }
            _ => Err(Refusal(StatusCode::NOT_FOUND, "MCP is served at /mcp".into())),
        };
        routed.unwrap_or_else(|refusal| refusal.response(&self.challenge))
    }

    async fn mcp(&self, request: Request<Incoming>) -> Result<Response, Refusal> {
        let (parts, body) = request.into_parts();
        self.origins.check(&parts.headers)?;
        let identity = self.access.identify(&parts.headers).await?;
        self.user_sessions(identity).await?.serve(parts, body).await
    }

    async fn user_sessions(&self, identity: Identity) -> Result<Arc<Sessions>, Refusal> {
        let known = lock(&self.by_user).get(&identity).cloned();
        if let Some(user_sessions) = known {
            return Ok(user_sessions);
        }
        let tool_list = self.gateway.tool_list(&identity.agent).await.map_err(terminal::warning);
        let tool_list =
            tool_list.map_err(|()| Refusal::unavailable("the tools cannot be listed"))?;
        // No one person can take all the connections.
        let room = if identity.person.is_some() { self.connections / 2 } else { self.connections };
        let user_sessions = Sessions::new(self.gateway.clone(), tool_list, identity.clone(), room);
        let mut by_user = lock(&self.by_user);
        by_user.retain(|_, user_sessions| {
            Arc::strong_count(user_sessions) > 1 || !user_sessions.is_vacant()
        });
        Ok(by_user.entry(identity).or_insert(Arc::new(user_sessions)).clone())
    }
}
