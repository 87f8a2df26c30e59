//! The HTTP client: the system's roots and proxy, and no request that it was not asked to make.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::{Client, Response, StatusCode, Url, header::HeaderName, redirect, retry};
use toolstamp_verifier::documents::manifest::is_loopback;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REDIRECTS: usize = 3;

/// A client for this URL's origin.
pub(crate) fn client(url: &Url) -> Result<Client> {
    choose_cryptography();
    let mut builder = Client::builder()
        .user_agent(concat!("toolstamp/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(redirect::Policy::custom(within_origin))
        .referer(false)
        .retry(retry::never());
    if is_loopback(url) {
        // A proxy would mean another machine by this name, and could read a plain request.
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
    }
    builder.build().context("cannot load the system's certificates; SSL_CERT_FILE can name them")
}

/// Must come before any client is built, `rmcp`'s too.
#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds with any C compiler"
)]
pub(crate) fn choose_cryptography() {
    // It fails only if the choice has been made.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// The whole body, unless it is over the limit.
pub(crate) async fn body(mut response: Response, limit: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        ensure!(body.len() + chunk.len() <= limit, TooLarge(limit));
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

pub(super) fn header(response: &Response, name: HeaderName) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.into())
}

#[derive(Debug, thiserror::Error)]
#[error("the reply is over the limit of {} MiB", .0 >> 20)]
pub(super) struct TooLarge(pub(super) usize);

/// Web frameworks add a final slash with a 307 or 308, which says that nothing was done yet.
fn within_origin(attempt: redirect::Attempt) -> redirect::Action {
    let keeps_request = [StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT]
        .contains(&attempt.status());
    let stays = attempt.previous().iter().all(|from| from.origin() == attempt.url().origin());
    if keeps_request && stays && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}
