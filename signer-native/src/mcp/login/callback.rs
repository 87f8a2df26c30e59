//! The page on this machine to which the issuer sends the browser back.

use std::{convert::Infallible, net::Ipv4Addr};

use anyhow::{Context, Result};
use hyper::{
    Request, Response, StatusCode, body::Incoming, server::conn::http1, service::service_fn,
};
use hyper_util::rt::TokioIo;
use reqwest::Url;
use tokio::{net::TcpListener, task::JoinSet};

pub(super) struct Callback {
    listener: TcpListener,
    pub(super) url: Url,
}

impl Callback {
    /// Port 0 is any free one.
    pub(super) async fn listen(port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
        let url = Url::parse(&format!("http://{}/callback", listener.local_addr()?))?;
        Ok(Self { listener, url })
    }

    /// The URL of the first visit that has this login's `state`. Any web page can make others.
    pub(super) async fn visit(&self, state: &str) -> Result<Url> {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => {
                    connections.spawn(answer(accepted?.0, self.url.clone(), state.to_owned()));
                }
                Some(ended) = connections.join_next() => {
                    if let Some(visit) = ended? {
                        return Ok(visit);
                    }
                }
            }
        }
    }
}

async fn answer(stream: tokio::net::TcpStream, own: Url, state: String) -> Option<Url> {
    let visit = std::sync::OnceLock::new();
    let page = service_fn(|request: Request<Incoming>| {
        let mut url = own.clone();
        url.set_query(request.uri().query());
        let (status, text) = if parameter(&url, "state").as_ref() == Some(&state) {
            let _ = visit.set(url);
            (StatusCode::OK, "You can close this page, and go back to the terminal.")
        } else {
            (StatusCode::BAD_REQUEST, "This is not the login that Toolstamp is waiting for.")
        };
        let mut response = Response::new(text.to_owned());
        *response.status_mut() = status;
        std::future::ready(Ok::<_, Infallible>(response))
    });
    // A browser that hangs up early has still made its visit.
    let _ =
        http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), page).await;
    visit.into_inner()
}

pub(super) fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(found, _)| found == name).map(|(_, value)| value.into())
}
