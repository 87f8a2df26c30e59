//! Connects to a judged address, through the machine's own proxy if it has one.
//!
//! That proxy is given the address and not the name. It would look a name up again, and might get
//! an answer that nobody judged.

use std::{io, net::SocketAddr, sync::LazyLock};

use http::{Request, Uri, header};
use hyper::client::conn::http1;
use hyper_util::{
    client::proxy::matcher::{Intercept, Matcher},
    rt::TokioIo,
};
use tokio::net::TcpStream;
use toolstamp_verifier::documents::scope::Destination;

use super::Stream;

static SETTINGS: LazyLock<Matcher> = LazyLock::new(Matcher::from_system);

pub(super) async fn dial(to: &Destination, address: SocketAddr) -> io::Result<Box<dyn Stream>> {
    let scheme = if to.port() == 80 { "http" } else { "https" };
    let url: Uri = format!("{scheme}://{to}").parse().map_err(io::Error::other)?;
    // Another machine's loopback is not the one that was judged.
    match SETTINGS.intercept(&url).filter(|_| !address.ip().is_loopback()) {
        Some(proxy) => through(&proxy, address).await.map_err(|cause| {
            io::Error::other(format!("this machine's proxy did not connect to {address}: {cause}"))
        }),
        None => {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            Ok(Box::new(stream))
        }
    }
}

async fn through(proxy: &Intercept, address: SocketAddr) -> anyhow::Result<Box<dyn Stream>> {
    let url = proxy.uri();
    anyhow::ensure!(url.scheme_str() == Some("http"), "only an http:// proxy can be used");
    let host = url.host().unwrap_or_default();
    let stream = TcpStream::connect(format!("{host}:{}", url.port_u16().unwrap_or(80))).await?;
    stream.set_nodelay(true)?;

    let mut request =
        Request::connect(address.to_string()).header(header::HOST, address.to_string());
    if let Some(credentials) = proxy.basic_auth() {
        request = request.header(header::PROXY_AUTHORIZATION, credentials);
    }
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    let tunnel = async move {
        let response = sender.send_request(request.body(String::new())?).await?;
        anyhow::ensure!(response.status().is_success(), "it answered {}", response.status());
        Ok(hyper::upgrade::on(response).await?)
    };
    let driven = async { Ok(connection.with_upgrades().await?) };
    let (tunnel, ()) = tokio::try_join!(tunnel, driven)?;
    Ok(Box::new(TokioIo::new(tunnel)))
}
