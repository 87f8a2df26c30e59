//! Streamable HTTP: one gateway for many clients.

mod access;
mod issuer;
mod jwt;
mod origins;
mod peer;
mod refusal;
mod router;
mod sessions;

use std::{convert::Infallible, io::Write, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
};
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use url::Url;

pub(crate) use self::{access::Admission, issuer::Issuer};
use self::{origins::Origins, router::Front};
use super::Gateway;
use crate::{dispatch::descriptors, terminal};

const MAX_CONNECTIONS: usize = 16_384;
/// How long a connection may stay without a whole request's headers.
const HEADER_PATIENCE: Duration = Duration::from_secs(30);
/// How long calls have to end by themselves. With the rest, it fits the usual 30 s before a kill.
const DRAIN: Duration = Duration::from_secs(20);
/// How long the last answers have to reach their clients.
const FLUSH: Duration = Duration::from_secs(3);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const FULL: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
const PRIVATE: &[u8] = b"HTTP/1.1 403 Forbidden\r\nconnection: close\r\n\r\nthis gateway takes no token, so it serves only the user who runs it; ask them for a token\n";

pub(crate) struct Settings {
    pub(crate) address: SocketAddr,
    /// Where clients reach `/mcp`, if that is by a name or through a proxy.
    pub(crate) url: Option<Url>,
    pub(crate) origins: Vec<String>,
    pub(crate) access: Admission,
}

/// Serves until `stop` is cancelled, and then until the calls under way have ended.
pub(crate) async fn serve(
    gateway: Arc<Gateway>,
    Settings { address, url, origins, access }: Settings,
    stop: CancellationToken,
) -> Result<()> {
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    let local = Url::parse(&format!("http://{}/mcp", listener.local_addr()?))?;
    let is_private = matches!(access, Admission::Open(_));
    if let Admission::Open(agent) = &access {
        gateway.tool_list(agent).await?;
    }
    let limit = (descriptors() / 2).min(MAX_CONNECTIONS);
    let origins = Origins { url: url.unwrap_or_else(|| local.clone()), others: origins };
    let front = Arc::new(Front::new(gateway.clone(), origins, access, limit, stop.clone()));
    terminal::message(format_args!("listening on {local}"));

    let connections = GracefulShutdown::new();
    // Connections are taken while it drains, since the answer to a question may need one.
    let drained = async {
        stop.cancelled().await;
        let _ = timeout(DRAIN, gateway.calls.write()).await;
        gateway.halt.cancel();
    };
    tokio::select! {
        () = accept(&listener, &front, &connections, limit, is_private) => {}
        () = drained => {}
    }
    drop(listener);
    let _ = tokio::join!(gateway.close(), timeout(FLUSH, connections.shutdown()));
    Ok(())
}

/// A gateway that takes no token `is_private`: it serves only the user who runs it.
async fn accept(
    listener: &TcpListener,
    front: &Arc<Front>,
    all: &GracefulShutdown,
    limit: usize,
    is_private: bool,
) {
    let room = Arc::new(Semaphore::new(limit));
    loop {
        let Ok((stream, from)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        if is_private && stream.local_addr().is_ok_and(|own| peer::is_another_user(own, from)) {
            let _ = stream.into_std().and_then(|mut stream| stream.write_all(PRIVATE));
            continue;
        }
        let Ok(place) = room.clone().try_acquire_owned() else {
            let _ = stream.into_std().and_then(|mut stream| stream.write_all(FULL));
            continue;
        };
        let _ = stream.set_nodelay(true);
        let front = front.clone();
        let service = service_fn(move |request| {
            let front = front.clone();
            async move { Ok::<_, Infallible>(front.respond(request).await) }
        });
        let connection = (http1::Builder::new().timer(TokioTimer::new()))
            .header_read_timeout(HEADER_PATIENCE)
            .serve_connection(TokioIo::new(stream), service);
        let connection = all.watch(connection);
        tokio::spawn(async move {
            let _ = connection.await;
            drop(place);
        });
    }
}
