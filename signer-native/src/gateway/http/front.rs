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
    desk::Desk,
    origins::Origins,
    refusal::{Refusal, Response, json_response},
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
    desks: Mutex<HashMap<Identity, Arc<Desk>>>,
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
        Self { gateway, origins, access, challenge, desks: Mutex::default(), connections, stop }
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
        self.desk(identity).await?.serve(parts, body).await
    }

    async fn desk(&self, identity: Identity) -> Result<Arc<Desk>, Refusal> {
        let known = lock(&self.desks).get(&identity).cloned();
        if let Some(desk) = known {
            return Ok(desk);
        }
        let roster = self.gateway.roster(&identity.agent).await.map_err(terminal::warning);
        let roster = roster.map_err(|()| Refusal::unavailable("the tools cannot be listed"))?;
        // No one person can take all the connections.
        let room = if identity.person.is_some() { self.connections / 2 } else { self.connections };
        let desk = Desk::new(self.gateway.clone(), roster, identity.clone(), room);
        let mut desks = lock(&self.desks);
        desks.retain(|_, desk| Arc::strong_count(desk) > 1 || !desk.is_vacant());
        Ok(desks.entry(identity).or_insert(Arc::new(desk)).clone())
    }
}
