//! Reads an HTTP response: one JSON message, or a stream of events.

use std::{pin::pin, time::Duration};

use futures_util::StreamExt;
use reqwest::{
    Method, Response,
    header::{CONTENT_TYPE, HeaderMap},
};
use rmcp::model::{RequestId, ServerJsonRpcMessage};
use sse_stream::SseStream;
use tokio::sync::mpsc;
use toolstamp_verifier::text::quoted;

use super::{
    Failure,
    failure::cause,
    http::{self, TooLarge, header},
    refusal::detail,
    sender::Sender,
};
use crate::mcp::{incoming::Notices, lines::MAX_MESSAGE};

/// The wait before a stream is resumed, unless the server names one, and the least that it can name.
const USUAL_PAUSE: Duration = Duration::from_secs(1);
const LEAST_PAUSE: Duration = Duration::from_millis(50);

/// The wait for one request's answer.
pub(super) struct Reply<'a> {
    pub(super) sender: &'a Sender,
    pub(super) notices: &'a Notices,
    pub(super) deliver: &'a mpsc::Sender<ServerJsonRpcMessage>,
    pub(super) id: &'a RequestId,
    pub(super) is_raw: bool,
}

/// Where a stream that ended early is taken up again.
struct Bookmark {
    event: Option<String>,
    pause: Duration,
}

impl Reply<'_> {
    /// With a `session`, a stream that numbers its events is resumed, which runs nothing again.
    pub(super) async fn read(
        &self,
        mut response: Response,
        session: Option<&HeaderMap>,
    ) -> Result<ServerJsonRpcMessage, Failure> {
        if !is_stream(&response) {
            return self.read_whole(response).await;
        }
        let mut bookmark = Bookmark { event: None, pause: USUAL_PAUSE };
        loop {
            let dropped = match self.read_events(response, &mut bookmark).await {
                Err(dropped @ Failure::Dropped(_)) => dropped,
                other => return other,
            };
            let event = bookmark.event.as_ref().and_then(|event| event.parse().ok());
            let Some((mut headers, event)) = session.cloned().zip(event) else {
                return Err(dropped);
            };
            headers.insert("last-event-id", event);
            tokio::time::sleep(bookmark.pause.max(LEAST_PAUSE)).await;
            let resumed = self.sender.request(Method::GET, headers, String::new()).await;
            response = resumed.ok().filter(is_stream).ok_or(dropped)?;
        }
    }

    async fn read_whole(&self, response: Response) -> Result<ServerJsonRpcMessage, Failure> {
        let (status, kind) = (response.status(), header(&response, CONTENT_TYPE));
        let body = http::body(response, MAX_MESSAGE).await.map_err(broken)?;
        self.take(&body).await.ok_or_else(|| match kind {
            _ if !status.is_success() => {
                Failure::Status { status, detail: detail(&body, &self.sender.credentials) }
            }
            Some(kind) if !body.is_empty() => {
                let kind = quoted(&self.sender.credentials.masker().text(&kind));
                Failure::Unusable(format!("it is {kind}, and no answer of MCP's; check the URL"))
            }
            _ => Failure::Unusable(format!("it is {status}, and no answer of MCP's")),
        })
    }

    async fn read_events(
        &self,
        response: Response,
        bookmark: &mut Bookmark,
    ) -> Result<ServerJsonRpcMessage, Failure> {
        let (mut received, mut too_large) = (0, false);
        let bounded = response.bytes_stream().take_while(|chunk| {
            received += chunk.as_ref().map_or(0, |chunk| chunk.len());
            too_large = received > MAX_MESSAGE;
            std::future::ready(!too_large)
        });
        {
            let chunks = bounded.map(|chunk| chunk.map_err(reqwest::Error::without_url));
            let mut events = pin!(SseStream::from_bytes_stream(chunks));
            while let Some(event) = events.next().await {
                let event = event.map_err(|error| Failure::Dropped(cause(error)))?;
                bookmark.event = event.id.or(bookmark.event.take());
                bookmark.pause = event.retry.map_or(bookmark.pause, Duration::from_millis);
                if let Some(data) = event.data
                    && let Some(answer) = self.take(data.as_bytes()).await
                {
                    return Ok(answer);
                }
            }
        }
        Err(match too_large {
            true => broken(TooLarge(MAX_MESSAGE).into()),
            false => Failure::Dropped("the server closed the stream".into()),
        })
    }

    /// The answer, if this is it. An answer to another request has no business here.
    async fn take(&self, text: &[u8]) -> Option<ServerJsonRpcMessage> {
        let text = self.sender.credentials.masker().json(text);
        match self.notices.read(&text, |_| self.is_raw).ok()?? {
            ServerJsonRpcMessage::Response(answer) if answer.id == *self.id => {
                Some(ServerJsonRpcMessage::Response(answer))
            }
            ServerJsonRpcMessage::Error(refusal)
                if refusal.id.as_ref().is_none_or(|id| id == self.id) =>
            {
                Some(ServerJsonRpcMessage::error(refusal.error, Some(self.id.clone())))
            }
            request @ ServerJsonRpcMessage::Request(_) => {
                let _ = self.deliver.send(request).await;
                None
            }
            _ => None,
        }
    }
}

fn broken(error: anyhow::Error) -> Failure {
    if error.is::<TooLarge>() {
        return Failure::Unusable(error.to_string());
    }
    Failure::Dropped(cause(error))
}

fn is_stream(response: &Response) -> bool {
    let kind = header(response, CONTENT_TYPE).unwrap_or_default().to_ascii_lowercase();
    response.status().is_success() && kind.starts_with("text/event-stream")
}
