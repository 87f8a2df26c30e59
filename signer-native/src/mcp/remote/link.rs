//! One message's way to a remote server and back, and the session that an older server keeps.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use reqwest::{
    Method, StatusCode,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
};
use rmcp::model::{
    ClientJsonRpcMessage, GetExtensions, RequestId, ServerJsonRpcMessage, ServerResult,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{
    Credentials, Failure,
    headers::{self, PROTOCOL_VERSION, SESSION_ID},
    reply::Reply,
    sender::Sender,
};
use crate::{
    mcp::incoming::{Notices, has_raw_answer},
    store::lock,
};

pub(super) struct Link {
    sender: Sender,
    notices: Arc<Notices>,
    deliver: mpsc::Sender<ServerJsonRpcMessage>,
    /// The `initialize` that opened the session, and the headers that its answer settled.
    session: Mutex<Option<(Outgoing, HeaderMap)>>,
}

#[derive(Clone)]
pub(super) struct Outgoing {
    /// A request has one.
    pub(super) id: Option<RequestId>,
    has_raw_answer: bool,
    method: String,
    headers: HeaderMap,
    body: String,
}

impl Outgoing {
    /// A request's extensions may hold more headers.
    pub(super) fn of(message: &ClientJsonRpcMessage) -> Self {
        let mut outgoing = Self::plain(&json!(message));
        if let ClientJsonRpcMessage::Request(sent) = message {
            outgoing.id = Some(sent.id.clone());
            outgoing.has_raw_answer = has_raw_answer(&sent.request);
            let more = sent.request.extensions().get::<HeaderMap>();
            outgoing.headers.extend(more.cloned().unwrap_or_default());
        }
        outgoing
    }

    fn plain(message: &Value) -> Self {
        let mut headers = headers::standard(message);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let method = message.get("method").and_then(Value::as_str).unwrap_or_default().into();
        Self { id: None, has_raw_answer: false, method, headers, body: message.to_string() }
    }

    fn only_asks(&self) -> bool {
        self.method.ends_with("/list") || matches!(&*self.method, "initialize" | "server/discover")
    }
}

impl Link {
    pub(super) fn new(
        credentials: Arc<Credentials>,
        notices: Arc<Notices>,
        deliver: mpsc::Sender<ServerJsonRpcMessage>,
    ) -> Result<Self> {
        Ok(Self { sender: Sender::new(credentials)?, notices, deliver, session: Mutex::default() })
    }

    /// Sends a message, and delivers its answer. This is the only place where one is sent again,
    /// and only one that changes nothing is. A list comes before each call, so it is the list that
    /// meets a spent token, an ended session or a stale connection.
    pub(super) async fn exchange(&self, outgoing: &Outgoing) -> Result<(), Failure> {
        let answer = match self.attempt(outgoing).await {
            Err(Failure::SessionEnded(_)) if outgoing.only_asks() => {
                self.renew_session().await?;
                self.attempt(outgoing).await
            }
            Err(
                Failure::Dropped(_)
                | Failure::Unauthorized { status: StatusCode::UNAUTHORIZED, .. },
            ) if outgoing.only_asks() => self.attempt(outgoing).await,
            other => other,
        };
        if let Some(answer) = answer? {
            // Nobody listens once the session is closed.
            let _ = self.deliver.send(answer).await;
        }
        Ok(())
    }

    /// Whether the server was greeted with `initialize`.
    pub(super) fn is_stateful(&self) -> bool {
        lock(&self.session).is_some()
    }

    /// Lets the server free the session. It may decline.
    pub(super) async fn end_session(&self) {
        let headers = self.session_headers();
        if headers.contains_key(SESSION_ID) {
            let _ = self.sender.request(Method::DELETE, headers, String::new()).await;
        }
    }

    async fn attempt(&self, outgoing: &Outgoing) -> Result<Option<ServerJsonRpcMessage>, Failure> {
        let opens = outgoing.method == "initialize";
        let mut session = if opens { HeaderMap::new() } else { self.session_headers() };
        let mut headers = session.clone();
        headers.extend(outgoing.headers.clone());
        let response = self.sender.request(Method::POST, headers, outgoing.body.clone()).await?;
        let Some(id) = &outgoing.id else { return Ok(None) };
        if opens && let Some(id) = response.headers().get(SESSION_ID) {
            session.insert(SESSION_ID, id.clone());
        }
        let Self { sender, notices, deliver, .. } = self;
        let reply = Reply { sender, notices, deliver, id, is_raw: outgoing.has_raw_answer };
        let can_resume = opens || self.is_stateful();
        let answer = reply.read(response, can_resume.then_some(&session)).await?;
        if let ServerJsonRpcMessage::Response(answer) = &answer
            && let ServerResult::InitializeResult(result) = &answer.result
            && let (true, Ok(version)) = (opens, result.protocol_version.to_string().parse())
        {
            session.insert(PROTOCOL_VERSION, version);
            *lock(&self.session) = Some((outgoing.clone(), session));
        }
        Ok(Some(answer))
    }

    async fn renew_session(&self) -> Result<(), Failure> {
        let greeting = lock(&self.session).as_ref().map(|(greeting, _)| greeting.clone());
        let greeted = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        for outgoing in greeting.into_iter().chain([Outgoing::plain(&greeted)]) {
            self.attempt(&outgoing).await?;
        }
        Ok(())
    }

    fn session_headers(&self) -> HeaderMap {
        lock(&self.session).as_ref().map(|(_, headers)| headers.clone()).unwrap_or_default()
    }
}
